"""A task and its trials, and the names that they go by."""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from pytest_taubench._util.documents import digest


class TaskKey(NamedTuple):
    """Names a task, whatever the trial. Its id alone recurs across domains."""

    domain: str
    task_id: str

    @property
    def name(self) -> str:
        return TrialKey(self.domain, self.task_id).task_name


class TrialIdentity(TypedDict):
    domain: str
    task_id: str
    sample_id: str
    trial: int


@dataclass(frozen=True, order=True)
class TrialKey:
    """Names one trial of one task: the unit that is played, graded and recorded."""

    domain: str
    task_id: str
    trial: int = 0

    def __repr__(self) -> str:
        """Show it under the name by which users import it."""
        return f"Task(domain={self.domain!r}, task_id={self.task_id!r}, trial={self.trial})"

    @property
    def task(self) -> TaskKey:
        return TaskKey(self.domain, self.task_id)

    @functools.cached_property
    def sample_id(self) -> str:
        hashed = digest({"domain": self.domain, "task_id": self.task_id})
        return f"taubench_{self.domain}_{hashed[:8]}"

    @property
    def short_id(self) -> str:
        typeable = re.fullmatch(r"(?!.*-trial\d+$)[a-z0-9_][a-z0-9_-]{0,31}", self.task_id)
        return self.task_id if typeable else self.sample_id[-8:]

    @property
    def task_name(self) -> str:
        return f"{self.domain}-{self.short_id}"

    @property
    def name(self) -> str:
        """The test's id. The first trial has no suffix, so ids do not depend on the trials."""
        return f"{self.task_name}-trial{self.trial}" if self.trial else self.task_name

    @property
    def aliases(self) -> tuple[str, ...]:
        return self.task_id, self.sample_id, self.short_id, self.task_name

    def identity(self) -> TrialIdentity:
        return {
            "domain": self.domain,
            "task_id": self.task_id,
            "sample_id": self.sample_id,
            "trial": self.trial,
        }
