"""What can be wrong with a task, or with its domain."""

from dataclasses import dataclass
from typing import Literal, get_args

from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.task import TaskKey

_Error = Literal[
    "cannot-start",
    "no-criteria",
    "nothing-counts",
    "gold-write-fails",
    "unseen-write",
    "unrepeatable",
    "unsayable",
]
_Warning = Literal[
    "uncounted-criteria",
    "idle-passes",
    "oracle-fails",
    "duplicate",
    "unsupplied-argument",
    "unknowable-fact",
    "unused-ignore",
    "draft",
]
_Note = Literal["set-aside"]
Rule = _Error | _Warning | _Note
Level = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    about: TaskKey | Domain
    rule: Rule
    text: str

    @property
    def level(self) -> Level:
        if self.rule in get_args(_Error):
            return "error"
        return "warning" if self.rule in get_args(_Warning) else "note"

    @property
    def is_error(self) -> bool:
        return self.level == "error"
