"""A stored run, whichever form it was read from."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.definition import Definitions, scenario_in_prose
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.prompts import PromptTexts
from pytest_taubench.schema.record import TrialRecord, is_correct
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.conditions import Conditions, agent_conditions, conditions


class NoConversation(Refusal):
    """A run's outcomes are known, but not the conversations behind them."""


class Archive(ABC):
    """The bulk of a run. It is asked for one conversation at a time."""

    holds_tasks = True

    @abstractmethod
    def conversation(self, trial: TrialKey) -> Conversation | None: ...

    @abstractmethod
    def definitions(self) -> Definitions: ...

    @abstractmethod
    def require_conversations(self, records: Iterable[TrialRecord]) -> None:
        """Refuse if those behind these records are gone, so that no reader quietly gets less."""

    def has_conversation(self, trial: TrialKey) -> bool:
        return self.conversation(trial) is not None

    def whole_record(self, brief: TrialRecord) -> TrialRecord:
        return brief

    def prompt_texts(self, names: Iterable[str]) -> PromptTexts:
        return {}


@dataclass(eq=False)
class Run:
    """What was planned, a record of each trial that has a result, and the conversations."""

    source: str  # as the user named it
    path: Path  # absolute: the folder or the file that holds its conversations, if one does
    manifest: Manifest
    archive: Archive
    records: dict[TrialKey, TrialRecord] = field(default_factory=dict)  # brief: see `whole_record`
    prompts: PromptTexts = field(default_factory=dict)  # those that its archive may lack
    # Of a form that says less than a manifest does, whose other settings are only placeholders.
    stated_conditions: Conditions | None = None
    stated_agent_conditions: Conditions = field(default_factory=dict)
    stated_origin_turns: dict[TrialKey, int] = field(default_factory=dict)

    @property
    def plan(self) -> list[TrialKey]:
        return [entry.key for entry in self.manifest.plan]

    @property
    def domains(self) -> list[str]:
        return list(dict.fromkeys(entry.domain for entry in self.manifest.plan))

    @property
    def model(self) -> str | None:
        return self.manifest.config.model.id if self.manifest.config.model else None

    @property
    def tags(self) -> dict[str, str]:
        return self.manifest.config.tag

    @property
    def conditions(self) -> Conditions:
        return self.stated_conditions or conditions(self.manifest)

    @property
    def agent_conditions(self) -> Conditions:
        is_outline = self.stated_conditions is not None
        return self.stated_agent_conditions if is_outline else agent_conditions(self.manifest)

    @property
    def measured(self) -> list[TrialRecord]:
        return [self.records[trial] for trial in self.plan if self.is_measured(trial)]

    @property
    def never_stored(self) -> set[TrialKey]:
        return {entry.key for entry in self.manifest.plan if entry.never_stored}

    @property
    def not_needed(self) -> set[TrialKey]:
        """The trials that an early stop left unplayed. They are in no rate."""
        return set(self.plan) - self.records.keys() if self.manifest.was_sure else set()

    @property
    def gap(self) -> str | None:
        """Why this is less than the run that was meant, if it is."""
        stored = set(self.plan) - self.never_stored
        held = sum(
            trial in self.records or self.archive.has_conversation(trial) for trial in stored
        )
        lack = f"holds only {held} of {len(self.plan)} trials" if held < len(self.plan) else None
        return self.manifest.config.shard_gap or lack or self.manifest.source_gap

    def is_measured(self, trial: TrialKey) -> bool:
        return trial in self.records and self.records[trial].is_measured

    def outcome(self, trial: TrialKey) -> bool | None:
        """Return whether its reward is 1, or None if it was not measured."""
        return self.records[trial].correct if self.is_measured(trial) else None

    def origin_turn(self, trial: TrialKey) -> int | None:
        """Return the turn where a trial's failure began, if that is stored."""
        origin = self.records[trial].origin
        return origin.turn if origin else self.stated_origin_turns.get(trial)

    def is_played(self, trial: TrialKey) -> bool:
        """Whether it has a result, or a conversation that needs only grading."""
        if self.is_measured(trial):
            return True
        saved = self.conversation(trial)
        return bool(saved and saved.is_gradable)

    def with_records(self, records: dict[TrialKey, TrialRecord]) -> Self:
        other = copy.copy(self)
        other.records = records
        return other

    def without_unchecked(self) -> Self:
        """Return the run to report on. A trial whose own checks have not run has no verdict."""
        checked = {trial: each for trial, each in self.records.items() if not each.checks_pending}
        return self.with_records(checked)

    def whole_record(self, trial: TrialKey) -> TrialRecord | None:
        """Read a record with its checks and its explanation, and with absolute paths."""
        return self.archive.whole_record(self.records[trial]) if trial in self.records else None

    def conversation(self, trial: TrialKey) -> Conversation | None:
        return self.archive.conversation(trial)

    def turns(self, trial: TrialKey) -> list[Turn]:
        conversation = self.conversation(trial)
        return conversation.turns if conversation else []

    def turns_behind(self, record: TrialRecord) -> list[Turn]:
        """Read the conversation that got this result, whose file may have been replaced since."""
        self.require_conversations()
        found = self.conversation(record.key)
        if (
            found
            and found.turns
            and (found.reward is None or is_correct(found.reward) == record.correct)
        ):
            return found.turns
        raise NoConversation(f"{self.source} holds no conversation of {record.name}.")

    def require_conversations(self) -> None:
        self.archive.require_conversations(self.records.values())

    def definitions(self) -> Definitions:
        return self.archive.definitions()

    def instructions(self, task: TaskKey) -> dict[str, str]:
        """Give the customer's instructions under plain headings. A committed baseline has none."""
        return scenario_in_prose(self.definition(task), with_ticket=self.manifest.config.solo_mode)

    def definition(self, task: TaskKey) -> Json:
        return self._held_definitions.get(task, {})

    @functools.cached_property
    def _held_definitions(self) -> Definitions:
        return self.definitions() if self.archive.holds_tasks else {}

    def prompt_texts(self, names: Iterable[str]) -> PromptTexts:
        """Read those that are there, and unchanged. No score needs them."""
        wanted = list(names)
        held = {name: self.prompts[name] for name in wanted if name in self.prompts}
        return held | self.archive.prompt_texts(name for name in wanted if name not in held)

    def used_prompts(self) -> PromptTexts:
        return self.prompt_texts({name for each in self.records.values() for name in each.prompts})


class ArchiveElsewhere(Archive):
    """Stands for the archive of another stored run, which is opened only if it is needed."""

    def __init__(self, source: str, open_archive: Callable[[], Archive]) -> None:
        self._source, self._open_archive = source, functools.cache(open_archive)

    def conversation(self, trial: TrialKey) -> Conversation | None:
        return self._open_archive().conversation(trial)

    def definitions(self) -> Definitions:
        return self._open_archive().definitions()

    def require_conversations(self, records: Iterable[TrialRecord]) -> None:
        try:
            self._open_archive().require_conversations(records)
        except NoConversation:
            raise
        except Refusal as refusal:
            raise NoConversation(
                f"no conversations can be read from {self._source}: {refusal}"
            ) from None
