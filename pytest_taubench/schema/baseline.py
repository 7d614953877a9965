"""A baseline's outcomes. A run keeps a copy, so that it can be gated where the original is not."""

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import StoredModel
from pytest_taubench.schema.record import Patches, TrialEntry


class BaselineTrial(TrialEntry):
    correct: bool | None  # None if it was not measured


class Baseline(StoredModel):
    source: str
    model: str | None
    conditions: Json  # each under the words that name it in a message
    trials: list[BaselineTrial]
    agent: str | None = None  # tau2's name for it
    picked_by: str | None = None  # the flag that chose its tasks by their earlier results
    patches: Patches | None = None  # to tau2, as its conversations met them
