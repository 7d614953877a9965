"""A baseline's outcomes. A run keeps a copy, so that it can be gated where the original is not."""

from typing import Annotated

from pydantic import Field

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import UNLESS_FALSE, StoredModel
from pytest_taubench.schema.prompts import PromptName, PromptTexts
from pytest_taubench.schema.record import Patches, TrialEntry, Turns
from pytest_taubench.schema.usage import Usage


class BaselineTrial(TrialEntry):
    correct: bool | None  # None if it was not measured
    not_needed: Annotated[bool, UNLESS_FALSE] = False  # by an early stop
    prompts: list[PromptName] = []
    # Each is empty if its source does not say.
    usage: Usage = {}
    turns: Turns = {}
    seconds: float = 0.0


class Baseline(StoredModel):
    source: str
    model: str | None
    conditions: Json  # each under the words that name it in a message
    trials: list[BaselineTrial]
    agent: str | None = None  # tau2's name for it
    picked_by: str | None = None  # the flag that chose its tasks by their earlier results
    patches: Patches | None = None  # to tau2, as its conversations met them
    created: str | None = None
    tags: dict[str, str] = {}
    is_lone_shard: bool = False
    conversations: str | None = None  # their absolute path; a JSON report's folder may be gone
    prompt_texts: PromptTexts = Field(default={}, exclude=True)  # stored with the run's own

    @property
    def stopped_early(self) -> bool:
        return any(trial.not_needed for trial in self.trials)

    @property
    def prompt_names(self) -> set[str]:
        return {name for trial in self.trials for name in trial.prompts}
