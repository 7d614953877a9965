"""Writing a run folder. One process does so at a time, and each file appears whole."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import filelock

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json, write_text
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.prompts import PromptTexts
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store import layout
from pytest_taubench.store.errors import cannot_write
from pytest_taubench.store.formats.folder import RunFolder
from pytest_taubench.store.run import Run
from pytest_taubench.store.spare_copies import recover, update_copy


class RunWriter(Run):
    """A run that can be added to. Hold `lock_folder` while using one."""

    archive: RunFolder

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        super().__init__(str(folder), folder.absolute(), manifest, RunFolder(folder, manifest))

    def create(self, definitions: Definitions) -> None:
        """Begin the folder, manifest first: without that, its files are not known to be ours."""
        self.save_manifest()
        planned = dict.fromkeys(trial.task for trial in self.plan)
        entries = [{"domain": key.domain, "task": definitions[key]} for key in planned]
        write_json(self.path / layout.TASKS, entries)

    def save_manifest(self) -> None:
        write_json(self.path / layout.MANIFEST, self.manifest.model_dump())

    def save_prompts(self, texts: PromptTexts) -> None:
        for name in texts.keys() - self.prompt_texts(texts).keys():
            write_text(self.path / layout.PROMPTS / name, texts[name])

    def save_agent_output(self, trial: TrialKey, output: str) -> None:
        write_text(path := layout.agent_output_path(self.path, trial), output)
        update_copy(self.path, path)

    def save_conversation(self, trial: TrialKey, conversation: Conversation) -> None:
        write_json(path := layout.simulation_path(self.path, trial), conversation.as_simulation())
        update_copy(self.path, path)

    def save_record(self, record: TrialRecord) -> None:
        """Save a record. If the disk refuses it, it is still held for this process's reports."""
        trial = record.key
        scrubbed = TrialRecord.model_validate(scrub_json(record.model_dump()))
        scrubbed.simulation = None
        if self.archive.has_conversation(trial):
            scrubbed.simulation = layout.simulation_path(Path(), trial).as_posix()
        scrubbed.agent_output = None
        if self.manifest.agent == "own" and layout.agent_output_path(self.path, trial).exists():
            scrubbed.agent_output = layout.agent_output_path(Path(), trial).as_posix()
        self.archive.unsaved[trial] = scrubbed
        self.records[trial] = scrubbed.brief()
        write_json(path := layout.record_path(self.path, trial), scrubbed.model_dump())
        update_copy(self.path, path)
        del self.archive.unsaved[trial]

    def await_checks(self) -> None:
        """Mark the results as unchecked, in a run that had no checks when they were stored."""
        for trial in filter(self.is_measured, self.plan):
            if self.archive.has_conversation(trial) and (record := self.whole_record(trial)):
                record.checks_pending = True
                self.save_record(record)

    def forget_skips(self, trials: Iterable[TrialKey]) -> None:
        """Delete the records of skipped trials, for which nothing was paid."""
        for trial in trials:
            if trial in self.records and self.records[trial].status == "skipped":
                layout.record_path(self.path, trial).unlink()
                del self.records[trial]


def lock_folder(folder: Path) -> contextlib.ExitStack:
    """Be the folder's only writer until the result is closed, or the process dies."""
    held = contextlib.ExitStack()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held.enter_context(filelock.FileLock(folder / layout.LOCK, timeout=0, thread_local=False))
        recover(folder)
        _remove_partial_files(folder)
    except filelock.Timeout:
        raise Refusal(f"another run is writing to {folder}. Wait, or use another folder.") from None
    except OSError as error:
        raise cannot_write(folder, error) from None
    return held


def _remove_partial_files(folder: Path) -> None:
    """Remove the half-written files that a killed run has left."""
    by_domain = (f"{layout.RECORDS}/*", f"{layout.SIMULATIONS}/*")
    for place in (".", layout.EXPORTS, layout.PROMPTS, *by_domain):
        for partial in folder.glob(f"{place}/.*.{'[0-9a-f]' * 8}.partial"):
            partial.unlink()
