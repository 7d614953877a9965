"""Where a conversation's writes depart from the gold ones, as far as its end state shows it."""

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.explain.actions import party, tool_name, wrong_arguments

REORDERED = "same items in another order"
_REFUSED = "write refused by the tool"
# These sort their lists, so their order cannot be the cause.
_SORTING_TOOLS = ("exchange_delivered_order_items", "return_delivered_order_items")


@dataclass(frozen=True)
class Mistake:
    kind: str
    subject: str
    party: str
    action: int | None  # its place among the gold actions, unless it is an unexpected write
    call: int | None  # its place among the conversation's calls, unless it was never made


def find_mistakes(actions: list[Json], calls: list[Json], differences: list[Json]) -> list[Mistake]:
    """In the order of the conversation, then those never made, then the benchmark's own."""

    def order(mistake: Mistake) -> tuple[bool, int]:
        return mistake.kind == REORDERED, len(calls) if mistake.call is None else mistake.call

    found = sorted(_mistakes(actions, calls, differences), key=order)
    # A right call that the tool refuses after a wrong one is that one's consequence.
    found = found[:1] + [mistake for mistake in found[1:] if mistake.kind != _REFUSED]
    return found or list(_out_of_turn(actions, differences))[:1]


def with_responsible_call(difference: Json, actions: list[Json], calls: list[Json]) -> Json:
    """A call that should have changed a field, and left it, answers for it.

    Otherwise the blame would go to an earlier call that was right.
    """
    index, writer = _expected_action(difference), difference["actual_by"]
    if index is None or (number := actions[index]["call"]) is None:
        return difference
    action = actions[index]
    if writer:
        was_right = any(
            each["call"] == writer["call"] and not each["differing"] for each in actions
        )
        is_faulty = bool(action["differing"] or action["error"])
        is_responsible = was_right and is_faulty and number > writer["call"]
    else:
        missed = [action["expected"].get(name) for name in action["differing"]]
        is_responsible = difference["expected"] in missed
    if not is_responsible:
        return difference
    call = calls[number]
    return difference | {"actual_by": {"name": call["name"], "turn": call["turn"], "call": number}}


def gold_with(
    mistake: Mistake, gold: list[Json], actions: list[Json], calls: list[Json]
) -> list[Json]:
    """The gold solution with this one mistake made in it."""
    made = [] if mistake.call is None else [calls[mistake.call]]
    if mistake.action is not None:
        return [*gold[: mistake.action], *made, *gold[mistake.action + 1 :]]
    later = (n for n, each in enumerate(actions) if (each["call"] or 0) > (mistake.call or 0))
    position = next(later, len(gold))
    return [*gold[:position], *made, *gold[position:]]


def _mistakes(actions: list[Json], calls: list[Json], differences: list[Json]) -> Iterator[Mistake]:
    gold_writers = set(map(_expected_action, differences))
    writers = {each["actual_by"]["call"] for each in differences if each["actual_by"]}
    for index, action in enumerate(actions):
        shows = index in gold_writers or action["call"] in writers
        if shows and (described := _departure(action)):
            yield Mistake(*described, party(action), index, action["call"])
    for number in writers - {action["call"] for action in actions}:
        call = calls[number]
        yield Mistake("unexpected write", tool_name(call), party(call), None, number)


def _out_of_turn(actions: list[Json], differences: list[Json]) -> Iterator[Mistake]:
    """Right calls, each of which overwrote one that should have come after it."""
    by_call = {action["call"]: index for index, action in enumerate(actions)}
    for difference in differences:
        meant, writer = _expected_action(difference), difference["actual_by"]
        index = by_call.get(writer["call"]) if writer else None
        if meant is not None and index is not None and index < meant:
            action = actions[index]
            yield Mistake(
                "write made too late", action["name"], party(action), index, action["call"]
            )


def _departure(action: Json) -> tuple[str, str] | None:
    name = action["name"]
    if action["call"] is None:
        return "write never made", name
    if wrong := wrong_arguments(action):
        return "wrong arguments", f"{name}({', '.join(wrong)})"
    if action["error"]:
        return _REFUSED, name
    if action["differing"] and name not in _SORTING_TOOLS:
        return REORDERED, f"{name}({', '.join(action['differing'])})"
    return None


def _expected_action(difference: Json) -> int | None:
    index: int | None = (difference["expected_by"] or {}).get("action")
    return index
