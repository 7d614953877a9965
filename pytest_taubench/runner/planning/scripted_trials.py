"""Trials outside any run, with no model: for the floor and for `taubench lint`."""

import contextlib
import dataclasses
from pathlib import Path

from pytest_taubench._util.documents import Json, digest, read_json, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import cache_folder, locked, remove_partials, write_json
from pytest_taubench.agents.scripted import ScriptedAgent
from pytest_taubench.config.options import DEFAULT_MAX_ERRORS, DEFAULT_MAX_STEPS
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.environments import for_play
from pytest_taubench.engine.grade import grade
from pytest_taubench.engine.inspection.user_patches import is_as_shipped
from pytest_taubench.engine.playing.play import play
from pytest_taubench.engine.shortcuts.caches import tool_schema
from pytest_taubench.llm.meter import Meter
from pytest_taubench.schema.definition import Definitions, reward_basis
from pytest_taubench.schema.domain import Domain, domain_named
from pytest_taubench.schema.record import is_correct
from pytest_taubench.schema.roles import BuiltInAgent
from pytest_taubench.schema.task import TaskKey, TrialKey


def script_passes(
    name: BuiltInAgent, engine: Engine, key: TaskKey, definition: Json
) -> bool | None:
    """Whether a scripted agent passes a task. None if the task does not even start."""
    agent, trial = ScriptedAgent(name), trial_without_models(engine, key, definition)
    backend = trial.backend if "DB" in reward_basis(definition) else None
    if name == "idle" and backend and backend.survey(definition).end_state:
        return False  # which spares opening the backend several times
    with trial.entered():
        trial.responders = agent.responders(trial)
        try:
            with trial.agent_cleanup:
                conversation = play(trial, agent)
            if conversation.annotation.fault:
                return None
            return is_correct(grade(trial, conversation)["reward"])
        except KeyboardInterrupt:
            raise
        except BaseException:  # a user's tool may raise anything; the task's test will say so
            return None


def fill_caches(engine: Engine, domain: Domain) -> None:
    """Play an empty task, which builds the tools and the validators that every trial uses."""
    definition: Json = {
        "id": "empty",
        "user_scenario": {"instructions": ""},
        "evaluation_criteria": {},
    }
    key = TaskKey(domain.name, definition["id"])
    script_passes("idle", engine, key, definition)
    trial = trial_without_models(engine, key, definition)
    with trial.entered():
        for tool in for_play(trial).get_tools():
            tool_schema(tool)


def trial_without_models(engine: Engine, key: TaskKey, definition: Json) -> TrialContext:
    trial = engine.new_trial(TrialKey(*key), definition, {}, Meter())
    trial.settings = dataclasses.replace(
        trial.settings,
        retrieval_variant="no_knowledge",
        max_steps=DEFAULT_MAX_STEPS,
        max_errors=DEFAULT_MAX_ERRORS,
    )
    return trial


def idle_passes(
    engine: Engine, definitions: Definitions, engine_and_data: object
) -> dict[TaskKey, bool | None]:
    """Find which tasks `idle` passes. Only the standard domains, unpatched, are cached."""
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
