"""Checking that a stored run is the one that the settings ask for, and taking it up again."""

from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.endpoint import ROLE_KEYS
from pytest_taubench.data.digests import task_digests
from pytest_taubench.runner import growth
from pytest_taubench.runner.agent_changes import adopt_agent
from pytest_taubench.runner.plan import Plan
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.record import TaskDigests
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store import layout
from pytest_taubench.store.conditions import changed_tasks, difference, differences, identity
from pytest_taubench.store.errors import writing
from pytest_taubench.store.reader import RunReader
from pytest_taubench.store.repair import Repair
from pytest_taubench.store.writer import RunWriter

_GROWING = "A run can grow by more trials or tasks, if all that it has are selected too."
_GROWING_A_SHARD = "A shard can grow by more trials. For more tasks, resume the merged run."


def resume(fresh: RunReader, plan: Plan) -> RunWriter:
    """`fresh` is the run as it would be planned now, in the stored run's folder."""
    repair = Repair(fresh)
    run, definitions = repair.run, plan.selection.definitions
    digests = {key: task_digests(definition) for key, definition in definitions.items()}
    if changes := _changes(run, fresh, digests):
        growing = _GROWING_A_SHARD if run.manifest.config.is_lone_shard else _GROWING
        raise Refusal(
            f"cannot resume {fresh.folder}: {'; '.join(changes)}. "
            f"Restore those settings, or start a new run in another folder. {growing}"
        )
    if plan.settings.gates.baseline:
        _require_room_for_baseline(run.folder)
    for entry in run.manifest.plan:
        entry.set_digests(digests[entry.task.key])
        if not run.manifest.engine.fingerprint:
            entry.idle_passes = None  # release 0.1 may have taken it from a spoilt cache
    with writing(run.folder):
        repair.apply(definitions)
    _require_same_source(run, plan)
    adopt_agent(run, fresh.manifest, plan.settings)
    if growth.grows(run.manifest, fresh.manifest):
        growth.grow(run.manifest, fresh.manifest)
    _note_moved_models(run.manifest, fresh.manifest)
    _adopt_settings(run.manifest, fresh.manifest)
    run.manifest.reused = sum(run.is_measured(t) or run.has_gradable(t) for t in run.plan)
    return run


def _changes(run: RunReader, fresh: RunReader, digests: dict[TaskKey, TaskDigests]) -> list[str]:
    before = identity(run.manifest) | {"shard": run.manifest.config.shard}
    now = identity(fresh.manifest) | {"shard": fresh.manifest.config.shard}
    if growth.grows(run.manifest, fresh.manifest):
        before = growth.kept_while_growing(before, run.manifest)
    # Every stored task is checked, also those that this command leaves out.
    changes = changed_tasks([*run.manifest.plan, *run.records.values()], digests)
    changes += differences(before, now)
    if changes or growth.grows(run.manifest, fresh.manifest):
        return changes
    planned = set(run.plan)
    if unplanned := [task for task in fresh.plan if task not in planned]:
        changes.append(f"{unplanned[0].name} was not planned")
    if gone := [task for task in run.plan if task.key not in digests]:
        changes.append(f"{gone[0].name} is gone")
    return changes


def _require_room_for_baseline(folder: Path) -> None:
    """The user may have put a file of that name into the folder since."""
    path = folder / layout.BASELINE_COPY
    if path.is_file() and not path.read_bytes().startswith(b'{"source": '):
        raise Refusal(f"this run's copy of its baseline would overwrite {path}. Move that file.")


def _require_same_source(run: RunReader, plan: Plan) -> None:
    if plan.replay is None:
        return
    for task in filter(run.is_measured, run.plan):
        graded, source = run.simulation(task), plan.replay.simulation(task) or {}
        if graded and graded.get("id") != source.get("id"):
            raise Refusal(
                f"cannot resume {run.folder}: {plan.settings.replay} now holds another "
                f"conversation of {task.name}. Replay it into another folder."
            )


def _note_moved_models(stored: Manifest, fresh: Manifest) -> None:
    for role, key in ROLE_KEYS.items():
        old, new = stored.config.models[role], fresh.config.models[role]
        if old and new and difference(key, old.base_url, new.base_url):
            stored.servers.pop(role, None)  # the new server has asked for nothing
            stored.notices.append(
                f"on resuming, {key} moved from {old.base_url} to {new.base_url}."
            )


def _adopt_settings(stored: Manifest, fresh: Manifest) -> None:
    tags = stored.config.tag | fresh.config.tag
    stored.config = fresh.config.with_unknown_keys_of(stored.config)
    stored.config.tag = tags
    stored.engine = fresh.engine.with_unknown_keys_of(stored.engine)
    stored.dataset = fresh.dataset.with_unknown_keys_of(stored.dataset)
    stored.shortcuts = fresh.shortcuts
    stored.notices += [text for text in fresh.notices if text not in stored.notices]
    stored.order = stored.order or fresh.order  # a new one would be a second chance at green
    stored.stopped, stored.was_sure = None, False
