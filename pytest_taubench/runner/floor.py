"""The floor: which tasks an agent passes by doing nothing."""

import contextlib
import dataclasses
from pathlib import Path

from pytest_taubench._util.documents import Json, digest, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import cache_folder, locked, remove_partials, write_json
from pytest_taubench.agents.scripted import ScriptedAgent
from pytest_taubench.config.options import DEFAULT_MAX_ERRORS, DEFAULT_MAX_STEPS
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.grade import grade
from pytest_taubench.engine.play import play
from pytest_taubench.engine.user_patches import is_as_shipped
from pytest_taubench.llm.meter import Meter
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.record import is_correct
from pytest_taubench.schema.roles import BuiltInAgent
from pytest_taubench.schema.task import STANDARD_DOMAINS, Task, TaskKey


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
        cache_key = digest([key.domain, definition])[:16]
        passes = cached.get(cache_key)
        if not isinstance(passes, bool):
            passes = script_passes("idle", engine, key, definition)
            if key.domain in STANDARD_DOMAINS:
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


def script_passes(
    name: BuiltInAgent, engine: Engine, key: TaskKey, definition: Json
) -> bool | None:
    """None if that cannot be told, since the task does not even start."""
    agent, trial = ScriptedAgent(name), trial_without_models(engine, key, definition)
    with trial.entered():
        trial.responders = agent.responders(trial)
        try:
            simulation, fault = play(trial, agent)
            return None if fault else is_correct(grade(trial, simulation)["reward"])
        except KeyboardInterrupt:
            raise
        except BaseException:  # a user's tool may raise anything; the task's test will say so
            return None


def trial_without_models(engine: Engine, key: TaskKey, definition: Json) -> TrialContext:
    trial = engine.new_trial(Task(*key), definition, {}, Meter())
    trial.settings = dataclasses.replace(
        trial.settings,
        retrieval_variant="no_knowledge",
        max_steps=DEFAULT_MAX_STEPS,
        max_errors=DEFAULT_MAX_ERRORS,
    )
    return trial
