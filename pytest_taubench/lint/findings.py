"""What can be wrong with a task."""

from dataclasses import dataclass
from typing import Literal, get_args

from pytest_taubench.schema.task import TaskKey

_Error = Literal[
    "cannot-start", "no-criteria", "nothing-counts", "gold-write-fails", "unseen-write"
]
_Warning = Literal[
    "uncounted-criteria", "idle-passes", "oracle-fails", "duplicate", "unsupplied-argument"
]
Rule = _Error | _Warning


@dataclass(frozen=True)
class Finding:
    task: TaskKey
    rule: Rule
    text: str

    @property
    def is_error(self) -> bool:
        return self.rule in get_args(_Error)
