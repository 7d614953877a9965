"""Checking that a stored run is the one that the settings ask for, and taking it up again."""

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count
from pytest_taubench.config.endpoint import ROLE_KEYS
from pytest_taubench.data.digests import task_digests
from pytest_taubench.runner.plan import Planner
from pytest_taubench.schema.task import Task
from pytest_taubench.store.conditions import changed_tasks, differences, identity
from pytest_taubench.store.folder import MANIFEST, Run, cannot_write, well_formed
from pytest_taubench.store.mending import Mending


def resume(fresh: Run, planner: Planner) -> Run:
    """`fresh` is the run as it would be planned now, in the stored run's folder."""
    mending = Mending(fresh)
    run, definitions = mending.run, planner.selection.definitions
    with well_formed(run.folder / MANIFEST, "a run's manifest"):
        changes = _changes(run, fresh, planner)
    if changes:
        raise Refusal(
            f"cannot resume {fresh.folder}: {'; '.join(changes)}. "
            "Restore those settings, or start a new run in another folder."
        )
    for entry in run.manifest["plan"]:
        entry |= task_digests(definitions[entry["domain"], entry["task_id"]])
        if not run.manifest["engine"].get("fingerprint"):
            entry["idle_passes"] = None  # release 0.1 may have taken it from a spoilt cache
    try:
        mending.mend(definitions)
    except OSError as error:
        raise cannot_write(run.folder, error) from None
    if planner.stored:
        _require_same_source(run, planner)
    for key in ROLE_KEYS.values():
        old, new = ((each.config[key] or {}).get("base_url") for each in (run, fresh))
        if differences({key: old}, {key: new}):
            run.manifest["notices"].append(f"on resuming, {key} moved from {old} to {new}.")
    _note_changed_agent(run, fresh.manifest["agent_digest"])
    new_notices = [
        text for text in fresh.manifest["notices"] if text not in run.manifest["notices"]
    ]
    run.manifest["notices"] += new_notices
    run.manifest |= {key: fresh.manifest[key] for key in ("config", "engine", "dataset")}
    run.manifest["stopped"] = None
    return run


def _changes(run: Run, fresh: Run, planner: Planner) -> list[str]:
    before, now = (
        identity(each.manifest) | {"shard": each.config["shard"]} for each in (run, fresh)
    )
    definitions = planner.selection.definitions
    current = [Task(*key).identity() | task_digests(task) for key, task in definitions.items()]
    # Every stored task is checked, also those that this command leaves out.
    changes = changed_tasks([*run.manifest["plan"], *run.records.values()], current)
    changes += differences(before, now)
    if changes:
        return changes
    planned = set(run.plan)
    unplanned = [f"{task.name} was not planned" for task in fresh.plan if task not in planned]
    gone = [f"{t.name} is gone" for t in run.plan if (t.domain, t.task_id) not in definitions]
    return unplanned[:1] + gone[:1]


def _note_changed_agent(run: Run, digest: str | None) -> None:
    """Not refused: mending an agent that raised, and resuming, is the usual way on."""
    earlier = sum(map(run.is_measured, run.plan))
    if earlier and run.manifest.get("agent_digest") not in (None, digest):
        run.manifest["notices"].append(
            f"on resuming, your own agent's source had changed. {count(earlier, 'result')} came "
            "from the earlier agent; for a verdict on this one, start a new run."
        )
    run.manifest["agent_digest"] = digest


def _require_same_source(run: Run, planner: Planner) -> None:
    assert planner.stored
    for task in filter(run.is_measured, run.plan):
        graded, source = run.simulation(task), planner.stored.simulation(task) or {}
        if graded and graded.get("id") != source.get("id"):
            raise Refusal(
                f"cannot resume {run.folder}: {planner.settings.replay} now holds another "
                f"conversation of {task.name}. Replay it into another folder."
            )
