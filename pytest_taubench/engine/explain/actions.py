"""A task's expected actions, each beside the call that comes nearest to it."""

import json

from pytest_taubench._util.documents import Json

# Lists whose order means nothing to a customer. Those in one group go together, item by item.
_UNORDERED: dict[str, list[tuple[str, ...]]] = {
    "book_reservation": [("passengers",), ("payment_methods",)],
    "exchange_delivered_order_items": [("item_ids", "new_item_ids")],
    "modify_pending_order_items": [("item_ids", "new_item_ids")],
    "return_delivered_order_items": [("item_ids",)],
    "update_reservation_passengers": [("passengers",)],
}


def paired_actions(expected: list[Json], calls: list[Json], write_tools: list[str]) -> list[Json]:
    """Each gets the nearest call that no better match has taken."""
    candidates = sorted(
        (len(_differing(action, call)), call["error"], wanted, made)
        for wanted, action in enumerate(expected)
        for made, call in enumerate(calls)
        if tool_name(call) == tool_name(action)
    )
    nearest: dict[int, int] = {}
    for _, _, wanted, made in candidates:
        if wanted not in nearest and made not in nearest.values():
            nearest[wanted] = made
    paired = []
    for wanted, action in enumerate(expected):
        call = calls[nearest[wanted]] if wanted in nearest else None
        paired.append(
            {
                "name": tool_name(action),
                "requestor": action.get("requestor", "assistant"),
                "writes": action["name"] in write_tools,
                "expected": action["arguments"],
                "actual": call and call["arguments"],
                "turn": call and call["turn"],
                "call": nearest.get(wanted),
                "error": call["result"] if call and call["error"] else None,
                "differing": _differing(action, call) if call else [],
            }
        )
    return paired


def tool_name(call: Json) -> str:
    """Banking's tools are called through a wrapper, whose name says little."""
    arguments = call["arguments"]
    inner = arguments.get("agent_tool_name") or arguments.get("discoverable_tool_name")
    return f"{call['name']}:{inner}" if inner else str(call["name"])


def party(action: Json) -> str:
    return "customer" if action["requestor"] == "user" else "agent"


def wrong_arguments(action: Json) -> list[str]:
    """The arguments of a paired action that differ by more than their order."""
    reordered = [
        name
        for group in _UNORDERED.get(action["name"], ())
        if _rows(action["expected"], group) == _rows(action["actual"], group) is not None
        for name in group
    ]
    return [name for name in action["differing"] if name not in reordered]


def _rows(arguments: Json, names: tuple[str, ...]) -> list[str] | None:
    columns = [value for name in names if isinstance(value := arguments.get(name), list)]
    if len(columns) < len(names) or len(set(map(len, columns))) > 1:
        return None
    return sorted(json.dumps(row, sort_keys=True) for row in zip(*columns, strict=True))


def _differing(action: Json, call: Json) -> list[str]:
    expected, actual = action["arguments"], call["arguments"]
    compared = action.get("compare_args")
    names = dict.fromkeys([*expected, *actual]) if compared is None else compared
    return [name for name in names if expected.get(name) != actual.get(name)]
