"""What `taubench rank` and `taubench history` find, which is also what their --json writes."""

from typing import Literal

from pydantic import ConfigDict

from pytest_taubench.schema.base import Count, Share, StoredModel

Expense = Literal["cost", "agent_cost", "tokens"]  # a field of ConversationMeans


class _Described(StoredModel):
    # `taubench schema` is these keys' manual. Reading the docstrings would slow a run's start,
    # so the models that a run builds use `Field`.
    model_config = ConfigDict(use_attribute_docstrings=True)


class ConversationMeans(_Described):
    """Means over the measured trials. Null where the run does not say."""

    cost: float | None
    """Of all roles."""
    agent_cost: float | None
    tokens: float | None
    seconds: float | None


class RunScore(_Described):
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
    is_unfinished: bool
    """It was cut short, or over a tenth of its trials were not measured."""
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
    p_value: Share | None = None
    """Against the next run. Null for the last, or if either is unfinished."""
    told_apart: bool | None = None
    ahead_on: list[str] = []
    """The tasks that it passed more often."""
    behind_on: list[str] = []
    beats: str | None = None
    """A run further down that it can be told apart from."""


class Ranking(_Described):
    schema_version: Literal[1] = 1
    tasks: Count
    """That the runs share, and are scored on."""
    domains: list[str]
    comparable: bool
    reasons: list[str]
    """Why not."""
    notices: list[str]
    runs: list[RankedRun]
    expense: Expense | None
    """By which they are compared."""
    cheapest_as_good: str | None
    """Of those that would meet a baseline gate against the best."""


class Step(_Described):
    """The change since the latest earlier run that shares tasks, on those that both measured."""

    since: str
    tasks: Count
    change: float
    p_value: Share
    significant: bool


class HistoryEntry(RunScore):
    step: Step | None = None


class TaskHistory(_Described):
    name: str
    outcomes: list[list[Count] | None]
    """Its passes and trials in each run that measured it."""

    @property
    def total(self) -> tuple[int, int]:
        measured = list(filter(None, self.outcomes))
        return sum(passes for passes, _ in measured), sum(trials for _, trials in measured)


class ChangedTask(TaskHistory):
    change: Literal["broke", "fixed"]
    at: str
    """The first run that shows it."""
    undone_at: str | None
    """The run from which it is as before."""
    before: list[Count]
    """Its passes and trials outside that stretch of runs."""
    after: list[Count]
    significant: bool
    command: str
    """Which shows a trial of it that failed, beside one that passed."""


class Fall(_Described):
    """The latest finished run, against the best before it."""

    best: str
    latest: str
    tasks: Count
    change: float
    worse_on: list[str]
    """The tasks that fell, the largest fall first."""
    p_value: Share
    """Times the number of runs that might have been the best."""
    significant: bool


class History(_Described):
    schema_version: Literal[1] = 1
    by: str | None
    """The tag that orders the runs; null for time."""
    notices: list[str]
    runs: list[HistoryEntry]
    changed: list[ChangedTask]
    flaky: list[TaskHistory]
    always_failed: list[TaskHistory]
    fall: Fall | None
    """Null if no earlier run did better."""
    expense: Expense | None
