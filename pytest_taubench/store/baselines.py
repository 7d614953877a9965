"""Reading a baseline from a run folder, our JSON report or tau2's results."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.data.digests import task_digests
from pytest_taubench.schema.baseline import Baseline, BaselineTrial
from pytest_taubench.schema.json_report import JsonReport
from pytest_taubench.schema.manifest import RunDescription, picked_by_outcome
from pytest_taubench.schema.prompts import is_named
from pytest_taubench.schema.record import TaskDigests, TrialEntry, TrialRecord, is_correct
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.simulation import is_gradable, turns_of, usage_of
from pytest_taubench.schema.task import Task
from pytest_taubench.store import conditions, layout
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.locate import folder_of, read_replay_source
from pytest_taubench.store.reader import RunReader, read_manifest
from pytest_taubench.store.replay_source import ReplaySource
from pytest_taubench.store.tau2_import import parse_tau2_results

_WHAT = "a run (our JSON report, or tau2's results)"


def read_baseline(path: Path) -> Baseline:
    path = layout.folder_named_by(path)
    if layout.is_run_folder(path):
        return _from_run(path, RunReader.open(path).without_unchecked())
    if path.is_dir():
        return _from_tau2(path, read_replay_source(path))
    document = read_json(path)
    with well_formed(path, _WHAT):
        if "schema_version" in document:
            raise Refusal(f"{path} is only a summary. Give its run folder, or the JSON report.")
        json_report = JsonReport.model_validate(document) if "exitcode" in document else None
    if json_report:
        return _from_json_report(path, json_report)
    return _from_tau2(path, parse_tau2_results(document, path))


def _from_run(path: Path, run: RunReader) -> Baseline:
    trials = [
        _recorded_trial(entry.task, run.records.get(entry.task), entry.digests)
        for entry in run.manifest.plan
    ]
    for trial in trials:
        trial.not_needed = run.manifest.was_sure and trial.task not in run.records
    baseline = _ours(path, run.manifest, run.manifest.subset, trials, run.records.values())
    baseline.created, baseline.conversations = run.manifest.created, str(run.folder)
    baseline.prompt_texts = run.prompt_texts(baseline.prompt_names)
    return baseline


def _from_json_report(path: Path, json_report: JsonReport) -> Baseline:
    report = json_report.taubench
    if report is None:
        raise Refusal(f"{path} cannot be read as {_WHAT}: it lacks 'taubench'.")
    records = _reported(json_report, path)
    digests = {task: record.digests for task, record in records.items()}
    folder = folder_of(report, path)
    if folder and not all(each.setup_digest for each in digests.values()):
        digests |= _digests_in(folder)
    trials = [_recorded_trial(task, record, digests[task]) for task, record in records.items()]
    unplayed = json_report.taubench_unplayed
    for entry in _unplayed_of(report, records, folder) if unplayed is None else unplayed:
        trials.append(_trial(entry.task, None, entry.digests))
    for trial in trials:
        trial.not_needed = bool(report.early_stop) and trial.task not in records
    baseline = _ours(path, report, report.run.subset, trials, records.values())
    baseline.created = report.run.created
    baseline.conversations = str(folder) if folder else None
    texts = json_report.taubench_prompts
    baseline.prompt_texts = {name: text for name, text in texts.items() if is_named(name, text)}
    return baseline


def _unplayed_of(
    report: Report, records: dict[Task, TrialRecord], folder: Path | None
) -> list[TrialEntry]:
    """Releases 0.1 and 0.2 only counted them, so without the folder some get made-up names."""
    if folder:
        return [entry for entry in read_manifest(folder).plan if entry.task not in records]
    meant: list[Task] = []
    for domain, summary in report.domains.items():
        ids = list(dict.fromkeys(task.task_id for task in records if task.domain == domain))
        ids += [f"unplayed_{number}" for number in range(summary.tasks - len(ids))]
        trials = (Task(domain, each, n) for each in ids for n in range(report.config.trials))
        lacking = max(0, summary.planned - sum(task.domain == domain for task in records))
        meant += itertools.islice((task for task in trials if task not in records), lacking)
    return [TrialEntry(**task.identity()) for task in meant]


def _reported(json_report: JsonReport, path: Path) -> dict[Task, TrialRecord]:
    """Test functions that share a task each carry its record, which is not a second trial."""
    records: dict[Task, TrialRecord] = {}
    seen: set[tuple[Task, str]] = set()
    for test in json_report.tests:
        if test.metadata and (record := test.metadata.taubench):
            task, function = record.task, test.nodeid.partition("[")[0]
            ours_again = (task, function) in seen and function.startswith("taubench::")
            if ours_again or records.get(task, record) != record:
                raise Refusal(f"the baseline {path} holds {task.name} twice. Give a single run.")
            records[task] = record
            seen.add((task, function))
    return {task: record for task, record in records.items() if not record.checks_pending}


def _digests_in(folder: Path) -> dict[Task, TaskDigests]:
    """A report of release 0.1 has no `setup_digest`, but its run folder can give it."""
    try:
        return {entry.task: entry.digests for entry in RunReader.open(folder).manifest.plan}
    except Refusal:
        return {}


def _ours(
    path: Path,
    run: RunDescription,
    subset: list[str],
    trials: list[BaselineTrial],
    records: Iterable[TrialRecord],
) -> Baseline:
    return Baseline(
        source=str(path),
        model=run.config.model.id if run.config.model else None,
        conditions=conditions.conditions(run),
        trials=trials,
        agent=run.tau2_names.agent,
        picked_by=picked_by_outcome(subset),
        patches=conditions.patches_in_play(records),
        tags=run.config.tag,
        is_lone_shard=run.config.is_lone_shard,
    )


def _from_tau2(path: Path, source: ReplaySource) -> Baseline:
    config = source.config
    known = conditions.limit_conditions(config)
    if config.retrieval_variant:
        known["retrieval_variant"] = config.retrieval_variant
    known[conditions.SIMULATOR_ID] = config.user_model.id if config.user_model else None
    if not config.solo_mode:
        known[conditions.SIMULATOR_CLASS] = source.participants.user
    if source.engine:
        known |= conditions.engine_conditions(source.engine)
    with well_formed(path, "tau2's results"):
        digests = {key: task_digests(task) for key, task in source.definitions.items()}
        trials = [_tau2_trial(t, source.simulation(t), digests[t.key]) for t in source.tasks]
    for trial in trials:
        trial.not_needed = source.stopped_early and trial.task in source.never_stored
    return Baseline(
        source=str(path),
        model=config.model.id if config.model else None,
        conditions=known,
        trials=trials,
        agent=source.participants.agent,
        picked_by=picked_by_outcome(source.subset),
        created=source.created,
        conversations=str(path.absolute()),
    )


def _recorded_trial(task: Task, record: TrialRecord | None, digests: TaskDigests) -> BaselineTrial:
    if record is None or not record.is_measured:
        return _trial(task, None, digests)
    trial = _trial(task, record.correct, digests)
    trial.prompts, trial.usage = record.prompts, record.usage
    trial.turns, trial.seconds = record.turns, record.seconds
    return trial


def _tau2_trial(task: Task, simulation: Json | None, digests: TaskDigests) -> BaselineTrial:
    if not simulation or not is_gradable(simulation):
        return _trial(task, None, digests)
    reward = (simulation.get("reward_info") or {}).get("reward")
    trial = _trial(task, None if reward is None else is_correct(reward), digests)
    # No verdict rests on these, so a file that holds them in another shape is still a baseline.
    with contextlib.suppress(TypeError, ValueError, KeyError, AttributeError):
        trial.turns, trial.seconds = turns_of(simulation), float(simulation.get("duration") or 0)
        trial.usage = usage_of(simulation)
    return trial


def _trial(task: Task, correct: bool | None, digests: TaskDigests) -> BaselineTrial:
    trial = BaselineTrial(**task.identity(), correct=correct)
    trial.set_digests(digests)
    return trial
