"""A state as rows in which each new id is a blank, so that rows compare by what they say."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_taubench.backends.states.tables import Key, Path, Place, State, table_named_by
from pytest_taubench.backends.states.words import UUID, WORD, text_of

BLANK = "\ue000"
_OPEN_UUID, _OPEN, _CLOSE = "\ue001", "\ue002", "\ue003"  # around each new word
_UNMARKED = str.maketrans("", "", _OPEN + _CLOSE)
# A random token may hold punctuation anywhere, so new words that only that parts are one id.
_EDGE = "-_+/"
_NEW_WORD = f"{_OPEN}[^{_CLOSE}]*{_CLOSE}"
_MARKED_ID = re.compile(
    f"{_OPEN_UUID}(?P<uuid>[^{_CLOSE}]*){_CLOSE}|(?<![{_EDGE}])[{_EDGE}]*"
    f"(?P<token>{_NEW_WORD}(?:[{_EDGE}.=]*{_NEW_WORD})*)[{_EDGE}]*"
)


class Id(NamedTuple):
    """An id. A whole number is one only within its table, and a `Place` within its list."""

    scope: Key | Path | None
    text: str


class Masked(NamedTuple):
    shape: str  # with a blank for each id
    ids: tuple[Id, ...] = ()


class Field(NamedTuple):
    path: Path
    value: Any
    masked: Masked


@dataclass(eq=False)
class Row:
    """A row of a table, or a part of one that has an id of its own."""

    path: Path
    value: Any
    address: Masked  # its path
    fields: dict[str, Field] = field(default_factory=dict)  # by their path within it


def ids_in(state: State, tables: Sequence[Key]) -> set[Id]:
    """Find all that could be an id: each word, and each whole number in a field of ids."""
    numbers: set[Id] = set()
    texts: set[str] = set()

    def add(value: Any, scope: Key | None) -> None:
        if scope is not None and type(value) is int:
            numbers.add(Id(scope, str(value)))
        elif not isinstance(value, Place):
            texts.add(text_of(value))

    def walk(node: Any, path: Path, name: Key) -> None:
        if isinstance(node, dict):
            for key, child in node.items():
                add(key, _scope_of_key(path))
                walk(child, (*path, key), key)
        elif isinstance(node, list):
            for place, child in enumerate(node):
                walk(child, (*path, place), name)
        else:
            add(node, _scope_of_value(node, path, name, tables))

    walk(state, (), "")
    return numbers | {Id(None, word) for word in set(WORD.findall("\n".join(texts)))}


def _scope_of_key(path: Path) -> Key | None:
    return path[0] if len(path) == 1 else None


def _scope_of_value(value: Any, path: Path, name: Key, tables: Sequence[Key]) -> Key | None:
    return table_named_by(name, path[0], tables) if type(value) is int else None


@dataclass
class Masking:
    new_ids: Set[Id]
    times: Mapping[str, str]  # one spelling for those that only the clock has moved
    tables: Sequence[Key]
    _texts: dict[str, Masked] = field(default_factory=dict)  # most recur, as fields' names do

    def rows(self, state: State, unordered: set[str], passed: Set[str] | None) -> list[Row]:
        """Split a state into rows.

        `unordered` holds the lists inside rows whose order does not count. The expected state adds
        to it, and so gives the words that its calls `passed`.
        """
        rows: list[Row] = []

        def walk(node: Any, path: Path, name: Key, address: Masked, row: Row | None) -> None:
            is_leaf = not (node and isinstance(node, dict | list))
            if is_leaf and len(path) == 1 and isinstance(node, dict):
                return  # a table with no row left
            has_own_id = row is not None and len(address.ids) > len(row.address.ids)
            if has_own_id or (row is None and (len(path) == 2 or is_leaf)):
                rows.append(row := Row(path, node, address))
            if row and is_leaf:
                masked = self._masked(node, _scope_of_value(node, path, name, self.tables))
                row.fields[address.shape[len(row.address.shape) :]] = Field(path, node, masked)
                return
            if isinstance(node, list):
                if passed is not None and self._is_a_set_of_new_things(node, passed):
                    unordered.add(address.shape)
                is_a_set = address.shape in unordered  # in which the old items keep their places
                children = [
                    (Place(n) if is_a_set and self._new_ids_of(child) else n, name, child)
                    for n, child in enumerate(node)
                ]
            else:
                children = [(key, key, child) for key, child in node.items()]
            for key, its_name, child in children:
                if isinstance(key, Place):
                    step = Masked(BLANK, (Id(path, str(key)),))
                else:
                    step = self._masked(key, _scope_of_key(path) if its_name is key else None)
                its_address = Masked(f"{address.shape}\0{step.shape}", address.ids + step.ids)
                walk(child, (*path, key), its_name, its_address, row)

        if state:
            walk(state, (), "", Masked(""), None)
        return rows

    def _is_a_set_of_new_things(self, items: list[Any], passed: Set[str]) -> bool:
        """Tell whether a list's order only follows from when, or under which id, things were made.

        That holds for rows with new ids, and for new ids that no call can have moved.
        """
        ids = [each.text for item in items for each in self._new_ids_of(item)]
        return bool(ids) and (isinstance(items[0], dict) or passed.isdisjoint(ids))

    def _new_ids_of(self, item: Any) -> tuple[Id, ...]:
        return self._masked(item.get("id") if isinstance(item, dict) else item, None).ids

    def shape_of(self, value: Any, path: Path) -> str:
        """Write a value with blanks. `path` leads to it or, for a row's key, to its table."""
        name = path[-1] if len(path) > 1 else "id"
        return self._masked(value, _scope_of_value(value, path or ("",), name, self.tables)).shape

    def _masked(self, value: Any, scope: Key | None) -> Masked:
        text = text_of(value)
        if scope is not None and type(value) is int:
            is_new = Id(scope, text) in self.new_ids
            return Masked(BLANK, (Id(scope, text),)) if is_new else Masked(text)
        quoted = f'"{text}' if isinstance(value, str) else text
        if quoted not in self._texts:
            marked = WORD.sub(self._marked, quoted)
            ids = tuple(
                Id(None, found["uuid"] or found["token"].translate(_UNMARKED))
                for found in _MARKED_ID.finditer(marked)
            )
            self._texts[quoted] = Masked(_MARKED_ID.sub(BLANK, marked) if ids else marked, ids)
        return self._texts[quoted]

    def _marked(self, found: re.Match[str]) -> str:
        word = self.times.get(found[0], found[0])
        if Id(None, word) not in self.new_ids:
            return word
        return f"{_OPEN_UUID if UUID.fullmatch(word) else _OPEN}{word}{_CLOSE}"
