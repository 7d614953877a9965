"""The baseline: reading it, and refusing an unfit one."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json
from pytest_taubench.analysis.gates import picked_by_outcome
from pytest_taubench.analysis.scores import Tally, tally
from pytest_taubench.config.settings import Gates
from pytest_taubench.data.digests import digests_in, task_digests
from pytest_taubench.schema.simulation import UNGRADABLE
from pytest_taubench.schema.task import STANDARD_DOMAINS, Task
from pytest_taubench.store.conditions import (
    changed_tasks,
    conditions,
    describe_agent,
    differences,
    engine_conditions,
    participants,
    patches_in_play,
    sees_the_solution,
)
from pytest_taubench.store.folder import MANIFEST, SUMMARY, Run, is_run_folder, well_formed
from pytest_taubench.store.record_json import MEASURED, is_correct
from pytest_taubench.store.replay_source import Stored, parse_tau2_results, read_stored

_MAX_UNMEASURED = 0.1


@dataclass(frozen=True)
class Baseline:
    source: str
    model: str | None
    conditions: Json
    # Each trial's identity, "correct" (None if unmeasured) and its task's digests.
    trials: list[Json]
    agent: str | None = None  # tau2's name for it
    picked_by: str | None = None  # the flag that chose its tasks by their earlier results
    patches: Json | None = None  # to tau2, as its conversations met them

    def tallies(self) -> dict[tuple[str, str], Tally]:
        """An unmeasured trial is left out: counted as a failure, it would lower the bar."""
        return tally({Task.of(t): t["correct"] for t in self.trials if t["correct"] is not None})

    def save(self, path: Path) -> None:
        """A run keeps a copy, so that it can be gated again where the original is not."""
        write_json(path, dataclasses.asdict(self))


def read_baseline(path: Path) -> Baseline:
    path = path.parent if path.name in (MANIFEST, SUMMARY) else path
    if is_run_folder(path):
        run = Run.open(path)
        with well_formed(path, "a run folder"):
            records = [
                run.records.get(Task.of(entry), {}) | entry for entry in run.manifest["plan"]
            ]
            return _from_records(path, run.manifest, records, run.manifest["subset"])
    if path.is_dir():
        return _from_tau2(path, read_stored(path))
    document = read_json(path)
    with well_formed(path, "a baseline (our JSON report, or tau2's results)"):
        if "schema_version" in document:
            raise Refusal(f"{path} is only a summary. Give its run folder, or the JSON report.")
        if "exitcode" in document:
            ours = document["taubench"]
            records = _with_stored_digests(_reported(document, path), ours)
            return _from_records(
                path, ours, records + _unreported(records, ours), ours["run"]["subset"]
            )
        return _from_tau2(path, parse_tau2_results(document, path))


def _reported(report: Json, path: Path) -> list[Json]:
    """Test functions that share a task each carry its record, which is not a second trial."""
    records: dict[Task, Json] = {}
    seen: set[tuple[Task, str]] = set()
    for test in report["tests"]:
        if record := test.get("metadata", {}).get("taubench"):
            task, function = Task.of(record), test["nodeid"].partition("[")[0]
            ours_again = (task, function) in seen and function.startswith("taubench::")
            if ours_again or records.get(task, record) != record:
                raise Refusal(f"the baseline {path} holds {task.name} twice. Give a single run.")
            records[task] = record
            seen.add((task, function))
    return list(records.values())


def _unreported(records: list[Json], report: Json) -> list[Json]:
    """A run that was cut short has no test, and so no record, for the trials that it left."""
    reported = set(map(Task.of, records))
    trials = range(report["config"]["trials"] if report["summary"]["missing"] else 0)
    meant = {Task(task.domain, task.task_id, trial) for task in reported for trial in trials}
    return [task.identity() for task in sorted(meant - reported)]


def _with_stored_digests(records: list[Json], report: Json) -> list[Json]:
    """A report of release 0.1 has no `setup_digest`. Its run folder may still be there."""
    if all(record.get("setup_digest") for record in records):
        return records
    try:
        run = Run.open(Path(report["run"]["folder"]))
    except Refusal:
        return records
    if run.manifest["created"] != report["run"]["created"]:
        return records
    plan = {Task.of(entry): entry for entry in run.manifest["plan"]}
    return [record | plan.get(Task.of(record), {}) for record in records]


def _from_records(path: Path, manifest: Json, records: list[Json], subset: list[str]) -> Baseline:
    trials = [
        {
            **Task.of(record).identity(),
            "correct": bool(record["correct"]) if record.get("status") in MEASURED else None,
            **digests_in(record),
        }
        for record in records
    ]
    model = (manifest["config"]["model"] or {}).get("id")
    agent = participants(manifest)["agent"]
    return Baseline(
        str(path),
        model,
        conditions(manifest),
        trials,
        agent,
        picked_by_outcome(subset),
        patches_in_play(records),
    )


def _from_tau2(path: Path, stored: Stored) -> Baseline:
    known = {k: v for k, v in stored.config.items() if k not in ("model", "user_model", "seed")}
    known["user_model.id"] = (stored.config["user_model"] or {}).get("id")
    if not stored.config["solo_mode"]:
        known["the simulator's class"] = stored.participants["user"]
    with well_formed(path, "tau2's results"):
        known |= engine_conditions(stored.engine) if stored.engine else {}
        digests = {key: task_digests(task) for key, task in stored.definitions.items()}
        picked_by = picked_by_outcome(stored.subset)
    trials = []
    for task in stored.tasks:
        simulation = stored.simulation(task) or {}
        reward = (simulation.get("reward_info") or {}).get("reward")
        measured = reward is not None and simulation["termination_reason"] not in UNGRADABLE
        correct = is_correct(reward or 0) if measured else None
        trials.append({**task.identity(), "correct": correct, **digests[task.domain, task.task_id]})
    model, agent = stored.config["model"]["id"], stored.participants["agent"]
    return Baseline(str(path), model, known, trials, agent, picked_by)


def mismatches(baseline: Baseline, manifest: Json) -> list[str]:
    before, now = dict(baseline.conditions), conditions(manifest)
    simulators = [str(each.get("user_model.id")) for each in (before, now)]
    if simulators[0].partition("/")[2] == simulators[1]:
        del before["user_model.id"]  # tau2's results carry litellm's provider prefix
    found = changed_tasks(baseline.trials, manifest["plan"]) + differences(before, now)
    if sees_the_solution(baseline.agent or "") != sees_the_solution(
        participants(manifest)["agent"]
    ):
        found += _other_agent(baseline, manifest)
    planned = dict.fromkeys((entry["domain"], entry["task_id"]) for entry in manifest["plan"])
    trials = [each for each in baseline.trials if (each["domain"], each["task_id"]) in planned]
    held = {(each["domain"], each["task_id"]) for each in trials}
    if absent := [key for key in planned if key not in held]:
        found.append(f"it lacks {len(absent)} of this run's tasks, first {Task(*absent[0]).name}")
    unmeasured = sum(each["correct"] is None for each in trials)
    if unmeasured > _MAX_UNMEASURED * len(trials):
        found.append(
            f"{unmeasured} of its {len(trials)} trials errored, were skipped or never ran, "
            f"so it measured only {len(trials) - unmeasured} of {len(trials)}"
        )
    return found


def baseline_notices(baseline: Baseline, manifest: Json) -> list[str]:
    notices = [f"{text}." for text in _other_agent(baseline, manifest)]
    # A standard domain's files have a fingerprint of their own.
    own = [each for each in baseline.trials if each["domain"] not in STANDARD_DOMAINS]
    if any(each["correct"] is not None and not each.get("setup_digest") for each in own):
        notices.append(
            "the baseline does not say what its tasks' initial states, tickets and assertions "
            "were, so a change in those cannot be seen. Give its run folder instead."
        )
    return notices


def _other_agent(baseline: Baseline, manifest: Json) -> list[str]:
    """A sentence, if the two runs' agents are of different classes."""
    before, now = baseline.agent, participants(manifest)["agent"]
    if before is None or before == now:
        return []
    return [
        f"the baseline's agent is {describe_agent(before)}, and this run's is {describe_agent(now)}"
    ]


def require_fit(baseline: Baseline, manifest: Json, gates: Gates) -> None:
    if baseline.picked_by:
        raise Refusal(
            f"{baseline.source} cannot be a baseline: {baseline.picked_by} picked its tasks by "
            "their earlier results. Give a run that was made without it."
        )
    planned = {(entry["domain"], entry["task_id"]) for entry in manifest["plan"]}
    if planned and planned.isdisjoint(baseline.tallies()):
        raise Refusal(f"the baseline {baseline.source} measured none of this run's tasks.")
    if not gates.accept_baseline and (found := mismatches(baseline, manifest)):
        raise Refusal(
            f"the baseline {baseline.source} is not like this run: {'; '.join(found)}. "
            "Match its settings, or give --taubench-accept-baseline to compare anyway."
        )
