"""A table of a database that is loaded once, which each trial sees as its own."""

import json
import pickle
import sys
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.inspection.shortcut_guards import READ_ONLY_SEARCHES

# Copying each record for these would cost most of what sharing saves.
_ONLY_READING = {
    (f"tau2.domains.{domain}.tools", function)
    for domain, functions in READ_ONLY_SEARCHES.items()
    for function in functions
}


class CopyOnRead(dict[str, Any]):
    """Whichever way a record is reached, it is first replaced by a copy."""

    def __init__(self, shared: Json) -> None:
        super().__init__(shared)
        self.shared = shared

    def __getitem__(self, key: str) -> Any:
        record = super().__getitem__(key)
        if record is self.shared.get(key):
            self[key] = record = pickle.loads(pickle.dumps(record))
        return record

    def __iter__(self) -> Iterator[str]:
        # Overriding this makes dict(table), {**table}, copy() and | use __getitem__.
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def get(self, key: str, default: Any = None) -> Any:
        self._copy(key)
        return super().get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        self._copy(key)
        return super().setdefault(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self._copy(key)
        return super().pop(key, *default)

    def popitem(self) -> tuple[str, Any]:
        self._copy(*list(self)[-1:])
        return super().popitem()

    def values(self) -> Any:
        self._copy_for_a_loop()
        return super().values()

    def items(self) -> Any:
        self._copy_for_a_loop()
        return super().items()

    def dump(self) -> Json:
        """For comparing only: a record that was never reached is the shared object itself."""
        return {
            key: record if record is self.shared.get(key) else record.model_dump()
            for key, record in super().items()
        }

    def _copy(self, *keys: str) -> None:
        for key in keys:
            if key in self:
                self[key] = self[key]

    def _copy_for_a_loop(self) -> None:
        looping = sys._getframe(2)
        if (looping.f_globals.get("__name__"), looping.f_code.co_name) not in _ONLY_READING:
            self._copy(*self)


def changes(shared: Json, table: Json) -> dict[str, str]:
    """Each record that differs from the shared one, as tau2 would hash it."""
    changed = dict.fromkeys(shared.keys() - table.keys(), "removed")
    for key, record in dict.items(table):  # which copies none
        original = shared.get(key)
        if record is not original and _as_hashed(record) != _as_hashed(original):
            changed[key] = _as_hashed(record)
    return changed


def _as_hashed(record: Any) -> str:
    dumped = record.model_dump() if hasattr(record, "model_dump") else record
    return json.dumps(dumped, sort_keys=True, default=str)
