"""A task's expected actions, each beside the call that comes nearest to it."""

import json
from collections.abc import Container

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.conversation import ToolCall
from pytest_taubench.schema.explanation import ExpectedAction

# Lists whose order means nothing to a customer. Those in one group go together, item by item.
_UNORDERED: dict[str, list[tuple[str, ...]]] = {
    "book_reservation": [("passengers",), ("payment_methods",)],
    "exchange_delivered_order_items": [("item_ids", "new_item_ids")],
    "modify_pending_order_items": [("item_ids", "new_item_ids")],
    "return_delivered_order_items": [("item_ids",)],
    "update_reservation_passengers": [("passengers",)],
}


def paired_actions(
    gold: list[Json], calls: list[ToolCall], write_tools: list[str], refusals: dict[int, str]
) -> list[ExpectedAction]:
    """Pair each gold action. `refusals` has the errors of those that fail, by their index."""
    nearest = _nearest_calls(gold, calls, refusals)
    paired = []
    for index, gold_action in enumerate(gold):
        action = ExpectedAction(
            name=tool_name(gold_action),
            requestor=gold_action.get("requestor", "assistant"),
            writes=gold_action["name"] in write_tools,
            expected=gold_action["arguments"],
            refusal=refusals.get(index),
        )
        same = [n for n, call in enumerate(calls) if _is_just_so(gold_action, call)]
        if same and nearest.get(index) not in same:  # an equal action has taken that call
            if action.writes:
                action.is_repeat = index not in nearest
            else:
                nearest[index] = same[0]
        if index in nearest:
            action.call = nearest[index]
            call = calls[action.call]
            action.turn, action.actual = call["turn"], call["arguments"]
            action.error = call["result"] if call["error"] else None
            action.differing = _differing(gold_action, call)
        paired.append(action)
    return paired


def tool_name(call: Json | ToolCall) -> str:
    """Name a call's tool, and the inner one if it goes through one of banking's wrappers."""
    arguments = call["arguments"]
    inner = arguments.get("agent_tool_name") or arguments.get("discoverable_tool_name")
    return f"{call['name']}:{inner}" if inner else str(call["name"])


def wrong_arguments(action: ExpectedAction) -> list[str]:
    """List the arguments of a paired action that differ by more than their order."""
    reordered: list[str] = []
    for group in _UNORDERED.get(action.name, ()):
        expected = _sorted_rows(action.expected, group)
        if expected is not None and expected == _sorted_rows(action.actual or {}, group):
            reordered += group
    return [name for name in action.differing if name not in reordered]


def _is_just_so(action: Json, call: ToolCall) -> bool:
    return tool_name(call) == tool_name(action) and not _differing(action, call)


def _nearest_calls(
    gold: list[Json], calls: list[ToolCall], refused: Container[int]
) -> dict[int, int]:
    """Map each action's index to that of the nearest call that no better match has taken."""
    candidates = []
    for action_index, action in enumerate(gold):
        for call_index, call in enumerate(calls):
            # What the tool refuses is no standard for another call.
            if action_index in refused and _differing(action, call):
                continue
            if tool_name(call) == tool_name(action):
                distance = (len(_differing(action, call)), call["error"])
                candidates.append((distance, action_index, call_index))
    nearest: dict[int, int] = {}
    for _, action_index, call_index in sorted(candidates):
        if action_index not in nearest and call_index not in nearest.values():
            nearest[action_index] = call_index
    return nearest


def _sorted_rows(arguments: Json, names: tuple[str, ...]) -> list[str] | None:
    """Zip these arguments into sorted rows. Return None unless they are lists of one length."""
    columns = [arguments[name] for name in names if isinstance(arguments.get(name), list)]
    if len(columns) < len(names) or len(set(map(len, columns))) > 1:
        return None
    return sorted(json.dumps(row, sort_keys=True) for row in zip(*columns, strict=True))


def _differing(action: Json, call: ToolCall) -> list[str]:
    expected, actual = action["arguments"], call["arguments"]
    compared = action.get("compare_args")
    names = dict.fromkeys([*expected, *actual]) if compared is None else compared
    return [name for name in names if expected.get(name) != actual.get(name)]
