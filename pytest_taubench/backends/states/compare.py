"""Comparing end states, apart from what no argument decides.

The same calls are played twice. A word that is in one play's state and not in its twin's does not
follow from the arguments, so it is a new id. Ids are paired, not dropped, so references count.
"""

from dataclasses import dataclass, field
from typing import Any

from pytest_taubench.backends.states.new_rows import counted_ids, misplaced_rows
from pytest_taubench.backends.states.pairing import Change, Pairing
from pytest_taubench.backends.states.rows import BLANK, Id, Masking, Row, ids_in
from pytest_taubench.backends.states.tables import State, without_shared_rows
from pytest_taubench.backends.states.words import Span, same_times

Twins = tuple[State, State]


@dataclass(frozen=True)
class Circumstances:
    """What is known of how the states came about."""

    span: Span = field(default_factory=Span)
    start: State | None = None  # before the calls
    stated: set[str] = field(default_factory=set)  # the words that the task's arguments spell out
    passed: set[str] = field(default_factory=set)  # those of the gold calls, references resolved
    conversation_words: set[str] = field(default_factory=set)  # of its calls


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    expected_rows: list[Row]  # those that are not the same in every play
    expected_ids: dict[Id, Id]  # by the actual id
    values_with_ids: list[tuple[Any, Any]]  # each expected one, with the actual one
    may_be_chance: bool = False  # they differ, and so do the fixed parts of their new ids


def compare(expected: Twins, actual: Twins, known: Circumstances) -> Comparison:
    tables, start = list(expected[0]), known.start
    # A new row stays even if every play has it, since it may refer to one that is numbered anew.
    parts = without_shared_rows([*expected, *actual, *([start] if start else [])])[:4]
    ids = [ids_in(part, tables) for part in parts]
    words = {each.text for found in ids for each in found if each.scope is None}
    times = same_times(words, known.span, known.stated | known.conversation_words)
    ids = [{Id(each.scope, times.get(each.text, each.text)) for each in found} for found in ids]
    counted = counted_ids(start or {}, parts[0], parts[2], known.stated)
    unordered: set[str] = set()
    gold = Masking((ids[0] - ids[1]) | counted, times, tables)
    rows = gold.rows(parts[0], unordered, known.passed)
    played = Masking((ids[2] - ids[3]) | counted, times, tables)
    pairing = Pairing(rows, actual_rows := played.rows(parts[2], unordered, None))
    changes = pairing.changes() or list(misplaced_rows(start or {}, [*expected, *actual]))
    forms = [_forms_of_ids(each) for each in (rows, actual_rows) if changes]
    may_be_chance = bool(changes) and all(forms) and forms[0] != forms[1]
    return Comparison(changes, rows, pairing.expected_ids, pairing.values_with_ids, may_be_chance)


def _forms_of_ids(rows: list[Row]) -> set[str]:
    """List what surrounds the new ids, and mark a table in which only some rows have one."""
    masked = [m for row in rows for m in (row.address, *(f.masked for f in row.fields.values()))]
    forms = {
        step for each in masked if each.ids for step in each.shape.split("\0") if BLANK in step
    }
    with_ids = {row.path[0] for row in rows if row.address.ids}
    return forms | {
        str(row.path[0]) for row in rows if row.path[0] in with_ids and not row.address.ids
    }


def are_identical(first: State, second: State) -> bool:
    """Tell whether two states are equal, in the order of their rows too."""
    tables = ((first[name], second[name]) for name in first if isinstance(first[name], dict))
    return first == second and all(list(left) == list(right) for left, right in tables)


def changes_between(before: State, after: State) -> list[Change]:
    """List what one play has changed. Nothing is set aside."""
    exact = Masking(set(), {}, ())
    rows = [exact.rows(part, set(), None) for part in without_shared_rows([before, after])]
    return Pairing(*rows).changes()
