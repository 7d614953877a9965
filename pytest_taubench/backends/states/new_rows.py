"""What twin plays cannot tell of a table's new rows: whether their numbers or places count."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_taubench.backends.states.pairing import Change
from pytest_taubench.backends.states.rows import Id, ids_in
from pytest_taubench.backends.states.tables import Key, State, is_list_of_rows, is_own_id
from pytest_taubench.backends.states.words import WORD, text_of, time_in

_NUMBERED = re.compile(r"(.*?)(\d{1,18})")


def counted_ids(start: State, expected: State, actual: State, stated: set[str]) -> set[Id]:
    """Find the ids that a counter gave to new rows, which depend on the order of the calls.

    `expected` and `actual` hold the rows that are not as at the `start`.
    """
    counted, ends = set[Id](), [expected, actual]
    for name, earlier in start.items():
        gold, played = (_new_rows(state.get(name), earlier) for state in ends)
        if not (gold and played and _count_up(list(gold))):
            continue
        # A failed call may use a number up. A bare key may as well be another table's id.
        has_own_ids = all(_holds_its_id(name, *row) for row in (*gold.items(), *played.items()))
        if not (has_own_ids or (len(gold) > 1 and gold.keys() == played.keys())):
            continue
        ids = [_as_id(name, key) for key in (*gold, *played)]
        known = set(filter(None, ids))
        is_stated = all(each and each.text in stated for each in ids[: len(gold)])
        if all(ids) and not (is_stated or _may_be_named_unseen(name, known, ends, list(start))):
            counted |= known
    return counted


def _new_rows(table: Any, earlier: Any) -> State:
    if not isinstance(table, dict):
        return {}
    old = earlier if isinstance(earlier, dict) else {}
    return {key: row for key, row in table.items() if type(key) in (str, int) and key not in old}


def _holds_its_id(table: Key, key: Key, row: Any) -> bool:
    fields = row.items() if isinstance(row, dict) else ()
    return any(value == key and is_own_id(name, table) for name, value in fields)


def _as_id(table: Key, key: Key) -> Id | None:
    if type(key) is int:
        return Id(table, str(key))
    *_, last = "", *WORD.findall(str(key))
    is_distinct = _NUMBERED.fullmatch(last) and not re.fullmatch(r"\d{1,3}", last)
    return Id(None, last) if is_distinct and not time_in(last) else None


def _count_up(keys: list[Key]) -> bool:
    found = [_NUMBERED.fullmatch(str(key)) for key in keys]
    numbers = [int(each[2]) for each in found if each]
    has_one_prefix = len({each and each[1] for each in found}) == 1
    return bool(has_one_prefix and numbers) and max(numbers) - min(numbers) == len(numbers) - 1


def _may_be_named_unseen(table: Key, ids: set[Id], ends: list[State], tables: list[Key]) -> bool:
    """Tell whether a value that is not known as a reference to these numbers could be one."""
    numbers = {each.text for each in ids if each.scope is not None}
    return bool(numbers) and any(
        found.text in numbers and found.scope not in tables and (found.scope or name != table)
        for state in ends
        for name, rows in state.items()
        for found in ids_in({name: rows}, tables)
    )


def misplaced_rows(start: State, plays: Sequence[State]) -> Iterator[Change]:
    """Find new rows that stand elsewhere among the old ones, as an argument may have them do.

    `plays` are the gold one and its twin, and the actual one and its twin.
    """
    for name, earlier in start.items():
        tables = [play.get(name) for play in plays]
        if not all(isinstance(each, dict) or is_list_of_rows(each) for each in (earlier, *tables)):
            continue
        if all(list(table or ())[: len(earlier)] == list(earlier) for table in tables):
            continue  # new rows come last, as they mostly do
        gold, its_twin, actual, twin = (_places(earlier, table) for table in tables)
        if gold == its_twin and actual == twin and gold != actual and not _are_sorted_alike(tables):
            wanted, found = ({"new rows at": each} for each in (gold, actual))
            yield Change((name,), (name,), wanted, found)


def _places(earlier: Any, table: Any) -> list[int]:
    """Count the unchanged rows before each new one. A database may move a row that it updates."""
    texts = set() if isinstance(table, dict) else set(map(repr, earlier))
    places, unchanged = [], 0
    for key, row in table.items() if isinstance(table, dict) else enumerate(table):
        if isinstance(table, dict) and key in earlier:
            unchanged += earlier[key] == row
        elif texts and repr(row) in texts:
            unchanged += 1
        else:
            places.append(unchanged)
    return places


def _are_sorted_alike(tables: list[Any]) -> bool:
    """Tell whether one column gives each table's order, as ORDER BY does, on a random id too."""
    return bool(set.intersection(*map(_sorting_columns, tables)))


def _sorting_columns(table: Any) -> set[tuple[Key, ...]]:
    rows = list(table.values()) if isinstance(table, dict) else table
    fields = [
        row if isinstance(row, dict) else dict(enumerate(row))
        for row in rows
        if isinstance(row, dict | list)
    ]
    columns = {name: [row.get(name) for row in fields] for name in (fields[0] if fields else ())}
    if isinstance(table, dict):
        columns[""] = list(table)
    found = set()
    for name, values in columns.items():
        keys = [(v, "") if type(v) in (int, float) else (0, text_of(v)) for v in values]
        steps = {(a < b) - (a > b) for a, b in itertools.pairwise(keys)}
        if steps in ({1}, {-1}):
            found.add((name, *steps))
    return found
