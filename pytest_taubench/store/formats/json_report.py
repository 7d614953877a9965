"""Reading our keys in a JSON report as a run."""

import contextlib
from pathlib import Path
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.manifest import Manifest, PlanEntry, RunDescription, RunState
from pytest_taubench.schema.prompts import is_named
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import JsonReport, Report
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.formats import migrations
from pytest_taubench.store.formats.folder import RunFolder, read_folder, read_manifest
from pytest_taubench.store.run import Archive, ArchiveElsewhere, NoConversation, Run


def read_json_report(document: Any, path: Path) -> Run:
    with well_formed(path, "our JSON report"):
        parsed = migrations.parse_json_report(document)
        if parsed.taubench is None:
            raise KeyError("taubench")
    report, records = parsed.taubench, _records(parsed, path)
    folder = _folder_of(report, path)
    unplayed = parsed.taubench_unplayed
    if folder and (unplayed is None or not all(each.setup_digest for each in records.values())):
        with contextlib.suppress(Refusal):
            unplayed = migrations.complete_from_folder(report, records, read_folder(folder))
    if unplayed is None:
        unplayed = migrations.unplayed_trials(report, records)
    entries = {each.key: each for each in (*records.values(), *unplayed)}
    plan = [PlanEntry.of(trial, each.digests) for trial, each in entries.items()]
    manifest = with_reported(Manifest.outline(report.config, report.tau2_names, plan), report)

    if folder:
        whole = read_manifest(folder)
        manifest.agent_digest, manifest.agent_files = whole.agent_digest, whole.agent_files

    def open_folder() -> Archive:
        if folder is None:
            raise NoConversation(
                f"{path} holds no conversations: it is a JSON report, and its run folder is no "
                f"longer at {report.run.folder}. To see them, give that folder."
            )
        return RunFolder(folder, read_manifest(folder))

    prompts = {name: text for name, text in parsed.taubench_prompts.items() if is_named(name, text)}
    archive = ArchiveElsewhere(str(path), open_folder)
    return Run(str(path), (folder or path).absolute(), manifest, archive, records, prompts)


def with_reported(manifest: Manifest, report: Report) -> Manifest:
    """Return a copy that has all which this report says of its run, apart from the plan."""
    told = RunDescription.fields_in(report) | RunState.fields_in(report.run)
    told |= {"crashed": report.run.crashed_earlier, "was_sure": bool(report.early_stop)}
    return migrations.with_teardowns_apart(manifest.model_copy(update=told, deep=True))


def _records(report: JsonReport, path: Path) -> dict[TrialKey, TrialRecord]:
    """Collect each trial's once, although every test function that shares it carries it."""
    records = {record.key: record for record in report.taubench_untested}
    seen: set[tuple[TrialKey, str]] = set()
    for test in report.tests:
        if test.metadata and (record := test.metadata.taubench):
            trial, function = record.key, test.nodeid.partition("[")[0]
            ours_again = (trial, function) in seen and function.startswith("taubench::")
            if ours_again or records.get(trial, record) != record:
                raise Refusal(f"{path} holds {trial.name} twice. Give a single run.")
            records[trial] = record
            seen.add((trial, function))
    return {trial: record.brief() for trial, record in records.items()}


def _folder_of(report: Report, path: Path) -> Path | None:
    """Find it where the run was made or, as in a CI job's artifact, near its report."""
    made_at, near = Path(report.run.folder or ""), path.absolute().parent
    for folder in (made_at, near / made_at.name, near / made_at.parent.name / made_at.name, near):
        with contextlib.suppress(Refusal):
            manifest = read_manifest(folder)
            if (manifest.created, manifest.config.shard) == (report.run.created, report.run.shard):
                return folder
    return None
