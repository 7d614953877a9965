"""What can be wrong with a task."""

from dataclasses import dataclass
from typing import Literal

from pytest_taubench.schema.task import TaskKey

Rule = Literal[
    "cannot-start",
    "no-criteria",
    "nothing-counts",
    "gold-write-fails",
    "unseen-write",
    "uncounted-criteria",
    "idle-passes",
    "oracle-fails",
    "duplicate",
    "unsupplied-argument",
]
_ERRORS: tuple[Rule, ...] = (
    "cannot-start",
    "no-criteria",
    "nothing-counts",
    "gold-write-fails",
    "unseen-write",
)


@dataclass(frozen=True)
class Finding:
    task: TaskKey
    rule: Rule
    text: str

    @property
    def is_error(self) -> bool:
        return self.rule in _ERRORS
