"""The places in a conversation that decided its reward, each with expected beside actual."""

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_taubench._util.text import tidy_pair
from pytest_taubench.analysis.alignment import argument_as_text
from pytest_taubench.reports.origins import whose
from pytest_taubench.schema.conversation import Call, Turn
from pytest_taubench.schema.explanation import ExpectedAction, Explanation
from pytest_taubench.schema.record import TrialRecord


@dataclass
class Contrast:
    subject: str
    expected: str
    actual: str

    def __post_init__(self) -> None:
        self.expected, self.actual = tidy_pair(self.expected, self.actual)


@dataclass(frozen=True)
class Mark:
    turn: int | None  # None for the end, where something is still undone
    label: str
    contrasts: list[Contrast]


def marks_of(record: TrialRecord | None, turns: list[Turn]) -> list[Mark]:
    """Mark where it began, and then the turns that decided. The first is the one to look at."""
    if record is None or record.explanation is None:
        return []
    found = record.explanation
    deciding = list(_deciding(record, found, turns))
    if found.origin is None:
        return deciding
    contrasts = {mark.turn: mark.contrasts for mark in deciding}
    marks = [
        Mark(
            each.turn, f"{title} ({whose(each.party)}): {each.reason}", contrasts.get(each.turn, [])
        )
        for each in (found.origin, *found.later_origins)
        for title in ["Began here" if each is found.origin else "Also failed here"]
    ]
    return marks + [mark for mark in deciding if mark.turn not in {each.turn for each in marks}]


@dataclass(frozen=True)
class Handover:
    """Where turns that came from an earlier run end."""

    turn: int  # the first that is live, or past the last if none is
    earlier: str  # a word for those before it
    label: str


def handover_of(record: TrialRecord | None, turns: list[Turn]) -> Handover | None:
    if record and record.live_from:
        return Handover(record.live_from, "restored", "The rewind played live from here.")
    if not (record and record.reuse and record.saved):
        return None
    difference = record.reuse.difference if record.reuse.has_asked else None
    turn = difference.turn if difference else len(turns)
    return Handover(turn, "reused", "It went live here. The replies before were reused.")


def why_unpaired(action: ExpectedAction) -> str:
    if action.refusal:
        return f"the tool refuses this gold action, so it changes nothing ({action.refusal})"
    return f"{'not called again' if action.is_repeat else 'never called'} by the {action.party}"


def _deciding(record: TrialRecord, found: Explanation, turns: list[Turn]) -> Iterator[Mark]:
    """Mark the deciding turns, beginning with the one that the cause names."""
    deciding = [turn for turn in turns if turn.number in (found.turns or ())]
    first = next((turn for turn in deciding if turn.number == found.cause_turn), None)
    undone = list(_undone(found))
    if first:
        contrasts = list(_at_turn(record, found, first, turns))
        yield Mark(first.number, f"Deciding turn: {found.cause}", contrasts or undone)
        if contrasts and undone and found.later_origins:
            yield Mark(None, "Still undone at the end", undone)
    else:
        yield Mark(None, f"Decided at the end: {found.cause}", undone)
    for turn in deciding:
        if turn is not first:
            contrasts = list(_at_turn(record, found, turn, turns))
            yield Mark(turn.number, "This turn counted against it too", contrasts)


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
    return (action.writes and not action.refusal) or "ACTION" in found.reward_basis
