"""The floor: which tasks an agent passes by doing nothing."""

import contextlib

from pytest_taubench._util.documents import Json, digest, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import cache_folder, locked, remove_partials, write_json
from pytest_taubench.data.selection import Definitions
from pytest_taubench.engine.adapter import Engine
from pytest_taubench.engine.user_patches import is_as_shipped
from pytest_taubench.schema.task import STANDARD_DOMAINS, Task


def idle_passes(
    engine: Engine, definitions: Definitions, engine_and_data: object
) -> dict[tuple[str, str], bool | None]:
    """Cached for the standard domains, as tau2 ships them. A user's code may change unseen."""
    if not is_as_shipped():
        return {key: engine.idle_passes(Task(*key), task) for key, task in definitions.items()}
    path = (
        cache_folder("floors") / f"{digest([engine_and_data, engine.settings.solo_mode])[:32]}.json"
    )
    known: Json = {}
    with contextlib.suppress(Refusal, TypeError, ValueError):
        known = dict(read_json(path))
    found, size = {}, len(known)
    for (domain, task_id), definition in definitions.items():
        key = digest([domain, definition])[:16]
        passes = known.get(key)
        if not isinstance(passes, bool):
            passes = engine.idle_passes(Task(domain, task_id), definition)
        if domain in STANDARD_DOMAINS:
            known[key] = passes
        found[domain, task_id] = passes
    if len(known) > size:
        with contextlib.suppress(OSError), locked(path):  # only time is lost
            remove_partials(path)
            write_json(path, known)
    return found
