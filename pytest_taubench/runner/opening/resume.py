"""Checking that a stored run is the one that the settings ask for, and taking it up again."""

from pytest_taubench._util.errors import Refusal
from pytest_taubench.data.digests import task_digests
from pytest_taubench.runner.opening.agent_changes import adopt_agent
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.schema.domain import has_knowledge_base
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.record import TaskDigests
from pytest_taubench.schema.roles import ROLES, role_key
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store import conditions
from pytest_taubench.store.errors import writing
from pytest_taubench.store.repair import Repair
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter

_CHOICE_OF_TRIALS = ("category", "task_split", "sample_ids", "limit", "sample", "trials", "tasks")
_SEARCH_MODELS = tuple(f"{role.key}." for role in ROLES.values() if role.stage == "search")
_GROWING = "A run can grow by more trials or tasks, if all that it has are selected too."
_GROWING_A_SHARD = "A shard can grow by more trials. For more tasks, resume the merged run."


def resume(fresh: Run, plan: Plan) -> RunWriter:
    """Take up the stored run in the folder of `fresh`, which is how it is planned now."""
    repair = Repair(fresh)
    run, definitions = repair.run, plan.selection.definitions
    digests = {key: task_digests(definition) for key, definition in definitions.items()}
    if changes := _changes(run, fresh, digests):
        growing = _GROWING_A_SHARD if run.manifest.config.is_lone_shard else _GROWING
        raise Refusal(
            f"cannot resume {fresh.path}: {'; '.join(changes)}. "
            f"Restore those settings, or start a new run in another folder. {growing}"
        )
    if plan.settings.gates.baseline:
        repair.make_room_for_baseline()
    for entry in run.manifest.plan:
        entry.set_digests(digests[entry.key.task])
        if run.manifest.engine.fingerprint != fresh.manifest.engine.fingerprint:
            entry.idle_passes = None  # nothing says that it holds for this engine
    with writing(run.path):
        repair.apply(definitions)
    run.manifest.reused = sum(map(run.is_played, run.plan))
    adopt_agent(run, fresh.manifest, plan.settings)
    if _grows(run.manifest, fresh.manifest):
        _grow(run.manifest, fresh.manifest)
    _note_moved_models(run.manifest, fresh.manifest)
    _adopt_settings(run.manifest, fresh.manifest)
    return run


def _changes(run: Run, fresh: Run, digests: dict[TaskKey, TaskDigests]) -> list[str]:
    before = conditions.identity(run.manifest) | {"shard": run.manifest.config.shard}
    now = conditions.identity(fresh.manifest) | {"shard": fresh.manifest.config.shard}
    if _grows(run.manifest, fresh.manifest):
        before = _kept_while_growing(before, run.manifest)
    # Every stored task is checked, also those that this command leaves out.
    changes = conditions.changed_tasks([*run.manifest.plan, *run.records.values()], digests)
    changes += conditions.differences(before, now)
    if changes or _grows(run.manifest, fresh.manifest):
        return changes
    planned = set(run.plan)
    if unplanned := [trial for trial in fresh.plan if trial not in planned]:
        changes.append(f"{unplanned[0].name} was not planned")
    if gone := [trial for trial in run.plan if trial.task not in digests]:
        changes.append(f"{gone[0].name} is gone")
    return changes


def _grows(stored: Manifest, fresh: Manifest) -> bool:
    return {entry.key for entry in stored.plan} < {entry.key for entry in fresh.plan}


def _kept_while_growing(identity: conditions.Conditions, stored: Manifest) -> conditions.Conditions:
    """Pick the part of a stored run's identity that a larger run must share."""
    kept = {key: value for key, value in identity.items() if key not in _CHOICE_OF_TRIALS}
    if has_knowledge_base(stored.dataset.parts):
        return kept
    return {key: value for key, value in kept.items() if not key.startswith(_SEARCH_MODELS)}


def _grow(stored: Manifest, fresh: Manifest) -> None:
    stored.grown_from.append(len(stored.plan))
    earlier = {entry.key: entry for entry in stored.plan}
    stored.plan = [
        entry.with_unknown_keys_of(earlier.get(entry.key, entry)) for entry in fresh.plan
    ]
    stored.whole_digest, stored.all_shards_digest = fresh.whole_digest, fresh.all_shards_digest
    stored.subset, stored.pytest_filters = fresh.subset, fresh.pytest_filters
    stored.split_sizes, stored.source_gap = fresh.split_sizes, fresh.source_gap
    stored.order, stored.picked_by = fresh.order, fresh.picked_by


def _note_moved_models(stored: Manifest, fresh: Manifest) -> None:
    for role, old in stored.config.models.items():
        key, new = role_key(role), fresh.config.models.get(role)
        if old and new and conditions.difference(key, old.base_url, new.base_url):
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
    stored.was_sure = False
