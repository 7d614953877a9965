"""Reading a run folder."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from pytest_taubench._util.documents import read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import FORMAT_VERSION, Manifest
from pytest_taubench.schema.prompts import PromptTexts, is_named
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store import layout
from pytest_taubench.store.errors import Damaged, newer_format, reading, writing
from pytest_taubench.store.formats import migrations
from pytest_taubench.store.run import Archive, Run
from pytest_taubench.store.spare_copies import recover


def read_folder(folder: Path) -> Run:
    if not folder.exists():
        raise Refusal(f"{folder} is not a run folder: there is no such path.")
    if layout.is_baseline_folder(folder):
        raise Refusal(
            f"{folder} is a baseline, which holds only what a comparison and reuse need. Give the "
            "run folder that it was written from."
        )
    if not layout.is_run_folder(folder):
        raise Refusal(
            f"{folder} is not a run folder: it has no {layout.MANIFEST}. "
            "Our JSON report names its folder in taubench.run.folder. "
            "To make one from tau2's results, run pytest --taubench-replay=PATH."
        )
    with writing(folder):
        recover(folder)
    files = RunFolder(folder, read_manifest(folder))
    run = Run(str(folder), files.path, files.manifest, files)
    run.records = {trial: each.brief() for trial in run.plan if (each := files.record(trial))}
    with contextlib.suppress(Damaged):  # the scores do not need them
        migrations.add_setup_digests(run.manifest, files.definitions)
    return run


def read_manifest(folder: Path) -> Manifest:
    path = folder / layout.MANIFEST
    with reading(path, "a run's manifest"):
        document = read_json(path)
        if (version := document["format_version"]) == FORMAT_VERSION:
            return migrations.parse_manifest(document)
    raise newer_format(folder, version, FORMAT_VERSION)


def read_summary(folder: Path) -> Report:
    with reading(folder / layout.SUMMARY, "a summary"):
        return migrations.upgraded_report(Report.model_validate(read_json(folder / layout.SUMMARY)))


def stored_config(folder: Path) -> RunConfig | None:
    """Read a run's settings, also where a resume must first rebuild its manifest."""
    for read in (read_manifest, read_summary):
        with contextlib.suppress(Refusal):
            return read(folder).config
    return None


def prompt_texts_in(folder: Path, names: Iterable[str]) -> PromptTexts:
    texts = {name: text_in(folder / layout.PROMPTS / name) for name in names}
    return {name: text for name, text in texts.items() if text and is_named(name, text)}


def text_in(path: Path) -> str | None:
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return None


class RunFolder(Archive):
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path.absolute(), manifest
        self.unsaved: dict[TrialKey, TrialRecord] = {}  # whole records that the disk has refused

    def record(self, trial: TrialKey) -> TrialRecord | None:
        return self._read_record(trial) if layout.record_path(self.path, trial).exists() else None

    def whole_record(self, brief: TrialRecord) -> TrialRecord:
        trial = brief.key
        unsaved = self.unsaved.get(trial)
        record = unsaved.model_copy() if unsaved else self._read_record(trial)
        path = layout.simulation_path(self.path, trial)
        record.simulation = str(path) if path.exists() else None
        if record.agent_output:
            record.agent_output = str(layout.agent_output_path(self.path, trial))
        return record

    def has_conversation(self, trial: TrialKey) -> bool:
        return layout.simulation_path(self.path, trial).exists()

    def conversation(self, trial: TrialKey) -> Conversation | None:
        if not self.has_conversation(trial):
            return None
        path = layout.simulation_path(self.path, trial)
        with reading(path, "a conversation"):
            simulation = read_json(path)
            conversation = migrations.parse_conversation(simulation)
            if str(simulation["task_id"]) != trial.task_id:
                raise ValueError("it belongs to another task")
            if conversation.is_gradable and not conversation.has_messages:
                raise KeyError("messages")
            return conversation

    def require_conversations(self, records: Iterable[TrialRecord]) -> None:
        folder = self.path / layout.SIMULATIONS
        if not folder.exists() and any(record.termination_reason for record in records):
            raise Damaged(folder, f"{folder} is missing.")

    def definitions(self) -> Definitions:
        path = self.path / layout.TASKS
        with reading(path, "a run's tasks"):
            found = {TaskKey(e["domain"], e["task"]["id"]): e["task"] for e in read_json(path)}
            return {entry.key.task: found[entry.key.task] for entry in self.manifest.plan}

    def prompt_texts(self, names: Iterable[str]) -> PromptTexts:
        return prompt_texts_in(self.path, names)

    def _read_record(self, trial: TrialKey) -> TrialRecord:
        path = layout.record_path(self.path, trial)
        with reading(path, "a record"):
            record = migrations.parse_record(read_json(path))
            if record.key != trial:
                raise ValueError("it belongs to another task")
            return record
