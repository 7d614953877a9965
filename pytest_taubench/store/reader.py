"""Reading a run folder."""

import contextlib
import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.baseline import Baseline
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.prompts import PromptTexts, is_named
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.simulation import is_gradable, valid_simulation
from pytest_taubench.schema.task import Task, TaskKey
from pytest_taubench.schema.turn import Turn, turns_in
from pytest_taubench.store import layout, migrations
from pytest_taubench.store.errors import Damaged, reading, writing
from pytest_taubench.store.spare_copies import recover


class RunReader:
    """A run's manifest and brief records. The rest is read from its folder on demand."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder.absolute(), manifest
        self.records: dict[Task, TrialRecord] = {}  # with no reward_info: see `whole_record`
        self._unsaved: dict[Task, TrialRecord] = {}  # whole ones that the disk has refused

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not folder.exists():
            raise Refusal(f"{folder} is not a run folder: there is no such path.")
        if not layout.is_run_folder(folder):
            raise Refusal(
                f"{folder} is not a run folder: it has no {layout.MANIFEST}. "
                "Our JSON report names its folder in taubench.run.folder. "
                "To make one from tau2's results, run pytest --taubench-replay=PATH."
            )
        with writing(folder):
            recover(folder)
        run = cls(folder, read_manifest(folder))
        for task in run.plan:
            run.load_record(task)
        if migrations.lacks_setup_digests(run.manifest):
            with contextlib.suppress(Damaged):  # the scores do not need them
                run.complete_digests(run.definitions())
        return run

    @property
    def plan(self) -> list[Task]:
        return [entry.task for entry in self.manifest.plan]

    @property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(entry.domain for entry in self.manifest.plan))

    @property
    def never_stored(self) -> set[Task]:
        return {entry.task for entry in self.manifest.plan if entry.never_stored}

    def is_measured(self, task: Task) -> bool:
        return task in self.records and self.records[task].is_measured

    def with_records(self, records: dict[Task, TrialRecord]) -> Self:
        other = copy.copy(self)
        other.records = records
        return other

    def without_unchecked(self) -> Self:
        """The run to report on. A task whose own checks have not run has no verdict yet."""
        checked = {task: each for task, each in self.records.items() if not each.checks_pending}
        return self.with_records(checked)

    def load_record(self, task: Task) -> None:
        if layout.record_path(self.folder, task).exists():
            self.records[task] = self._read_record(task).brief()

    def complete_digests(self, definitions: Definitions) -> None:
        with reading(self.folder / layout.TASKS, "a run's tasks"):
            migrations.add_setup_digests(self.manifest, definitions)

    def whole_record(self, task: Task) -> TrialRecord | None:
        """Read again from its file, and with absolute paths."""
        if task not in self.records:
            return None
        unsaved = self._unsaved.get(task)
        record = unsaved.model_copy() if unsaved else self._read_record(task)
        path = layout.simulation_path(self.folder, task)
        record.simulation = str(path) if path.exists() else None
        if record.agent_output:
            record.agent_output = str(layout.agent_output_path(self.folder, task))
        return record

    def has_simulation(self, task: Task) -> bool:
        return layout.simulation_path(self.folder, task).exists()

    def simulation(self, task: Task) -> Json | None:
        if not self.has_simulation(task):
            return None
        path = layout.simulation_path(self.folder, task)
        with reading(path, "a simulation"):
            simulation = valid_simulation(read_json(path))
            if str(simulation["task_id"]) != task.task_id:
                raise ValueError("it belongs to another task")
            if is_gradable(simulation) and "messages" not in simulation:
                raise KeyError("messages")
            return simulation

    def turns(self, task: Task) -> list[Turn]:
        """Empty if no conversation is stored."""
        messages = (self.simulation(task) or {}).get("messages") or []
        with reading(layout.simulation_path(self.folder, task), "a simulation"):
            return turns_in(messages)

    def has_gradable(self, task: Task) -> bool:
        """Whether its conversation is stored, and need not be played again."""
        saved = self.simulation(task)
        return bool(saved and is_gradable(saved))

    def agent_output(self, task: Task) -> str | None:
        return _text_in(layout.agent_output_path(self.folder, task))

    def prompt_texts(self, names: Iterable[str]) -> PromptTexts:
        """Those that are there, and unchanged. No score needs them."""
        return _prompt_texts_in(self.folder, names)

    def require_conversations(self) -> None:
        """Without the folder of them, a replay or a merge would quietly hold less."""
        folder = self.folder / layout.SIMULATIONS
        if not folder.exists() and any(r.termination_reason for r in self.records.values()):
            raise Damaged(folder, f"{folder} is missing.")

    def definitions(self) -> Definitions:
        path = self.folder / layout.TASKS
        with reading(path, "a run's tasks"):
            found = {TaskKey(e["domain"], e["task"]["id"]): e["task"] for e in read_json(path)}
            return {task.key: found[task.key] for task in self.plan}

    def baseline(self) -> Baseline:
        return baseline_copy_in(self.folder)

    def _read_record(self, task: Task) -> TrialRecord:
        path = layout.record_path(self.folder, task)
        with reading(path, "a record"):
            record = TrialRecord.model_validate(read_json(path))
            if record.task != task:
                raise ValueError("it belongs to another task")
            return record


def baseline_copy_in(folder: Path) -> Baseline:
    path = folder / layout.BASELINE_COPY
    with reading(path, "a baseline"):
        baseline = Baseline.model_validate(read_json(path))
    baseline.prompt_texts = _prompt_texts_in(folder, baseline.prompt_names)
    return baseline


def _prompt_texts_in(folder: Path, names: Iterable[str]) -> PromptTexts:
    texts = {name: _text_in(folder / layout.PROMPTS / name) for name in names}
    return {name: text for name, text in texts.items() if text and is_named(name, text)}


def _text_in(path: Path) -> str | None:
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return None


def read_manifest(folder: Path) -> Manifest:
    path = folder / layout.MANIFEST
    try:
        with reading(path, "a run's manifest"):
            return migrations.parse_manifest(read_json(path))
    except migrations.NewerFormat as newer:
        raise newer.refusal(folder) from None
