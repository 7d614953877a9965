"""Loading each database once, and hashing only what a simulation has touched."""

import functools
import json
import pickle
import sys
import threading
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.data.fingerprint import part_of
from pytest_taubench.engine.shortcuts.copy_on_read import CopyOnRead
from pytest_taubench.engine.shortcuts.known import is_known
from pytest_taubench.schema.task import BANKING

# For each domain: the constructor's parameter, and its module's names for the class and path.
_SOURCES = {
    "airline": [("db", "FlightDB", "AIRLINE_DB_PATH")],
    "retail": [("db", "RetailDB", "RETAIL_DB_PATH")],
    "telecom": [
        ("db", "TelecomDB", "TELECOM_DB_PATH"),
        ("user_db", "TelecomUserDB", "TELECOM_USER_DB_PATH"),
    ],
    BANKING: [("db", "TransactionalDB", "KNOWLEDGE_DB_PATH")],
}
_HASHING = (
    "environment/db.py",
    "environment/environment.py",
    "evaluator/evaluator_env.py",
    "utils/utils.py",
)
_LARGE = ("airline", "retail")
_loading = threading.Lock()


def fresh_databases(domain: str) -> Json:
    """Arguments for the domain's constructor. Empty if the engine is not as we expect."""
    part = part_of(domain)
    files = [f"domains/{part}/{name}.py" for name in ("environment", "tools", "data_model")]
    if part not in _SOURCES or not is_known(*files, "environment/toolkit.py", *_HASHING):
        return {}
    module = sys.modules[f"tau2.domains.{part}.environment"]
    fresh = {}
    for parameter, model, path in _SOURCES[part]:
        file = Path(getattr(module, path))
        with _loading:
            loaded = _load(getattr(module, model), file, file.stat().st_mtime_ns, part in _LARGE)
        fresh[parameter] = (
            type(loaded).model_construct(**{name: CopyOnRead(table) for name, table in loaded})
            if part in _LARGE
            else pickle.loads(loaded)
        )
    return fresh


@functools.lru_cache(maxsize=8)
def _load(model: Any, path: Path, _version: int, large: bool) -> Any:
    database = model.load(str(path))
    return database if large else pickle.dumps(database)


def shared_tables(database: Any) -> dict[str, CopyOnRead]:
    return {name: table for name, table in database or () if isinstance(table, CopyOnRead)}


def hash_by_changes(toolkit: Any) -> None:
    """The evaluator only compares two hashes, and they are equal just when the changes are."""
    if tables := shared_tables(toolkit.db):
        toolkit.get_db_hash = lambda: json.dumps(
            {name: table.changes() for name, table in tables.items()}, sort_keys=True
        )
