"""Loading each database once, and comparing only what a trial has touched."""

import functools
import json
import pickle
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.inspection.shortcut_guards import READ_ONLY_SEARCHES, fits_the_engine
from pytest_taubench.schema.definition import initial_state
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import ShortcutName

# Copying each record for these would cost most of what sharing saves.
_ONLY_READING = {
    (f"tau2.domains.{domain}.tools", function)
    for domain, functions in READ_ONLY_SEARCHES.items()
    for function in functions
}


class CopyOnRead(dict[str, Any]):
    """A table of shared records, each replaced by a copy when it is first reached, in any way."""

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
        """Dump the table, only to compare it: an untouched record is the shared object itself."""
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
    """Find each record that differs from the shared one, as tau2 would hash it."""
    changed = dict.fromkeys(shared.keys() - table.keys(), "removed")
    for key, record in dict.items(table):  # which copies none
        original = shared.get(key)
        if record is not original and (hashed := _as_hashed(record)) != _as_hashed(original):
            changed[key] = hashed
    return changed


def _as_hashed(record: Any) -> str:
    dumped = record.model_dump() if hasattr(record, "model_dump") else record
    return json.dumps(dumped, sort_keys=True, default=str)


@dataclass(frozen=True)
class _Source:
    parameter: str  # of the domain's constructor
    model: str  # the names of its class and its path, in the constructor's module
    path: str


_SHORTCUTS: dict[str, ShortcutName] = {
    "airline": "airline_database",
    "retail": "retail_database",
    "telecom": "telecom_database",
    "banking_knowledge": "banking_database",
}
_SOURCES = {
    "airline": [_Source("db", "FlightDB", "AIRLINE_DB_PATH")],
    "retail": [_Source("db", "RetailDB", "RETAIL_DB_PATH")],
    "telecom": [
        _Source("db", "TelecomDB", "TELECOM_DB_PATH"),
        _Source("user_db", "TelecomUserDB", "TELECOM_USER_DB_PATH"),
    ],
    "banking_knowledge": [_Source("db", "TransactionalDB", "KNOWLEDGE_DB_PATH")],
}
# These databases are too large to copy whole for each environment.
SHARED_TABLES: tuple[ShortcutName, ...] = ("airline_database", "retail_database")
_AS_LOADED = "taubench_tables_as_loaded"  # on a toolkit that is used for grading
_loading = threading.Lock()


def shortcut_of(domain: Domain) -> ShortcutName | None:
    return _SHORTCUTS.get(domain.folder)


def for_trial(trial: TrialContext) -> Json:
    """Return the databases for a domain's constructor, or nothing if it is to load its own."""
    shortcut = shortcut_of(trial.domain)
    if shortcut is None or not trial.uses(shortcut):
        return {}
    # A task that rewrites the database would leave the shared tables behind.
    rewrites = initial_state(trial.definition).get("initialization_data")
    return {} if rewrites and shortcut in SHARED_TABLES else fresh_databases(trial.domain)


def fresh_databases(domain: Domain) -> Json:
    shortcut, part = shortcut_of(domain), domain.folder
    if shortcut is None or not fits_the_engine(shortcut):
        return {}
    module = sys.modules[f"tau2.domains.{part}.environment"]
    fresh = {}
    for source in _SOURCES[part]:
        model, path = getattr(module, source.model), Path(getattr(module, source.path))
        with _loading:
            loaded = _load(model, path, path.stat().st_mtime_ns, shortcut in SHARED_TABLES)
        if shortcut in SHARED_TABLES:
            tables = {name: CopyOnRead(table) for name, table in loaded}
            fresh[source.parameter] = model.model_construct(**tables)
        else:
            fresh[source.parameter] = pickle.loads(loaded)
    return fresh


@functools.lru_cache(maxsize=8)
def _load(model: Any, path: Path, _version: int, is_shared: bool) -> Any:
    database = model.load(str(path))
    return database if is_shared else pickle.dumps(database)


def compare_by_changes(toolkit: Any) -> None:
    """Note what a new toolkit's tables were, since a tool may replace one of them whole."""
    if tables := _shared_tables(toolkit.db):
        vars(toolkit)[_AS_LOADED] = {name: table.shared for name, table in tables.items()}


def hash_of_changes(_: TrialContext, original: Any, toolkit: Any) -> Any:
    """Return the changes in the place of a hash, which the evaluator only compares with another."""
    loaded = getattr(toolkit, _AS_LOADED, None)
    if loaded is None:
        return original(toolkit)
    changed = {name: changes(shared, getattr(toolkit.db, name)) for name, shared in loaded.items()}
    return json.dumps(changed, sort_keys=True)


def dump(database: Any) -> Json:
    """Dump a database, only to compare it: the result may hold shared records."""
    if not database:
        return {}
    tables = _shared_tables(database)
    others = database.model_dump(exclude=set(tables)) if tables else database.model_dump()
    return {name: table.dump() for name, table in tables.items()} | dict(others)


def _shared_tables(database: Any) -> dict[str, CopyOnRead]:
    return {name: table for name, table in database or () if isinstance(table, CopyOnRead)}
