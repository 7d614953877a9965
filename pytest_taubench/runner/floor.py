"""The floor: which tasks an agent passes by doing nothing."""

import contextlib
from pathlib import Path

from pytest_taubench._util.documents import Json, digest, read_json, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import cache_folder, locked, remove_partials, write_json
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.user_patches import is_as_shipped
from pytest_taubench.runner.scripted_trials import script_passes
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.task import TaskKey


def idle_passes(
    engine: Engine, definitions: Definitions, engine_and_data: object
) -> dict[TaskKey, bool | None]:
    """Cached for the standard domains, as tau2 ships them. A user's code may change unseen."""
    if not is_as_shipped():
        return {key: script_passes("idle", engine, key, task) for key, task in definitions.items()}
    name = digest([engine_and_data, engine.settings.solo_mode])[:32]
    path = cache_folder("floors") / f"{name}.json"
    cached = _read_cache(path)
    found, new = {}, {}
    for key, definition in definitions.items():
        cache_key = short_digest([key.domain, definition])
        passes = cached.get(cache_key)
        if not isinstance(passes, bool):
            passes = script_passes("idle", engine, key, definition)
            if domain_named(key.domain).is_standard:
                new[cache_key] = passes
        found[key] = passes
    if new:
        with contextlib.suppress(OSError), locked(path):  # only time is lost
            remove_partials(path)
            write_json(path, cached | new)
    return found


def _read_cache(path: Path) -> Json:
    try:
        return dict(read_json(path))
    except (Refusal, TypeError, ValueError):
        return {}
