"""Why a trial's reward is not 1."""

from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import MAY_BE_ABSENT, UNLESS_NONE, Count, Extensible, StoredModel

CheckKind = Literal["DB", "ENV_ASSERTION", "ACTION", "COMMUNICATE", "NL_ASSERTION"]
Party = Literal["agent", "customer"]
MistakeKind = Literal[
    "write_never_made",
    "wrong_arguments",
    "write_refused",
    "reordered",
    "unexpected_write",
    "write_too_late",
    "required_action",
]
CauseKind = Literal[
    MistakeKind,
    "database_differs",
    "assertion_failed",
    "not_communicated",
    "judged_unmet",
    "ended_early",
    "cut_off",
    "faulty_reply",
    "unknown",
    # of a trial with no explanation
    "own_check_failed",
    "error",
]

CallIndex = Annotated[
    int | None, MAY_BE_ABSENT, Field(description="Its place among all tool calls.")
]


class Check(StoredModel):
    """One of tau2's checks. It counts if its kind is in the task's reward basis."""

    kind: CheckKind
    met: bool
    counts: bool
    subject: str
    reason: str | None

    @property
    def costs_the_reward(self) -> bool:
        return self.counts and not self.met


class Write(StoredModel):
    """The call that last wrote a field. A gold action has no turn."""

    name: str
    turn: int | None
    call: CallIndex = None
    action: Annotated[int | None, UNLESS_NONE] = None  # its place among the gold actions


class Difference(StoredModel):
    """A field in which the end state differs from the gold one."""

    path: str
    expected: Any
    actual: Any
    expected_by: Write | None
    actual_by: Write | None


class ExpectedAction(StoredModel):
    """A gold action, beside the call that comes nearest to it."""

    name: str
    requestor: str
    writes: bool
    expected: Json
    actual: Json | None = None
    turn: int | None = None
    call: CallIndex = None
    error: str | None = None
    differing: list[str] = []

    @property
    def is_matched(self) -> bool:
        return self.actual is not None and not self.differing and not self.error

    @property
    def party(self) -> Party:
        return party_of(self.requestor)


class Explanation(StoredModel):
    """Why the reward is not 1."""

    cause: str
    cause_kind: Annotated[Extensible[CauseKind], MAY_BE_ABSENT] = "unknown"
    reward_basis: list[str] = []
    checks: list[Check] = []
    differences: list[Difference] = []
    difference_count: Count = 0
    actions: list[ExpectedAction] = []
    turns: Annotated[
        list[int] | None, UNLESS_NONE, Field(description="The turns that decided the reward.")
    ] = None
    cause_turn: Annotated[
        int | None, UNLESS_NONE, Field(description="Of those, the one that the cause names.")
    ] = None
    flags: list[str] = []


def party_of(requestor: str) -> Party:
    return "customer" if requestor == "user" else "agent"
