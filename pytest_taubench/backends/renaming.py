"""Matching the new ids of two plays of the same calls."""

import contextlib
import re
from typing import Any

from pytest_taubench.backends.references import with_each_value
from pytest_taubench.backends.states.compare import (
    Comparison,
)
from pytest_taubench.backends.states.words import DAY, time_in


def _is_small_number(text: str) -> bool:
    """Such an id may as well be a quantity or another table's, so only a name can tell."""
    return bool(re.fullmatch(r"0|[1-9]\d?\d?", text))


def _is_date(text: str) -> bool:
    """Today's date in an output says nothing about the same date in an argument."""
    moment = time_in(text) if text else None
    return moment is not None and moment.resolution == DAY


class Renaming:
    """What one play's new ids are called in another."""

    def __init__(self) -> None:
        self._words: dict[str, str] = {}
        self._whole_values: dict[str, str] = {}
        self._small_numbers: dict[int, list[tuple[str, int]]] = {}  # with where each came from

    def learn(self, found: Comparison, *, backwards: bool = False, source: str = "") -> None:
        """Learn the actual id for each expected one, or `backwards`."""
        for values in found.values_with_ids:
            before, after = map(str, values[::-1] if backwards else values)
            if not (_is_small_number(before) or _is_date(before)):
                self._whole_values[before] = after
        for pair in found.expected_ids.items():
            old, new = pair if backwards else pair[::-1]
            if isinstance(old.scope, tuple) or _is_date(old.text):
                continue
            if _is_small_number(old.text) and new.text.isdecimal():
                origin = f"{old.scope} {source}".lower()
                self._small_numbers.setdefault(int(old.text), []).insert(0, (origin, int(new.text)))
            else:
                self._words[old.text] = new.text

    def applied_to(self, data: Any) -> Any:
        return with_each_value(data, self._renamed)

    def _renamed(self, name: str, value: Any) -> Any:
        if type(value) not in (str, int, float):
            return value
        text = str(value)
        if _is_small_number(text) and name:
            stem = re.sub(r"_?(ids?|no|number)$", "", name.lower()).rpartition("_")[2][:4]
            found = (new for at, new in self._small_numbers.get(int(text), ()) if stem in at)
            return type(value)(next(found, value))
        if text in self._whole_values:
            renamed = self._whole_values[text]
        else:
            renamed = text
            for old in [old for old in self._words if old in text]:
                pattern = rf"(?<![^\W_]){re.escape(old)}(?![\da-z])"
                renamed = re.sub(pattern, self._words[old].replace("\\", ""), renamed)
        with contextlib.suppress(ValueError):
            return type(value)(renamed)
        return value
