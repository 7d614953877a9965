"""Putting back, on a resume, what a damaged run folder can derive. Nothing is deleted."""

import itertools
from pathlib import Path

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count
from pytest_taubench.data.digests import DIGEST_KEYS
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.task import Task
from pytest_taubench.store.folder import (
    MANIFEST,
    SUMMARY,
    TASKS,
    Damaged,
    Run,
    export_path,
    read_manifest,
    reading,
    valid_simulation,
)

SET_ASIDE = "set-aside"


class Mending:
    """It reads first and writes only in `mend`, so a resume that is refused changes nothing."""

    def __init__(self, fresh: Run) -> None:
        """`fresh` is the run as it would be planned now."""
        self._damaged: set[Path] = set()
        self._mended: list[str] = []
        try:
            manifest = read_manifest(fresh.folder)
        except Damaged as damage:
            manifest = _manifest_from_summary(fresh, damage)
            self._damaged.add(damage.path)
            self._mended.append(f"{MANIFEST} was rebuilt from {SUMMARY}")
        self.run = run = Run(fresh.folder.absolute(), manifest)
        for task in run.plan:
            try:
                run.load_record(task)
            except Damaged as damage:
                self._damaged.add(damage.path)
        try:
            definitions, self._has_definitions = run.definitions(), True
        except Damaged:
            definitions, self._has_definitions = self._exported_definitions(), False
        run.complete_digests(definitions)

    def mend(self, definitions: Definitions) -> None:
        """`definitions` are today's, which the caller has found to be the run's."""
        run = self.run
        if not self._has_definitions:
            self._damaged.add(run.folder / TASKS)
            self._mended.append(f"{TASKS} was written again")
        found = self._lost_conversations()
        if not (self._damaged or found or self._mended):
            return
        if moved := [path for path in sorted(self._damaged) if path.exists()]:
            self._mended.append(f"{count(len(moved), 'file')} moved to {SET_ASIDE}/")
        for path in moved:
            self._set_aside(path)
        for task, simulation in found.items():
            run.save_simulation(task, simulation)
        run.manifest["notices"].append(f"on resuming, {'; '.join(self._mended)}.")
        run.create({(t.domain, t.task_id): definitions[t.domain, t.task_id] for t in run.plan})

    def _lost_conversations(self) -> dict[Task, Json]:
        """Those that the export still holds."""
        run = self.run
        absent = [task for task in run.plan if not self._has_conversation(task)]
        # Without a sign that it was played, a task is one that the resume has yet to play.
        all_lost = not (run.folder / "simulations").exists()
        lost = {task for task in absent if all_lost or self._was_played(task)}
        found: dict[Task, Json] = {}
        for domain in dict.fromkeys(task.domain for task in absent):
            exported = self._exported_conversations(domain)
            found |= {task: exported[task] for task in lost if task in exported}
            if any(task in exported and task not in lost for task in absent):
                self._damaged.add(export_path(run.folder, domain))  # the next one may lack it
        for task, simulation in found.items():
            # The export hides how a conversation ended if only its grading failed.
            if ending := run.records.get(task, {}).get("termination_reason"):
                simulation["termination_reason"] = ending
        if found:
            self._mended.append(f"{count(len(found), 'conversation')} came back from tau2-results/")
        self._note_lost_for_good([task for task in absent if task in lost and task not in found])
        return found

    def _note_lost_for_good(self, tasks: list[Task]) -> None:
        run, standing = self.run, []
        for task in filter(run.is_measured, tasks):
            if run.records[task]["checks_pending"]:  # it has no verdict, and now cannot get one
                self._damaged.add(run.path("records", task))
                del run.records[task]
            else:
                standing.append(task.name)
        if standing:
            (run.folder / "simulations").mkdir(exist_ok=True)  # or it would still count as damaged
            self._mended.append(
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
        files = {self.run.path(kind, task) for kind in ("records", "simulations")}
        ending = self.run.records.get(task, {}).get("termination_reason")
        return bool(ending or files & self._damaged)

    def _exported_conversations(self, domain: str) -> dict[Task, Json]:
        path = export_path(self.run.folder, domain)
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
        for domain in dict.fromkeys(task.domain for task in self.run.plan):
            try:
                with reading(path := export_path(self.run.folder, domain), "tau2's results"):
                    found |= {(domain, task["id"]): task for task in read_json(path)["tasks"]}
            except Damaged:
                continue
        return found

    def _set_aside(self, path: Path) -> None:
        first = self.run.folder / SET_ASIDE / path.absolute().relative_to(self.run.folder)
        names = (first.with_name(f"{first.name}.{number}") for number in itertools.count(1))
        first.parent.mkdir(parents=True, exist_ok=True)
        path.rename(next(name for name in names if not name.exists()))


def _manifest_from_summary(fresh: Run, damage: Damaged) -> Json:
    """The summary holds the settings, which are then checked as on any resume."""
    try:
        with reading(fresh.folder / SUMMARY, "a summary"):
            report = read_json(fresh.folder / SUMMARY)
            planned = report["summary"]["planned"]
            kept = {key: report[key] for key in ("engine", "dataset", "config", "agent")}
            for key in ("created", "subset", "source_gap", "failed_tests", "other_usage"):
                kept[key] = report["run"][key]
    except Damaged:
        raise Refusal(
            f"{damage.problem} Without it or {SUMMARY}, nothing says which model and settings the "
            f"files in {fresh.folder} came from. Put back a copy of {MANIFEST}, or start a new run "
            "with another --taubench-out."
        ) from None
    stored = set(fresh.folder.glob("records/*/*.json"))
    is_same_plan = (
        planned == len(fresh.plan)
        and kept["subset"] == fresh.manifest["subset"]
        and stored <= {fresh.path("records", task) for task in fresh.plan}
    )
    if not is_same_plan:
        raise Refusal(
            f"{damage.problem} To rebuild it, select the same {count(planned, 'simulation')} as "
            f"the run did ({'; '.join(kept['subset']) or 'no subset'})."
        )
    # The stored tasks and records say what was played, not today's data.
    plan = [entry | dict.fromkeys(DIGEST_KEYS) for entry in fresh.manifest["plan"]]
    return fresh.manifest | kept | {"plan": plan, "agent_digest": None}
