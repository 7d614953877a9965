"""The places in a conversation that decided its reward, each with expected beside actual."""

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_taubench.analysis.alignment import argument_as_text
from pytest_taubench.schema.conversation import Call, Turn
from pytest_taubench.schema.explanation import ExpectedAction, Explanation
from pytest_taubench.schema.record import TrialRecord


@dataclass(frozen=True)
class Contrast:
    subject: str
    expected: str
    actual: str


@dataclass(frozen=True)
class Mark:
    turn: int | None  # None for the end, where something is still undone
    label: str
    contrasts: list[Contrast]


def marks_of(record: TrialRecord | None, turns: list[Turn]) -> list[Mark]:
    """Mark the deciding turns. The one that the cause names comes first."""
    if record is None or record.explanation is None:
        return []
    found = record.explanation
    deciding = [turn for turn in turns if turn.number in (found.turns or ())]
    first = next((turn for turn in deciding if turn.number == found.cause_turn), None)
    if first:
        contrasts = list(_at_turn(record, found, first, turns)) or list(_undone(found))
        marks = [Mark(first.number, f"Deciding turn: {found.cause}", contrasts)]
    else:
        marks = [Mark(None, f"Decided at the end: {found.cause}", list(_undone(found)))]
    for turn in deciding:
        if turn is not first:
            contrasts = list(_at_turn(record, found, turn, turns))
            marks.append(Mark(turn.number, "This turn counted against it too", contrasts))
    return marks


def _at_turn(
    record: TrialRecord, found: Explanation, turn: Turn, turns: list[Turn]
) -> Iterator[Contrast]:
    if record.fault:
        yield Contrast("the reply", "text or a valid tool call", record.fault.message)
        return
    if record.termination_reason == "too_many_errors":
        for result in turns[turn.number + 1 :][: len(turn.calls)]:
            if result.error:
                yield Contrast(result.result_of or "", "succeeds", result.text)
        return
    paired = [action for action in found.actions if action.turn == turn.number]
    for action in paired:
        if _matters(action, found):
            yield from departures(action, f"{action.name}: " if len(turn.calls) > 1 else "")
    for call in _unexpected_writes(found, turn, paired):
        instead = "; ".join(str(Call(each.name, each.expected)) for each in _never_made(found))
        yield Contrast("the call", instead or "no such call", str(call))


def departures(action: ExpectedAction, prefix: str = "") -> Iterator[Contrast]:
    for name in action.differing:
        expected = argument_as_text(action.expected, name)
        actual = argument_as_text(action.actual or {}, name)
        yield Contrast(prefix + name, expected, actual)
    if action.error:
        yield Contrast(f"{prefix}the call", "succeeds", action.error)


def _unexpected_writes(found: Explanation, turn: Turn, paired: list[ExpectedAction]) -> list[Call]:
    writes = [each.actual_by for each in found.differences if each.actual_by]
    tools = {write.name for write in writes if write.turn == turn.number}
    expected = [action.actual for action in paired]
    return [call for call in turn.calls if call.name in tools and call.arguments not in expected]


def _undone(found: Explanation) -> Iterator[Contrast]:
    failed = [check for check in found.checks if check.costs_the_reward]
    if any(check.kind in ("DB", "ACTION", "ENV_ASSERTION") for check in failed):
        for action in _never_made(found):
            call = str(Call(action.name, action.expected))
            yield Contrast(f"the {action.party}'s call", call, "never made")
    subjects = {"COMMUNICATE": "said", "NL_ASSERTION": "the judge", "ENV_ASSERTION": "the state"}
    for check in failed:
        if check.kind in subjects:
            yield Contrast(subjects[check.kind], check.subject, check.reason or "unmet")


def _never_made(found: Explanation) -> list[ExpectedAction]:
    return [each for each in found.actions if each.actual is None and _matters(each, found)]


def _matters(action: ExpectedAction, found: Explanation) -> bool:
    return action.writes or "ACTION" in found.reward_basis
