"""Why a trial's reward is not 1."""

from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import (
    MAY_BE_ABSENT,
    UNLESS_FALSE,
    UNLESS_NONE,
    Count,
    Extensible,
    StoredModel,
)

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
    "call_as_text",
    "call_withheld",
    "faulty_task",
    "unknown",
    # of a trial with no explanation
    "own_check_failed",
    "error",
]
OriginParty = Literal["agent", "simulator", "task", "server", "unknown"]
OriginKind = Literal[
    # of a call that was made
    "wrong_value",
    "unexpected_call",
    "wrong_order",
    # of one that was not
    "refused",
    "dropped",
    "never_raised",
    "call_as_text",
    "call_withheld",
    # of what was said
    "wrong_answer",
    "no_answer",
    "judged_unmet",
    "truncated",
    # of the ending
    "ended_early",
    "never_ended",
    "loop",
    "failed_calls",
    "faulty_reply",
    "faulty_task",
    "unknown",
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
    refusal: Annotated[
        str | None, UNLESS_NONE, Field(description="The tool's, of the gold action itself.")
    ] = None
    is_repeat: Annotated[
        bool, UNLESS_FALSE, Field(description="It was made, but less often than it should be.")
    ] = False

    @property
    def is_matched(self) -> bool:
        return self.actual is not None and not self.differing and not self.error

    @property
    def party(self) -> Party:
        return party_of(self.requestor)


class Origin(StoredModel):
    """Where a failure began, and whose doing it was."""

    turn: Count
    party: Extensible[OriginParty]
    reason: str
    kind: Extensible[OriginKind]
    tool: Annotated[str | None, Field(description="The one that it concerns, if any.")] = None


class Explanation(StoredModel):
    """Why the reward is not 1."""

    cause: str
    cause_kind: Annotated[Extensible[CauseKind], MAY_BE_ABSENT] = "unknown"
    reward_basis: list[str] = []
    checks: list[Check] = []
    differences: Annotated[list[Difference], Field(description="The first 50.")] = []
    difference_count: Count = 0
    actions: list[ExpectedAction] = []
    turns: Annotated[
        list[int] | None, UNLESS_NONE, Field(description="The turns that decided the reward.")
    ] = None
    cause_turn: Annotated[
        int | None, UNLESS_NONE, Field(description="Of those, the one that the cause names.")
    ] = None
    flags: list[str] = []
    origin: Annotated[
        Origin | None, MAY_BE_ABSENT, Field(description="Null in a run from before release 0.3.")
    ] = None
    later_origins: Annotated[
        list[Origin], MAY_BE_ABSENT, Field(description="Of the other reasons why it failed.")
    ] = []


def party_of(requestor: str) -> Party:
    return "customer" if requestor == "user" else "agent"
