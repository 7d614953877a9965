"""A backend's state as plain data: tables of rows, each row under its id if it has one."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Key = str | int
Path = tuple[Key, ...]
State = dict[Key, Any]

_KEYS = {str, int}
_SCALARS = {*_KEYS, bool, type(None)}
_ID_SUFFIX = re.compile(r"(?:_id|(?<=[a-z])I[dD])s?$")


class Place(int):
    """An item's place in a list whose order does not count."""


def plain(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """Copy a value as JSON would hold it, except that whole numbers stay as keys."""

    def copy(each: Any) -> Any:
        if type(each) in _SCALARS:
            return each
        if type(each) is float:
            return each if math.isfinite(each) else str(each)
        if hasattr(each, "keys") and callable(each.keys):  # a mapping, or sqlite3's row
            fields = dict(each)
            if _KEYS.issuperset(map(type, fields)) and _SCALARS.issuperset(
                map(type, fields.values())
            ):
                return fields
            return {as_key(key): copy(item) for key, item in fields.items()}
        if isinstance(each, BaseModel):
            return copy(each.model_dump())
        if hasattr(each, "_asdict"):  # a named tuple, or SQLAlchemy's row
            return copy(each._asdict())
        if dataclasses.is_dataclass(each):
            return {f.name: copy(getattr(each, f.name)) for f in dataclasses.fields(each)}
        if isinstance(each, Set):
            return sorted(map(copy, each), key=repr)
        if isinstance(each, Iterable) and not isinstance(each, str | bytes | memoryview | int):
            return [copy(item) for item in each]
        single = bytes(each) if isinstance(each, memoryview) else each
        return to_jsonable_python(single, bytes_mode="hex", fallback=fallback)

    def as_key(key: Any) -> Key:
        copied = copy(key)
        return copied if type(copied) in _KEYS else str(copied)

    return copy(value)


def as_tables(value: Any) -> State:
    """Make a state of plain data. A list of rows that have ids becomes a dictionary by id."""
    state = value if isinstance(value, dict) else {"state": value}
    return {name: _by_id(name, table) for name, table in state.items()}


def _by_id(name: Key, table: Any) -> Any:
    if not (is_list_of_rows(table) and table and isinstance(table[0], dict)):
        return table
    column = next((each for each in table[0] if is_own_id(each, name)), None)
    ids = [row.get(column) if isinstance(row, dict) else None for row in table]
    if all(type(each) in (str, int) for each in ids) and len(set(ids)) == len(ids):
        return dict(zip(ids, table, strict=True))
    return table


def is_own_id(field: Key, table: Key) -> bool:
    return table_named_by(field, table, [table]) == table and str(field).lower().endswith("id")


def is_list_of_rows(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict | list) for each in value)


def table_named_by(field: Key, own_table: Key, tables: Iterable[Key]) -> Key | None:
    """Find whose ids a field holds: `booking_id` and `booking` name `bookings`, if there is one."""
    if str(field).lower() == "id":
        return own_table
    stem, is_id = _ID_SUFFIX.subn("", str(field))
    stem = stem.lower() if is_id else re.sub(r"(_no|_number|id)$", "", stem.lower())
    plurals = [f"{stem}s", f"{stem}es", f"{stem[:-1]}ies"]
    spellings = [stem, *plurals] if is_id else plurals  # a field `tickets` is likelier a count
    named = (table for table in tables if stem and str(table).lower() in spellings)
    return next(named, stem if is_id else None)


def remove(node: Any, pattern: str) -> Iterator[Any]:
    """Remove what a path matches, and give it. `*` is one step, and a key may hold dots."""
    if not isinstance(node, dict | list):
        return
    for key in list(node) if isinstance(node, dict) else reversed(range(len(node))):
        step = "*" if pattern.partition(".")[0] == "*" else str(key)
        if pattern == step:
            yield node.pop(key)
        elif pattern.startswith(f"{step}."):
            yield from remove(node[key], pattern[len(step) + 1 :])


def without_shared_rows(states: Sequence[State]) -> list[State]:
    """Keep of each state only the rows that are not the same in all, which mostly are few."""
    kept: list[State] = [{} for _ in states]
    for name in dict.fromkeys(name for state in states for name in state):
        tables = [state.get(name, ()) for state in states]
        if all(table == tables[0] for table in tables):
            continue
        tables = [{} if table in ((), []) else table for table in tables]
        if all(isinstance(table, dict) for table in tables):
            tables = _unshared_by_key(tables)
        elif all(table == {} or is_list_of_rows(table) for table in tables):
            tables = _unshared_by_content(tables)
        for state, table in zip(kept, tables, strict=True):
            state[name] = table
    return kept


def _unshared_by_key(tables: list[State]) -> list[State]:
    first, *others = tables
    shared: Set[Key] = first.keys()
    for other in others:
        shared = {key for key in shared if key in other and other[key] == first[key]}
    return [{key: row for key, row in table.items() if key not in shared} for table in tables]


def _unshared_by_content(tables: list[list[Any]]) -> list[State]:
    texts = [list(map(repr, table)) for table in tables]
    shared = Counter(texts[0])
    for each in texts[1:]:
        shared &= Counter(each)
    kept: list[State] = []
    for table, its_texts in zip(tables, texts, strict=True):
        to_drop = shared.copy()
        kept.append({})
        for place, text in enumerate(its_texts):
            to_drop[text] -= 1
            if to_drop[text] < 0:
                kept[-1][Place(place)] = table[place]
    return kept


def leaves(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Give each single value with its path. An empty list or dictionary is one."""
    if not (node and isinstance(node, dict | list)):
        yield path, node
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from leaves(child, (*path, key))


def spelt(path: Path) -> str:
    return ".".join(map(str, path))
