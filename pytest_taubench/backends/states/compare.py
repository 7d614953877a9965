"""Comparing end states, apart from what no argument decides.

The same calls are played twice. A word that is in one play's state and not in its twin's cannot
come from the arguments, so it is a new id. Ids are paired, not dropped, so references still count.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_taubench.backends.states.pairing import Change, Pairing
from pytest_taubench.backends.states.rows import Id, Masking, Row, ids_in
from pytest_taubench.backends.states.tables import Key, State, without_shared_rows
from pytest_taubench.backends.states.words import WORD, Span, same_times, time_in

Twins = tuple[State, State]


@dataclass(frozen=True)
class Circumstances:
    """What is known of how the states came about."""

    span: Span = field(default_factory=Span)
    start: State = field(default_factory=dict)  # before the calls
    stated: set[str] = field(default_factory=set)  # the words that the task's arguments spell out
    passed: set[str] = field(default_factory=set)  # those of the gold calls, references resolved
    agents: set[str] = field(default_factory=set)  # those of the conversation's calls


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    expected_rows: list[Row]  # those that are not the same in every play
    expected_ids: dict[Id, Id]  # by the actual id
    spellings: dict[Id, str]


def compare(expected: Twins, actual: Twins, known: Circumstances) -> Comparison:
    tables = list(expected[0])
    parts = without_shared_rows([*expected, *actual])
    ids = [set(ids_in(part, tables)) for part in parts]
    words = {each.text for found in ids for each in found if each.scope is None}
    times = same_times(words, known.span, known.stated | known.agents)
    ids = [{Id(each.scope, times.get(each.text, each.text)) for each in found} for found in ids]
    counted = _counted_ids(expected[0], known, ids[0] & ids[2])
    spellings: dict[Id, str] = {}
    unordered: set[str] = set()
    gold = Masking((ids[0] - ids[1]) | counted, times, tables, spellings)
    rows = gold.rows(parts[0], unordered, known.passed)
    played = Masking((ids[2] - ids[3]) | counted, times, tables, spellings)
    pairing = Pairing(rows, played.rows(parts[2], unordered, None))
    return Comparison(pairing.changes(), rows, pairing.expected_ids, spellings)


def changes_between(before: State, after: State) -> list[Change]:
    """List what one play has changed. Nothing is set aside."""
    exact = Masking(set(), {}, ())
    rows = [exact.rows(part, set(), None) for part in without_shared_rows([before, after])]
    return Pairing(*rows).changes()


def _counted_ids(state: State, known: Circumstances, in_both: set[Id]) -> set[Id]:
    """Find the ids of new rows that count up, of which either row could have got the lower."""
    counted: set[Id] = set()
    unplaced = {each.text for each in in_both if each.scope not in (None, *state)}
    for name, table in state.items():
        if not (name in known.start and isinstance(table, dict)):
            continue
        earlier = known.start[name] if isinstance(known.start[name], dict) else {}
        ids = list(_as_ids(name, [key for key in table if key not in earlier]))
        texts = {each.text for each in ids}
        # A field such as parent_id may refer to them unseen, and they must then stay as they are.
        if _count_up(texts) and not texts <= known.stated and texts.isdisjoint(unplaced):
            counted.update(ids if in_both.issuperset(ids) else ())
    return counted


def _as_ids(table: Key, keys: Sequence[Key]) -> Iterator[Id]:
    for key in keys:
        if type(key) is int:
            yield Id(table, str(key))
        elif (words := WORD.findall(str(key))) and not time_in(words[-1]):
            yield from [] if re.fullmatch(r"\d{1,3}", words[-1]) else [Id(None, words[-1])]


def _count_up(texts: set[str]) -> bool:
    found = [re.fullmatch(r"(\D*)(\d{1,18})", text) for text in texts]
    numbers = [int(each[2]) for each in found if each]
    has_one_prefix = len({each and each[1] for each in found}) == 1
    return has_one_prefix and len(numbers) > 1 and max(numbers) - min(numbers) == len(numbers) - 1
