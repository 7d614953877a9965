"""What `taubench rank` and `taubench history` find, which is also what their --json writes."""

from typing import Literal

from pytest_taubench.schema.base import Count, Share, StoredModel

Expense = Literal["cost", "agent_cost", "tokens"]  # a field of ConversationMeans


class ConversationMeans(StoredModel):
    """Means over the measured trials. Null where the run does not say."""

    cost: float | None  # of all roles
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
    is_unfinished: bool  # it was cut short, or over a tenth of its trials were not measured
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
    # Against the next run. Null for the last, and if either measured too little.
    p_value: Share | None = None
    told_apart: bool | None = None
    ahead_on: list[str] = []  # the tasks that it passed more often
    behind_on: list[str] = []
    beats: str | None = None  # a run further down that it can be told apart from


class Ranking(StoredModel):
    schema_version: Literal[1] = 1
    tasks: Count  # that the runs share, and are scored on
    domains: list[str]
    comparable: bool
    reasons: list[str]  # why not
    notices: list[str]
    runs: list[RankedRun]
    expense: Expense | None  # by which they are compared
    cheapest_as_good: str | None  # of those that would meet a baseline gate against the best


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
    outcomes: list[list[Count] | None]  # its passes and trials in each run that measured it

    @property
    def total(self) -> tuple[int, int]:
        measured = list(filter(None, self.outcomes))
        return sum(passes for passes, _ in measured), sum(trials for _, trials in measured)


class ChangedTask(TaskHistory):
    change: Literal["broke", "fixed"]
    at: str  # the first run that shows it
    undone_at: str | None  # the run from which it is as before
    before: list[Count]  # its passes and trials outside that stretch of runs
    after: list[Count]
    significant: bool
    command: str  # which shows a trial of it that failed, beside one that passed


class Fall(StoredModel):
    """The latest finished run, against the best before it."""

    best: str
    latest: str
    tasks: Count
    change: float
    worse_on: list[str]  # the tasks that fell, the largest fall first
    p_value: Share  # times the number of runs that might have been the best
    significant: bool


class History(StoredModel):
    schema_version: Literal[1] = 1
    by: str | None  # the tag that orders the runs; null for time
    notices: list[str]
    runs: list[HistoryEntry]
    changed: list[ChangedTask]
    flaky: list[TaskHistory]
    always_failed: list[TaskHistory]
    fall: Fall | None  # None if no earlier run did better
    expense: Expense | None
