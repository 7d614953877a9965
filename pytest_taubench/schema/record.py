"""The record: what is known about one trial of one task."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import MAY_BE_ABSENT, UNLESS_NONE, Count, Extensible, StoredModel
from pytest_taubench.schema.explanation import CauseKind, Explanation, Origin
from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.prompts import PromptName
from pytest_taubench.schema.reuse import TrialReuse
from pytest_taubench.schema.roles import role_name
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import Usage, sum_usage

Status = Literal["passed", "failed", "error", "skipped"]
TurnKind = Literal["agent", "user", "tool_calls"]
TurnCounts = dict[Extensible[TurnKind], Count]
Patches = dict[str, str]
KnownPatches = Annotated[
    Patches | None,
    MAY_BE_ABSENT,
    Field(description="What your code replaced in tau2, each with a digest. Null if unknown."),
]

NoteKind = Literal[
    "ended_early",  # by the simulator
    "call_as_text",
    "call_withheld",
    "truncated",
    "leaked_reasoning",
    "unseen_agent",
    "other_models",  # wrote a turn, or were the only ones that the agent asked
    "adapted",  # a request, to suit its server
    "asked_again",
    "no_usage",
    "dropped_turns",
    "failed_request",
    "empty_reply",
    "blocked_loop",
    "cleanup_failed",
    "long_policy",
    "from_the_start",  # a rewind's trial
    "patched",
    "unexplained",
    "other",
]
Notes = dict[str, NoteKind]  # each one's text, with its kind
NoteKinds = Annotated[
    list[Extensible[NoteKind]], MAY_BE_ABSENT, Field(description="Of `notes`, in their order.")
]

_TOLERANCE = 1e-6


def is_correct(reward: float) -> bool:
    return 1 - _TOLERANCE <= reward <= 1 + _TOLERANCE


class TaskDigests(NamedTuple):
    """The digests of a task's content. Either may be unknown."""

    digest: str | None
    setup_digest: str | None

    def differ_from(self, other: "TaskDigests") -> bool:
        """Whether they differ. One that either side lacks is unknown, not different."""
        return any(
            ours and theirs and ours != theirs for ours, theirs in zip(self, other, strict=True)
        )


class TrialEntry(StoredModel):
    """Which trial a stored entry is about, and what its task's content was."""

    domain: str
    task_id: str
    sample_id: str
    trial: Count
    digest: Annotated[
        str | None, Field(description="With `setup_digest`, it identifies the task's content.")
    ] = None
    setup_digest: Annotated[str | None, MAY_BE_ABSENT] = None

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.domain, self.task_id, self.trial)

    @property
    def name(self) -> str:
        """Its test's id."""
        return self.key.name

    @property
    def digests(self) -> TaskDigests:
        return TaskDigests(self.digest, self.setup_digest)

    def set_digests(self, digests: TaskDigests) -> None:
        self.digest, self.setup_digest = digests


class TrialRecord(TrialEntry):
    """One trial of one task."""

    status: Status
    correct: bool = False
    reward: float | None = None
    reward_info: Json | None = None
    termination_reason: str | None = None
    stored_reward: Annotated[
        float | None, MAY_BE_ABSENT, Field(description="In a replay, the one that its source held.")
    ] = None
    fault: Fault | None = None
    earlier_faults: Annotated[
        list[Fault], MAY_BE_ABSENT, Field(description="Of the attempts that ended in an error.")
    ] = []
    usage: Annotated[
        Usage, Field(description="What was paid for: earlier attempts too, but no reused reply.")
    ] = {}
    reuse: Annotated[TrialReuse | None, UNLESS_NONE] = None
    conversation_digest: Annotated[
        str | None,
        UNLESS_NONE,
        Field(description="Only if it can be reused. A repeat through reuse has the same."),
    ] = None
    live_from: Annotated[
        Count | None, UNLESS_NONE, Field(description="In a rewind, the first turn not restored.")
    ] = None
    simulation: str | None = None
    agent_output: Annotated[
        str | None, MAY_BE_ABSENT, Field(description="The path of an agent command's output.")
    ] = None
    prompts: Annotated[
        list[PromptName],
        MAY_BE_ABSENT,
        Field(description="The agent's system prompts and tool schemas, in the run's prompts/."),
    ] = []
    turns: TurnCounts = {}
    seconds: float = 0.0
    notes: list[str] = []
    note_kinds: NoteKinds = []
    patches: KnownPatches = None
    explanation: Explanation | None = None
    failed_checks: list[str] = []
    checks_pending: Annotated[
        bool, MAY_BE_ABSENT, Field(description="In a run folder: your checks have yet to run.")
    ] = False
    known_bad: Annotated[str | None, Field(description="The reason of a skip or an xfail.")] = None

    @classmethod
    def new(cls, trial: TrialKey, status: Status, reward: float | None = None) -> Self:
        return cls(
            **trial.identity(), status=status, reward=reward, correct=is_correct(reward or 0)
        )

    @classmethod
    def of_fault(cls, trial: TrialKey, fault: Fault) -> Self:
        return cls(**trial.identity(), status="error", fault=fault)

    @classmethod
    def of_harness_error(cls, trial: TrialKey, kind: FaultKind, message: str) -> Self:
        return cls.of_fault(trial, Fault(role="harness", kind=kind, message=message))

    @model_validator(mode="after")
    def _require_what_its_status_implies(self) -> Self:
        if self.is_measured and self.reward is None:
            raise ValueError("it has no reward")
        if self.status == "error" and self.fault is None:
            raise ValueError("it is an error with no fault")
        return self

    @property
    def is_measured(self) -> bool:
        return self.status in ("passed", "failed")

    @property
    def saved(self) -> Usage:
        return self.reuse.saved if self.reuse else {}

    @property
    def whole_usage(self) -> Usage:
        """What it would have taken with no reuse."""
        return sum_usage([self.usage, self.saved])

    @property
    def whole_seconds(self) -> float:
        """How long it takes with no reuse, or 0 if that is unknown."""
        return 0.0 if self.saved else self.seconds

    def has_only_the_replies_of(self, earlier: "TrialRecord") -> bool:
        """Whether it reused that very conversation, and asked no model."""
        reuse = self.reuse if self.is_measured else None
        return bool(reuse and not reuse.has_asked and reuse.of == earlier.conversation_digest)

    def repeats(self, earlier: "TrialRecord") -> bool:
        """Whether it also went just as that one did."""
        return self.has_only_the_replies_of(earlier) and not (self.reuse and self.reuse.difference)

    @property
    def is_agents_crash(self) -> bool:
        fault = self.fault if self.status == "error" else None
        return fault is not None and (fault.role, fault.kind) == ("agent", "exception")

    @property
    def has_changed_reward(self) -> bool:
        if self.reward is None or self.stored_reward is None:
            return False
        return abs(self.reward - self.stored_reward) > _TOLERANCE

    @property
    def cause(self) -> str | None:
        """A few words by which trials that did not pass are grouped."""
        if self.status == "error" and self.fault:
            what = self.fault.in_words
            if self.fault.kind == "exception":
                what = self.fault.message.partition(":")[0].replace("_", " ")
            return f"error: {role_name(self.fault.role)} {what}"
        if self.explanation:
            return self.explanation.cause
        return "own check failed" if self.failed_checks else None

    @property
    def cause_kind(self) -> CauseKind:
        if self.status == "error":
            return "error"
        return self.explanation.cause_kind if self.explanation else "own_check_failed"

    @property
    def origin(self) -> Origin | None:
        return self.explanation.origin if self.explanation else None

    def brief(self) -> Self:
        """Copy only what the scores need, so that memory does not grow with the run."""
        brief = self.model_copy()
        brief.reward_info = None
        if self.explanation:
            brief.explanation = Explanation(
                cause=self.explanation.cause, cause_kind=self.cause_kind, origin=self.origin
            )
        return brief
