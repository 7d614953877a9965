"""Putting back, on a resume, what a damaged run folder can derive. Nothing is deleted."""

import contextlib
import itertools
from pathlib import Path

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.record import TaskDigests
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.simulation import valid_simulation
from pytest_taubench.schema.task import Task, TaskKey
from pytest_taubench.store import layout
from pytest_taubench.store.errors import Damaged, reading
from pytest_taubench.store.layout import MANIFEST, SET_ASIDE, SUMMARY, TASKS
from pytest_taubench.store.reader import RunReader, read_manifest
from pytest_taubench.store.writer import RunWriter


class Repair:
    """It writes only in `apply`, so a resume that is refused for its settings changes nothing."""

    def __init__(self, fresh: RunReader) -> None:
        """`fresh` is the run as it would be planned now."""
        self._damaged: set[Path] = set()
        self._repaired: list[str] = []
        try:
            manifest = read_manifest(fresh.folder)
        except Damaged as damage:
            manifest = _manifest_from_summary(fresh, damage)
            self._damaged.add(damage.path)
            self._repaired.append(f"{MANIFEST} was rebuilt from {SUMMARY}")
        self.run = run = RunWriter(fresh.folder, manifest)
        for task in run.plan:
            try:
                run.load_record(task)
            except Damaged as damage:
                self._damaged.add(damage.path)
        try:
            run.complete_digests(run.definitions())
        except Damaged as damage:
            self._damaged.add(damage.path)
            self._repaired.append(f"{TASKS} was written again")
            with contextlib.suppress(Damaged):
                run.complete_digests(self._exported_definitions())

    def apply(self, definitions: Definitions) -> None:
        """`definitions` are today's, which the caller has found to be the run's."""
        run = self.run
        found = self._lost_conversations()
        if not (self._damaged or found or self._repaired):
            return
        if moved := [path for path in sorted(self._damaged) if path.exists()]:
            self._repaired.append(f"{count(len(moved), 'file')} moved to {SET_ASIDE}/")
        for path in moved:
            self._set_aside(path)
        for task, simulation in found.items():
            run.save_simulation(task, simulation)
        run.manifest.notices.append(f"on resuming, {'; '.join(self._repaired)}.")
        run.create(definitions)

    def _lost_conversations(self) -> dict[Task, Json]:
        """Those that the export still holds."""
        run = self.run
        absent = [task for task in run.plan if not self._has_conversation(task)]
        # Without a sign that it was played, a task is one that the resume has yet to play.
        all_lost = not (run.folder / layout.SIMULATIONS).exists()
        lost = {task for task in absent if all_lost or self._was_played(task)}
        found: dict[Task, Json] = {}
        for domain in dict.fromkeys(task.domain for task in absent):
            exported = self._exported_conversations(domain)
            found |= {task: exported[task] for task in lost if task in exported}
            if any(task in exported and task not in lost for task in absent):
                # The next export may lack it.
                self._damaged.add(layout.export_path(run.folder, domain))
        for task, simulation in found.items():
            # The export hides how a conversation ended if only its grading failed.
            if ending := self._recorded_ending(task):
                simulation["termination_reason"] = ending
        if found:
            self._repaired.append(
                f"{count(len(found), 'conversation')} came back from tau2-results/"
            )
        self._note_lost_for_good([task for task in absent if task in lost and task not in found])
        return found

    def _note_lost_for_good(self, tasks: list[Task]) -> None:
        run, standing = self.run, []
        for task in filter(run.is_measured, tasks):
            if run.records[task].checks_pending:  # it has no verdict, and now cannot get one
                self._damaged.add(layout.record_path(run.folder, task))
                del run.records[task]
            else:
                standing.append(task.name)
        if standing:
            # Without this folder, the run would still count as damaged.
            (run.folder / layout.SIMULATIONS).mkdir(exist_ok=True)
            self._repaired.append(
                f"{count(len(standing), 'conversation')} could not be found "
                f"(first {standing[0]}), and their results stand"
            )

    def _has_conversation(self, task: Task) -> bool:
        try:
            return self.run.simulation(task) is not None
        except Damaged as damage:
            self._damaged.add(damage.path)
            return False

    def _was_played(self, task: Task) -> bool:
        folder = self.run.folder
        files = {layout.record_path(folder, task), layout.simulation_path(folder, task)}
        return bool(self._recorded_ending(task) or files & self._damaged)

    def _recorded_ending(self, task: Task) -> str | None:
        record = self.run.records.get(task)
        return record.termination_reason if record else None

    def _exported_conversations(self, domain: str) -> dict[Task, Json]:
        path = layout.export_path(self.run.folder, domain)
        try:
            with reading(path, "tau2's results"):
                simulations = map(valid_simulation, read_json(path)["simulations"])
                return {Task(domain, s["task_id"], s.get("trial") or 0): s for s in simulations}
        except Damaged:
            if path.exists():
                self._damaged.add(path)
            return {}

    def _exported_definitions(self) -> Definitions:
        found: Definitions = {}
        for domain in self.run.domains:
            path = layout.export_path(self.run.folder, domain)
            with contextlib.suppress(Damaged), reading(path, "tau2's results"):
                found |= {TaskKey(domain, task["id"]): task for task in read_json(path)["tasks"]}
        return found

    def _set_aside(self, path: Path) -> None:
        first = self.run.folder / SET_ASIDE / path.absolute().relative_to(self.run.folder)
        names = (first.with_name(f"{first.name}.{number}") for number in itertools.count(1))
        first.parent.mkdir(parents=True, exist_ok=True)
        path.rename(next(name for name in names if not name.exists()))


def _manifest_from_summary(fresh: RunReader, damage: Damaged) -> Manifest:
    """The summary holds the settings, which are then checked as on any resume."""
    report = _read_summary(fresh.folder, damage)
    planned, subset = report.summary.planned, report.run.subset
    stored = set(fresh.folder.glob(f"{layout.RECORDS}/*/*.json"))
    is_same_plan = (
        planned == len(fresh.plan)
        and subset == fresh.manifest.subset
        and stored <= {layout.record_path(fresh.folder, task) for task in fresh.plan}
    )
    if not is_same_plan:
        raise Refusal(
            f"{damage.problem} To rebuild it, select the same {count(planned, 'trial')} as "
            f"the run did ({'; '.join(subset) or 'no subset'})."
        )
    manifest = fresh.manifest.model_copy(deep=True)
    manifest.engine, manifest.dataset = report.engine, report.dataset
    manifest.config, manifest.agent, manifest.agent_digest = report.config, report.agent, None
    manifest.system_prompt_digest = report.system_prompt_digest
    manifest.created, manifest.source_gap = report.run.created, report.run.source_gap
    manifest.failed_tests, manifest.other_usage = report.run.failed_tests, report.run.other_usage
    manifest.grown_from, manifest.crashed = report.run.grown_from, report.run.crashed_earlier
    manifest.agent_origin, manifest.agent_changes = report.agent_origin, report.run.agent_changes
    if report.agent_origin not in (None, fresh.manifest.agent_origin):
        manifest.agent_digest = report.agent_origin  # which no digest of today's equals
    for entry in manifest.plan:  # the stored tasks and records say what was played
        entry.set_digests(TaskDigests(None, None))
    return manifest


def _read_summary(folder: Path, damage: Damaged) -> Report:
    try:
        with reading(folder / SUMMARY, "a summary"):
            return Report.model_validate(read_json(folder / SUMMARY))
    except Damaged:
        raise Refusal(
            f"{damage.problem} Without it or {SUMMARY}, nothing says which model and settings the "
            f"files in {folder} came from. Put back a copy of {MANIFEST}, or start a new run "
            "with another --taubench-out."
        ) from None
