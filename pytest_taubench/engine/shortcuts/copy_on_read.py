"""A table of a database that is loaded once, which each simulation sees as its own."""

import json
import pickle
import sys
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.documents import Json

# tau2's searches. In the versions that `is_known` vouches for, they change no record and hand
# none on. Copying each record for them would cost most of what sharing saves.
_ONLY_READING = {
    "tau2.domains.airline.tools": {"_search_direct_flight"},
    "tau2.domains.retail.tools": {
        "find_user_id_by_email",
        "find_user_id_by_name_zip",
        "list_all_product_types",
    },
}


class CopyOnRead(dict[str, Any]):
    """Whichever way a record is reached, it is first replaced by a copy."""

    def __init__(self, shared: Json) -> None:
        super().__init__(shared)
        self._shared = shared

    def __getitem__(self, key: str) -> Any:
        record = super().__getitem__(key)
        if record is self._shared.get(key):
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
            key: record if record is self._shared.get(key) else record.model_dump()
            for key, record in super().items()
        }

    def changes(self) -> dict[str, str]:
        """Each record that differs from the shared one, as tau2 would hash it."""
        changed = dict.fromkeys(self._shared.keys() - self.keys(), "removed")
        for key, record in super().items():
            original = self._shared.get(key)
            if record is not original and (text := _as_hashed(record)) != _as_hashed(original):
                changed[key] = text
        return changed

    def _copy(self, *keys: str) -> None:
        for key in keys:
            if key in self:
                self[key] = self[key]

    def _copy_for_a_loop(self) -> None:
        looping = sys._getframe(2)
        if looping.f_code.co_name not in _ONLY_READING.get(
            looping.f_globals.get("__name__", ""), ()
        ):
            self._copy(*self)


def _as_hashed(record: Any) -> str:
    return json.dumps(record and record.model_dump(), sort_keys=True, default=str)
