"""Two conversations of one task, side by side: which to pair, and where they part."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json
from pytest_taubench.schema.conversation import Call, Turn
from pytest_taubench.schema.explanation import Party
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey

NOT_GIVEN = "(not given)"


@dataclass(frozen=True)
class ArgumentChange:
    name: str
    ours: str  # as JSON, or NOT_GIVEN
    theirs: str


@dataclass(frozen=True)
class Parting:
    """The first call that differs or, if none does, the first words."""

    turn: int  # the conversation's length, if it ends before this point
    other_turn: int
    other_from: int  # the other's first turn that is its own, with the talk that led to the call
    call: Call | None  # None if this side made no further call
    other_call: Call | None
    arguments: list[ArgumentChange]  # if both calls are of one tool


@dataclass(frozen=True)
class Alignment:
    parting: Parting | None  # None if the two said and called the same
    rows: list[tuple[int, int]]  # the turn of each side with which each row begins
    parting_row: int | None = None


class _PlacedCall(NamedTuple):
    turn: int
    party: Party
    call: Call

    def is_like(self, other: "_PlacedCall") -> bool:
        return (self.party, self.call) == (other.party, other.call)


def counterpart(
    trial: TrialKey, correct: bool, measured: Iterable[TrialRecord]
) -> TrialRecord | None:
    """Choose another run's trial of this task, with the other outcome if there is one.

    Among those, the same trial comes first, since it had the same seed.
    """
    alike = [each for each in measured if each.key.task == trial.task]
    return min(
        alike, key=lambda each: (each.correct == correct, each.trial != trial.trial), default=None
    )


def align(ours: list[Turn], theirs: list[Turn]) -> Alignment:
    our_calls, their_calls = _calls(ours), _calls(theirs)
    same = 0
    while same < min(len(our_calls), len(their_calls)):
        if not our_calls[same].is_like(their_calls[same]):
            break
        same += 1
    shared = [(our_calls[n].turn, their_calls[n].turn) for n in range(same)]
    if same == len(our_calls) == len(their_calls):
        parting = _parting_in_words(ours, theirs)
    else:
        parting = _parting_at_a_call(ours, theirs, same)
    if parting is None:
        return Alignment(None, _rising(shared))
    at = (parting.turn, parting.other_turn)
    before = [pair for pair in shared if pair[0] < at[0] and pair[1] < at[1]]
    later = _pairs_by_tool(
        [each for each in our_calls if each.turn > at[0]],
        [each for each in their_calls if each.turn > at[1]],
    )
    start = _rising(before) if at != (0, 0) else []
    return Alignment(parting, [*start, *_rising(later, first=at)], len(start))


def argument_as_text(arguments: Json, name: str) -> str:
    return as_json(arguments[name]) if name in arguments else NOT_GIVEN


def _calls(turns: list[Turn]) -> list[_PlacedCall]:
    return [_PlacedCall(turn.number, turn.party, call) for turn in turns for call in turn.calls]


def _parting_in_words(ours: list[Turn], theirs: list[Turn]) -> Parting | None:
    first = _alike_at_the_start(ours, theirs)
    if first == len(ours) == len(theirs):
        return None
    return Parting(first, first, first, None, None, [])


def _parting_at_a_call(ours: list[Turn], theirs: list[Turn], same: int) -> Parting:
    """Describe where they part, after the `same` calls that both made first."""
    our_next, their_next = _after_calls(ours, same), _after_calls(theirs, same)
    alike = _alike_at_the_start(ours[our_next:], theirs[their_next:])
    turn, call = _call_or_turn(ours, same, our_next + alike)
    other_turn, other_call = _call_or_turn(theirs, same, their_next + alike)
    arguments = []
    if call and other_call and call.name == other_call.name:
        arguments = _argument_changes(call, other_call)
    other_from = min(other_turn, their_next + alike)
    return Parting(turn, other_turn, other_from, call, other_call, arguments)


def _after_calls(turns: list[Turn], calls: int) -> int:
    """Find the turn after the results of this many calls."""
    number = _calls(turns)[calls - 1].turn + 1 if calls else 0
    while number < len(turns) and turns[number].result_of:
        number += 1
    return number


def _call_or_turn(turns: list[Turn], index: int, otherwise: int) -> tuple[int, Call | None]:
    calls = _calls(turns)
    return (calls[index].turn, calls[index].call) if index < len(calls) else (otherwise, None)


def _alike_at_the_start(ours: list[Turn], theirs: list[Turn]) -> int:
    """Count the turns that agree. Results may hold the time or an id, so they are skipped."""
    for number, pair in enumerate(zip(ours, theirs, strict=False)):
        one, other = ((t.party, t.calls, t.result_of, t.result_of or t.text) for t in pair)
        if one != other:
            return number
    return min(len(ours), len(theirs))


def _argument_changes(call: Call, other: Call) -> list[ArgumentChange]:
    ours, theirs = call.arguments, other.arguments
    return [
        ArgumentChange(name, argument_as_text(ours, name), argument_as_text(theirs, name))
        for name in ours | theirs
        if name not in ours or name not in theirs or ours[name] != theirs[name]
    ]


def _pairs_by_tool(ours: list[_PlacedCall], theirs: list[_PlacedCall]) -> list[tuple[int, int]]:
    our_tools, their_tools = ([each.call.name for each in side] for side in (ours, theirs))
    matcher = difflib.SequenceMatcher(None, our_tools, their_tools, autojunk=False)
    return [
        (ours[block.a + n].turn, theirs[block.b + n].turn)
        for block in matcher.get_matching_blocks()
        for n in range(block.size)
    ]


def _rising(pairs: list[tuple[int, int]], first: tuple[int, int] = (0, 0)) -> list[tuple[int, int]]:
    """Turn pairs of turns into rows. Calls that share a turn on either side share a row."""
    rows = [first]
    for ours, theirs in pairs:
        if ours > rows[-1][0] and theirs > rows[-1][1]:
            rows.append((ours, theirs))
    return rows
