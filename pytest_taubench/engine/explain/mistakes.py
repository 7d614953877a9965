"""Where a conversation's writes depart from the gold ones, as far as its end state shows it."""

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
from pytest_taubench.engine.explain.actions import tool_name, wrong_arguments
from pytest_taubench.schema.conversation import ToolCall
from pytest_taubench.schema.explanation import (
    Difference,
    ExpectedAction,
    MistakeKind,
    Party,
    Write,
    party_of,
)

# These sort their lists, so their order cannot be the cause.
_SORTING_TOOLS = ("exchange_delivered_order_items", "return_delivered_order_items")


@dataclass(frozen=True)
class Mistake:
    kind: MistakeKind
    subject: str
    party: Party
    action: int | None  # its place among the gold actions, unless it is an unexpected write
    call: int | None  # its place among the conversation's calls, unless it was never made


def find_mistakes(
    actions: list[ExpectedAction], calls: list[ToolCall], differences: list[Difference]
) -> list[Mistake]:
    """List the mistakes: the calls made, in order, then those never made, then the benchmark's."""

    def order(mistake: Mistake) -> tuple[bool, int]:
        return mistake.kind == "reordered", len(calls) if mistake.call is None else mistake.call

    found = sorted(_mistakes(actions, calls, differences), key=order)
    if not found:
        return list(_out_of_turn(actions, differences))[:1]
    # A right call that the tool refuses after a wrong one is that one's consequence.
    return [found[0], *(mistake for mistake in found[1:] if mistake.kind != "write_refused")]


def blame_responsible_call(
    difference: Difference, actions: list[ExpectedAction], calls: list[ToolCall]
) -> None:
    """Blame a difference on the call that should have changed the field, and left it.

    Otherwise the blame would go to an earlier call that was right.
    """
    index = _expected_action(difference)
    if index is None:
        return
    action, last_write = actions[index], _actual_call(difference)
    if action.call is None:
        return
    if last_write is None:
        missed = [action.expected.get(name) for name in action.differing]
        is_responsible = difference.expected in missed
    else:
        was_right = any(each.call == last_write and not each.differing for each in actions)
        is_faulty = bool(action.differing or action.error)
        is_responsible = was_right and is_faulty and action.call > last_write
    if is_responsible:
        call = calls[action.call]
        difference.actual_by = Write(name=call["name"], turn=call["turn"], call=action.call)


def gold_with(
    mistake: Mistake, gold: list[Json], actions: list[ExpectedAction], calls: list[ToolCall]
) -> list[Json]:
    """Return the gold solution with this one mistake made in it."""
    made: list[Json] = [] if mistake.call is None else [dict(calls[mistake.call])]
    if mistake.action is not None:
        return [*gold[: mistake.action], *made, *gold[mistake.action + 1 :]]
    later = (n for n, each in enumerate(actions) if (each.call or 0) > (mistake.call or 0))
    position = next(later, len(gold))
    return [*gold[:position], *made, *gold[position:]]


def _mistakes(
    actions: list[ExpectedAction], calls: list[ToolCall], differences: list[Difference]
) -> Iterator[Mistake]:
    gold_writes = set(map(_expected_action, differences))
    writes = {call for call in map(_actual_call, differences) if call is not None}
    for index, action in enumerate(actions):
        shows = index in gold_writes or action.call in writes
        if shows and (departure := _departure(action)):
            kind, subject = departure
            if kind == "write_never_made":
                subject += _how_unlike_the_others(action, calls)
            yield Mistake(kind, subject, action.party, index, action.call)
    for number in writes.difference(action.call for action in actions):
        call = calls[number]
        yield Mistake(
            "unexpected_write", tool_name(call), party_of(call["requestor"]), None, number
        )


def _out_of_turn(actions: list[ExpectedAction], differences: list[Difference]) -> Iterator[Mistake]:
    """Find right calls that overwrote one that should have come after them."""
    by_call = {action.call: n for n, action in enumerate(actions) if action.call is not None}
    for difference in differences:
        meant, call = _expected_action(difference), _actual_call(difference)
        if meant is not None and call in by_call and by_call[call] < meant:
            action = actions[by_call[call]]
            yield Mistake("write_too_late", action.name, action.party, by_call[call], call)


def _departure(action: ExpectedAction) -> tuple[MistakeKind, str] | None:
    if action.call is None:
        return "write_never_made", action.name
    if wrong := wrong_arguments(action):
        return "wrong_arguments", f"{action.name}({', '.join(wrong)})"
    if action.error:
        return "write_refused", action.name
    if action.differing and action.name not in _SORTING_TOOLS:
        return "reordered", f"{action.name}({', '.join(action.differing)})"
    return None


def _how_unlike_the_others(action: ExpectedAction, calls: list[ToolCall]) -> str:
    """Name what a missing write is for, if its tool was called for something else."""
    others = [call["arguments"] for call in calls if tool_name(call) == action.name]
    if action.is_repeat:
        return " a second time"
    for name, value in action.expected.items() if others else ():
        if all(other.get(name) != value for other in others):
            return f" for {name} {compact(value, 60)}"
    return ""


def _expected_action(difference: Difference) -> int | None:
    return difference.expected_by.action if difference.expected_by else None


def _actual_call(difference: Difference) -> int | None:
    return difference.actual_by.call if difference.actual_by else None
