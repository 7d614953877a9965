"""Putting back, on a resume, what a damaged run folder can derive. Nothing is deleted."""

import contextlib
import itertools
from dataclasses import replace
from pathlib import Path

from pytest_taubench._util.documents import read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count
from pytest_taubench.config.settings import stored_gate_options
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.record import TaskDigests
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store import layout
from pytest_taubench.store.baseline_copy import read_baseline_copy
from pytest_taubench.store.errors import Damaged
from pytest_taubench.store.formats import migrations
from pytest_taubench.store.formats.folder import read_manifest, read_summary
from pytest_taubench.store.formats.json_report import with_reported
from pytest_taubench.store.formats.tau2_results import tau2_contents
from pytest_taubench.store.layout import MANIFEST, SET_ASIDE, SUMMARY, TASKS
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter


class Repair:
    """Finds a folder's damage. Only `apply` writes, so a refused resume changes nothing."""

    def __init__(self, fresh: Run) -> None:
        """Read what can be read. `fresh` is the run as it would be planned now."""
        self._damaged: set[Path] = set()
        self._repaired: list[str] = []
        try:
            manifest = read_manifest(fresh.path)
        except Damaged as damage:
            manifest = _manifest_from_summary(fresh, damage)
            self._damaged.add(damage.path)
            self._repaired.append(f"{MANIFEST} was rebuilt from {SUMMARY}")
        self.run = run = RunWriter(fresh.path, manifest)
        for trial in run.plan:
            try:
                if record := run.archive.record(trial):
                    run.records[trial] = record.brief()
            except Damaged as damage:
                self._damaged.add(damage.path)
        try:
            definitions = run.definitions()
        except Damaged as damage:
            self._damaged.add(damage.path)
            self._repaired.append(f"{TASKS} was written again")
            definitions = {k: d for name in run.domains for k, d in self._export(name)[0].items()}
        migrations.add_setup_digests(manifest, lambda: definitions)

    def make_room_for_baseline(self) -> None:
        """Set a damaged copy aside, but refuse to touch the user's file in a run that had none."""
        path = self.run.path / layout.BASELINE_COPY
        try:
            if path.exists():
                read_baseline_copy(self.run.path)
        except Damaged:
            if not stored_gate_options(self.run.manifest.config)["baseline"]:
                problem = f"this run's copy of its baseline would overwrite {path}."
                raise Refusal(f"{problem} Move that file.") from None
            self._damaged.add(path)

    def apply(self, definitions: Definitions) -> None:
        """Mend the folder. The caller has found that `definitions` are the run's."""
        run = self.run
        found = self._lost_conversations()
        if not (self._damaged or found or self._repaired):
            return
        if moved := [path for path in sorted(self._damaged) if path.exists()]:
            self._repaired.append(f"{count(len(moved), 'file')} moved to {SET_ASIDE}/")
        for path in moved:
            self._set_aside(path)
        for trial, conversation in found.items():
            run.save_conversation(trial, conversation)
        run.manifest.notices.append(f"on resuming, {'; '.join(self._repaired)}.")
        run.create(definitions)

    def _lost_conversations(self) -> dict[TrialKey, Conversation]:
        """Find the lost conversations that the export still holds."""
        run = self.run
        absent = [trial for trial in run.plan if not self._has_conversation(trial)]
        # Without a sign that it was played, a task is one that the resume has yet to play.
        all_lost = not (run.path / layout.SIMULATIONS).exists()
        lost = {trial for trial in absent if all_lost or self._was_played(trial)}
        found: dict[TrialKey, Conversation] = {}
        for domain in dict.fromkeys(trial.domain for trial in absent):
            exported = self._export(domain)[1]
            found |= {trial: exported[trial] for trial in lost if trial in exported}
            if any(trial in exported and trial not in lost for trial in absent):
                # The next export may lack it.
                self._damaged.add(layout.export_path(run.path, domain))
        for trial, conversation in found.items():
            # The export hides how a conversation ended if only its grading failed.
            if ending := self._recorded_ending(trial):
                found[trial] = replace(conversation, ending=ending)
        if found:
            self._repaired.append(
                f"{count(len(found), 'conversation')} came back from tau2-results/"
            )
        self._note_lost_for_good(
            [trial for trial in absent if trial in lost and trial not in found]
        )
        return found

    def _note_lost_for_good(self, trials: list[TrialKey]) -> None:
        run, standing = self.run, []
        for trial in filter(run.is_measured, trials):
            if run.records[trial].checks_pending:  # it has no verdict, and now cannot get one
                self._damaged.add(layout.record_path(run.path, trial))
                del run.records[trial]
            else:
                standing.append(trial.name)
        if standing:
            # Without this folder, the run would still count as damaged.
            (run.path / layout.SIMULATIONS).mkdir(exist_ok=True)
            self._repaired.append(
                f"{count(len(standing), 'conversation')} could not be found "
                f"(first {standing[0]}), and their results stand"
            )

    def _has_conversation(self, trial: TrialKey) -> bool:
        try:
            return self.run.conversation(trial) is not None
        except Damaged as damage:
            self._damaged.add(damage.path)
            return False

    def _was_played(self, trial: TrialKey) -> bool:
        folder = self.run.path
        files = {layout.record_path(folder, trial), layout.simulation_path(folder, trial)}
        return bool(self._recorded_ending(trial) or files & self._damaged)

    def _recorded_ending(self, trial: TrialKey) -> str | None:
        record = self.run.records.get(trial)
        return record.termination_reason if record else None

    def _export(self, domain: str) -> tuple[Definitions, dict[TrialKey, Conversation]]:
        path = layout.export_path(self.run.path, domain)
        with contextlib.suppress(Refusal):
            return tau2_contents(read_json(path), path)
        if path.exists():
            self._damaged.add(path)
        return {}, {}

    def _set_aside(self, path: Path) -> None:
        first = self.run.path / SET_ASIDE / path.absolute().relative_to(self.run.path)
        names = (first.with_name(f"{first.name}.{number}") for number in itertools.count(1))
        first.parent.mkdir(parents=True, exist_ok=True)
        path.rename(next(name for name in names if not name.exists()))


def _manifest_from_summary(fresh: Run, damage: Damaged) -> Manifest:
    """Rebuild the manifest. The summary's settings are then checked as on any resume."""
    report = _read_summary(fresh.path, damage)
    planned, subset = report.summary.planned, report.run.subset
    stored = set(fresh.path.glob(f"{layout.RECORDS}/*/*.json"))
    is_same_plan = (
        planned == len(fresh.plan)
        and report.run.pytest_filters == fresh.manifest.pytest_filters
        and stored <= {layout.record_path(fresh.path, trial) for trial in fresh.plan}
    )
    if not is_same_plan:
        raise Refusal(
            f"{damage.problem} To rebuild it, select the same {count(planned, 'trial')} as "
            f"the run did ({'; '.join(subset) or 'no subset'})."
        )
    manifest = with_reported(fresh.manifest, report)
    manifest.agent_digest = None
    if report.agent_origin not in (None, fresh.manifest.agent_origin):
        manifest.agent_digest = report.agent_origin  # which no digest of today's equals
    for entry in manifest.plan:  # the stored tasks and records say what was played
        entry.set_digests(TaskDigests(None, None))
    return manifest


def _read_summary(folder: Path, damage: Damaged) -> Report:
    try:
        return read_summary(folder)
    except Damaged:
        raise Refusal(
            f"{damage.problem} Without it or {SUMMARY}, nothing says which model and settings the "
            f"files in {folder} came from. Put back a copy of {MANIFEST}, or start a new run "
            "with another --taubench-out."
        ) from None
