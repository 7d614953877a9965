"""What `taubench rank` and `taubench history` find, which is also what their --json writes."""

from typing import Annotated, Literal

from pydantic import Field

from pytest_taubench.schema.base import Count, Share, StoredModel

Expense = Literal["cost", "agent_cost", "tokens"]  # a field of ConversationMeans


class ConversationMeans(StoredModel):
    """Means over the measured trials. Null where the run does not say."""

    cost: Annotated[float | None, Field(description="Of all roles.")]
    agent_cost: float | None
    tokens: float | None
    seconds: float | None


class RunScore(StoredModel):
    """An unmeasured trial counts as not passed, unless an early stop did not need it."""

    name: str
    model: str | None
    source: str
    created: str | None
    tags: dict[str, str]
    tasks: Count
    trials: Count
    passed: Count
    unmeasured: Count
    is_unfinished: Annotated[
        bool,
        Field(description="It was cut short, or over a tenth of its trials were not measured."),
    ]
    pass_rate: Share
    interval: list[Share]
    pass_hat_k: dict[str, Share]
    per_conversation: ConversationMeans

    @property
    def rate_so_far(self) -> float:
        """The pass rate of the trials that were measured."""
        return self.passed / ((self.trials - self.unmeasured) or 1)


class RankedRun(RunScore):
    rank: int
    p_value: Annotated[
        Share | None,
        Field(description="Against the next run. Null for the last, or if either is unfinished."),
    ] = None
    told_apart: bool | None = None
    ahead_on: Annotated[list[str], Field(description="The tasks that it passed more often.")] = []
    behind_on: list[str] = []
    beats: Annotated[
        str | None, Field(description="A run further down that it can be told apart from.")
    ] = None


class Ranking(StoredModel):
    schema_version: Literal[1] = 1
    tasks: Annotated[Count, Field(description="That the runs share, and are scored on.")]
    domains: list[str]
    comparable: bool
    reasons: Annotated[list[str], Field(description="Why not.")]
    notices: list[str]
    runs: list[RankedRun]
    expense: Annotated[Expense | None, Field(description="By which they are compared.")]
    cheapest_as_good: Annotated[
        str | None, Field(description="Of those that would meet a baseline gate against the best.")
    ]


class Step(StoredModel):
    """The change since the latest earlier run that shares tasks, on those that both measured."""

    since: str
    tasks: Count
    change: float
    p_value: Share
    significant: bool


class HistoryEntry(RunScore):
    step: Step | None = None


class TaskHistory(StoredModel):
    name: str
    outcomes: Annotated[
        list[list[Count] | None],
        Field(description="Its passes and trials in each run that measured it."),
    ]

    @property
    def total(self) -> tuple[int, int]:
        measured = list(filter(None, self.outcomes))
        return sum(passes for passes, _ in measured), sum(trials for _, trials in measured)


class ChangedTask(TaskHistory):
    change: Literal["broke", "fixed"]
    at: Annotated[str, Field(description="The first run that shows it.")]
    undone_at: Annotated[str | None, Field(description="The run from which it is as before.")]
    before: Annotated[
        list[Count], Field(description="Its passes and trials outside that stretch of runs.")
    ]
    after: list[Count]
    significant: bool
    command: Annotated[
        str, Field(description="Which shows a trial of it that failed, beside one that passed.")
    ]


class Fall(StoredModel):
    """The latest finished run, against the best before it."""

    best: str
    latest: str
    tasks: Count
    change: float
    worse_on: Annotated[
        list[str], Field(description="The tasks that fell, the largest fall first.")
    ]
    p_value: Annotated[
        Share, Field(description="Times the number of runs that might have been the best.")
    ]
    significant: bool


class History(StoredModel):
    schema_version: Literal[1] = 1
    by: Annotated[str | None, Field(description="The tag that orders the runs; null for time.")]
    notices: list[str]
    runs: list[HistoryEntry]
    changed: list[ChangedTask]
    flaky: list[TaskHistory]
    always_failed: list[TaskHistory]
    fall: Annotated[Fall | None, Field(description="Null if no earlier run did better.")]
    expense: Expense | None
