"""Pairing two states' rows, and thereby their new ids.

A state passes only if no difference is left once its ids are renamed. So a poor pairing can fail a
right state, but cannot hide a difference.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_taubench.backends.states.rows import Id, Masked, Row
from pytest_taubench.backends.states.tables import Path

Pair = tuple[Row, Row]  # expected and actual
Sides = tuple[list[Row], list[Row]]
_REFERENCES_FOLLOWED = 3  # to tell equal rows apart by what refers to them
_MOST_SCORED = 40_000  # pairs of unequal rows, which are paired only to explain a failure


@dataclass(frozen=True)
class Change:
    """A field or a whole row that differs. A side that lacks it has no path."""

    expected_path: Path | None
    actual_path: Path | None
    expected: Any = None
    actual: Any = None

    @property
    def path(self) -> Path:
        return self.actual_path or self.expected_path or ()


class Pairing:
    def __init__(self, expected: list[Row], actual: list[Row]) -> None:
        self._expected, self._actual = expected, actual
        self.expected_ids: dict[Id, Id] = {}  # by the actual id
        self.values_with_ids: list[tuple[Any, Any]] = []  # each expected one, with the actual one
        self._taken: set[Id] = set()
        self._layouts = {row: _layout(row) for row in (*expected, *actual)}
        while expected and actual and (pairs := self._next_pairs(expected, actual)):
            for pair in pairs:
                self._join(*pair)
            paired = {row for pair in pairs for row in pair}
            expected = [row for row in expected if row not in paired]
            actual = [row for row in actual if row not in paired]

    def changes(self) -> list[Change]:
        actual = {self._renamed(row.address): row for row in self._actual}
        found: list[Change] = []
        for row in self._expected:
            if other := actual.pop(row.address, None):
                found += self._changed_fields(row, other)
            else:
                found.append(Change(row.path, None, expected=row.value))
        found += [Change(None, row.path, actual=row.value) for row in actual.values()]
        return _outermost(found)

    def _changed_fields(self, expected: Row, actual: Row) -> Iterator[Change]:
        for name in expected.fields | actual.fields:
            left, right = expected.fields.get(name), actual.fields.get(name)
            if not (left and right and left.masked == self._renamed(right.masked)):
                yield Change(
                    left.path if left else None,
                    right.path if right else None,
                    left.value if left else None,
                    right.value if right else None,
                )

    def _renamed(self, actual: Masked) -> Masked:
        unpaired = Id(None, "")
        return Masked(actual.shape, tuple(self.expected_ids.get(i, unpaired) for i in actual.ids))

    def _next_pairs(self, expected: list[Row], actual: list[Row]) -> list[Pair]:
        """Pair the surest: rows that only each other fit, else equal rows, else similar ones."""
        sides = expected, actual
        marks = {
            r: hash((self._layouts[r].shape, self._unpaired_as_none(r, side)))
            for side, r in _each(sides)
        }
        if not (groups := self._alike(sides, marks)):
            return self._similar(expected, actual)
        if not (sure := _single(groups)):
            for _ in range(_REFERENCES_FOLLOWED):
                marks = self._with_neighbours(sides, marks)
            groups = self._alike(sides, marks) or groups
            table = groups[0][0][0].address.shape
            sure = _single(groups) or [each for each in groups if each[0][0].address.shape == table]
        return [pair for left, right in sure for pair in zip(left, right, strict=False)]

    def _unpaired_as_none(self, row: Row, side: int) -> tuple[Id | None, ...]:
        return self._known(self._layouts[row].ids, side)

    def _alike(self, sides: Sides, marks: dict[Row, int]) -> list[Sides]:
        """Group rows by their marks. Few ids come first, so a wrong reference shows as one."""
        groups: dict[int, Sides] = defaultdict(lambda: ([], []))
        for side, row in _each(sides):
            groups[marks[row]][side].append(row)
        shared = filter(all, groups.values())
        return sorted(shared, key=lambda each: self._unpaired_as_none(each[0][0], 0).count(None))

    def _with_neighbours(self, sides: Sides, marks: dict[Row, int]) -> dict[Row, int]:
        """Add to each row's mark those of the rows that share an id with it."""
        mentions: dict[tuple[int, Id], list[tuple[int, int]]] = defaultdict(list)
        for side, row in _each(sides):
            for place, each in enumerate(self._layouts[row].ids):
                mentions[side, each].append((marks[row], place))
        of_ids = {key: hash(tuple(sorted(found))) for key, found in mentions.items()}
        return {
            row: hash((marks[row], *(of_ids[side, each] for each in self._layouts[row].ids)))
            for side, row in _each(sides)
        }

    def _similar(self, expected: list[Row], actual: list[Row]) -> list[Pair]:
        nearby: dict[object, Sides] = defaultdict(lambda: ([], []))
        for side, row in _each((expected, actual)):
            nearby[row.address.shape, self._known(row.address.ids, side)][side].append(row)
        pairs: list[Pair] = []
        for left, right in nearby.values():
            if len(left) * len(right) > _MOST_SCORED:
                pairs += zip(left, right, strict=False)
                continue
            paired: set[Row] = set()
            for pair in sorted(((a, b) for a in left for b in right), key=_unlikeness):
                if paired.isdisjoint(pair):
                    paired.update(pair)
                    pairs.append(pair)
        return pairs

    def _known(self, ids: tuple[Id, ...], side: int) -> tuple[Id | None, ...]:
        if side:
            return tuple(map(self.expected_ids.get, ids))
        return tuple(each if each in self._taken else None for each in ids)

    def _join(self, expected: Row, actual: Row) -> None:
        parts = [(expected.address, actual.address, expected.path[-1], actual.path[-1])]
        for name, ours in expected.fields.items():
            if theirs := actual.fields.get(name):
                parts.append((ours.masked, theirs.masked, ours.value, theirs.value))
        for left, right, *values in parts:
            if left.ids and left.shape == right.shape:
                self.values_with_ids.append((values[0], values[1]))
            for wanted, found in zip(left.ids, right.ids, strict=False):
                is_free = wanted not in self._taken and found not in self.expected_ids
                if is_free and left.shape == right.shape:
                    self.expected_ids[found] = wanted
                    self._taken.add(wanted)


def _each(sides: Sides) -> Iterator[tuple[int, Row]]:
    return ((side, row) for side, rows in enumerate(sides) for row in rows)


def _single(groups: list[Sides]) -> list[Sides]:
    return [(left, right) for left, right in groups if len(left) == len(right) == 1]


def _layout(row: Row) -> Masked:
    parts = [row.address, *(row.fields[name].masked for name in sorted(row.fields))]
    shape = "\1".join([*sorted(row.fields), *(part.shape for part in parts)])
    return Masked(shape, tuple(each for part in parts for each in part.ids))


def _unlikeness(pair: Pair) -> int:
    left, right = ({(name, f.masked.shape) for name, f in row.fields.items()} for row in pair)
    return len(left ^ right)


def _outermost(changes: list[Change]) -> list[Change]:
    """Say each thing once: a lacking row and not its parts, new items and not their `[]`."""
    lacking = {each.path for each in changes if not (each.expected_path and each.actual_path)}
    holders = {path[:size] for path in lacking for size in range(1, len(path))}
    emptied = {c.path for c in changes if c.path in holders and not (c.expected or c.actual)}
    lacking -= emptied
    return [
        change
        for change in changes
        if change.path not in emptied
        and lacking.isdisjoint(change.path[:size] for size in range(1, len(change.path)))
    ]
