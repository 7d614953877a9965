"""The top-level `taubench` key of a JSON report, which is also a run folder's `summary.json`."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import (
    MAY_BE_ABSENT,
    UNLESS_NONE,
    Count,
    Extensible,
    Share,
    StoredModel,
)
from pytest_taubench.schema.explanation import CauseKind, OriginKind, OriginParty
from pytest_taubench.schema.manifest import (
    RunDescription,
    RunState,
)
from pytest_taubench.schema.own_domain import DomainChanges
from pytest_taubench.schema.prompts import PromptChange, PromptName
from pytest_taubench.schema.record import TrialEntry, TrialRecord, TurnCounts
from pytest_taubench.schema.reuse import Reuse
from pytest_taubench.schema.usage import Usage

Verdict = Literal["met", "unmet", "inconclusive"]
StepKind = Literal["grow_baseline", "grow", "allow_more", "resume", "play_the_rest", "show"]
# The names of a gate's checks. Any other check is a threshold's.
COMPLETE, ERRORS, BASELINE = "complete", "errors", "baseline"
IN_TEARDOWN = " (teardown)"  # after a test's id in `failed_tests`: a part of the format


class Scores(StoredModel):
    pass_rate: Share
    mean_reward: float
    pass_hat_k: dict[str, Share]
    pass_at_k: dict[str, Share]
    floor: float | None


class Summary(Scores):
    """Scores and counts. Each planned trial is passed, failed, or in one of four other counts."""

    planned: Count
    tasks: Count
    passed: Count
    failed: Count
    errors: Count
    skipped: Count
    missing: Annotated[Count, Field(description="Planned, and never finished.")]
    not_needed: Annotated[
        Count, MAY_BE_ABSENT, Field(description="Left unplayed by an early stop, and in no rate.")
    ] = 0
    xfailed: Count
    ended_early: Annotated[
        Count, MAY_BE_ABSENT, Field(description="By the simulator, passed or failed.")
    ] = 0
    interval: Annotated[list[Share], Field(min_length=2, max_length=2)]
    usage: Usage
    cost: Annotated[float | None, Field(description="Null if any role's is unknown.")]
    turns: TurnCounts
    seconds: float
    terminations: dict[str, Count]
    faults: dict[str, Count]

    @property
    def measured(self) -> int:
        return self.passed + self.failed

    @property
    def needed(self) -> int:
        """The denominator of the rates."""
        return self.planned - self.not_needed


class RunSummary(Summary):
    mean_over_domains: Scores | None


class RunInfo(RunState):
    folder: str | None
    shard: str | None
    never_stored: Annotated[
        Count,
        MAY_BE_ABSENT,
        Field(description="Trials that a replay's source lacks. They are among the missing."),
    ] = 0
    crashed_earlier: Annotated[
        list[str],
        MAY_BE_ABSENT,
        Field(description="Trials played again after the agent crashed. They count as errors."),
    ] = []
    rewards_changed: Annotated[
        Count, MAY_BE_ABSENT, Field(description="In a replay, those that are not as stored.")
    ] = 0
    awaits_merge: Annotated[
        bool, MAY_BE_ABSENT, Field(description="This is a lone shard, and nothing is wrong in it.")
    ] = False
    failed_checks: Count

    @property
    def has_own_failure(self) -> bool:
        """Whether a test, fixture, check or hook of the user's has failed."""
        return bool(self.other_failures or self.failed_checks or self.failed_hook)


class Leaderboard(StoredModel):
    comparable: bool
    reasons: list[str]
    departures: Annotated[
        list[str], MAY_BE_ABSENT, Field(description="From upstream's advice.")
    ] = []


class Cause(StoredModel):
    cause: str
    kind: Annotated[Extensible[CauseKind], MAY_BE_ABSENT] = "unknown"
    count: Count
    tests: list[str]


class OriginGroup(StoredModel):
    """Failures that began alike."""

    party: Extensible[OriginParty]
    kind: Extensible[OriginKind]
    tool: str | None
    count: Count
    tests: list[str]


class Origins(StoredModel):
    """The failures that have an origin. Both lists put the largest first."""

    by_party: dict[str, Count] = {}
    groups: list[OriginGroup] = []


class RewoundFailure(StoredModel):
    test: Annotated[str, Field(description="Its id in the run that was rewound.")]
    turn: Annotated[Count, Field(description="The first that was played live.")]
    tries: Count
    passed: Count
    from_the_start: Annotated[Count, Field(description="Tries that could not begin there.")]

    @property
    def is_gone(self) -> bool:
        return self.passed == self.tries


class Rewind(StoredModel):
    """What became of another run's failures. It is no score."""

    source: str
    failures: list[RewoundFailure]
    whole_usage: Annotated[Usage, Field(description="Of those conversations, once for each try.")]


class TaskChange(StoredModel):
    """A task, with its passes and trials in the baseline and in this run."""

    name: str
    before: list[Count]
    now: list[Count]
    test: Annotated[
        str | None, MAY_BE_ABSENT, Field(description="The id of a trial that shows the change.")
    ] = None
    may_be_flaky: Annotated[
        bool, MAY_BE_ABSENT, Field(description="Chance alone may well have made this change.")
    ] = False


class MeanChange(StoredModel):
    before: float
    now: float


class PerConversation(StoredModel):
    """Means over the tasks that both runs measured. Null where either run does not say."""

    cost: MeanChange | None = None
    tokens: MeanChange | None = None
    turns: MeanChange | None = None


class Comparison(StoredModel):
    source: str
    model: str | None
    tasks: Count
    not_compared: Count
    before: Share
    now: Share
    alpha: Share
    tolerance: Share
    drop: float = 0.0
    change: Annotated[float, MAY_BE_ABSENT, Field(description="`now` less `before`.")] = 0.0
    interval: Annotated[
        list[float],
        MAY_BE_ABSENT,
        Field(description="Of the change. Each end holds at confidence 1 - alpha."),
    ] = [-1.0, 1.0]
    per_conversation: Annotated[PerConversation | None, MAY_BE_ABSENT] = None
    max_drop: Annotated[Share | None, MAY_BE_ABSENT] = None
    p_value: Share = 1.0
    detectable_drop: float | None = None
    shown: Annotated[
        bool,
        MAY_BE_ABSENT,
        Field(description="A drop is significant and beyond the tolerance, or beyond `max_drop`."),
    ] = False
    lost_tasks: Annotated[
        Count,
        MAY_BE_ABSENT,
        Field(description="Tasks that always passed and now never do, if only they show a drop."),
    ] = 0
    doubt: Annotated[
        str | None,
        MAY_BE_ABSENT,
        Field(description="Why a drop that is not shown is not acceptable."),
    ] = None
    tasks_to_settle: Annotated[int | None, MAY_BE_ABSENT] = None
    trials_to_settle: Annotated[
        int | None, MAY_BE_ABSENT, Field(description="In all, over `tasks_to_settle` tasks.")
    ] = None
    broke: Annotated[
        list[TaskChange], Field(description="The sure ones first, and then by size.")
    ] = []
    fixed: list[TaskChange] = []
    not_measured: Annotated[list[TaskChange], MAY_BE_ABSENT] = []
    prompt_changes: Annotated[list[PromptChange], MAY_BE_ABSENT] = []
    own_domains: Annotated[DomainChanges | None, UNLESS_NONE] = None
    repeated: Annotated[
        Count, MAY_BE_ABSENT, Field(description="Trials that repeat the baseline's through reuse.")
    ] = 0
    lost_on_the_same_replies: Annotated[
        Count,
        MAY_BE_ABSENT,
        Field(description="Passes lost less passes gained with no model asked, if that is unmet."),
    ] = 0
    same_agent: Annotated[
        bool,
        MAY_BE_ABSENT,
        Field(description="All of the baseline's trials were repeated, and nothing has changed."),
    ] = False
    changed: Annotated[
        list[str],
        MAY_BE_ABSENT,
        Field(description="With repeated trials, what has changed that could affect a score."),
    ] = []
    accepted_differences: list[str]
    unlike: Annotated[
        str | None,
        MAY_BE_ABSENT,
        Field(description="A difference from the baseline that showed only in play."),
    ] = None

    @property
    def surely_broke(self) -> list[TaskChange]:
        return [task for task in self.broke if not task.may_be_flaky]

    @property
    def surely_fixed(self) -> list[TaskChange]:
        return [task for task in self.fixed if not task.may_be_flaky]

    @property
    def maybe_flaky(self) -> list[TaskChange]:
        return [task for task in (*self.broke, *self.fixed) if task.may_be_flaky]


class GateCheck(StoredModel):
    name: str
    met: bool
    value: int | float | None
    threshold: int | float
    reason: str
    settle: Annotated[
        str | None, UNLESS_NONE, Field(description="Only on a check that is inconclusive.")
    ] = None

    @property
    def verdict(self) -> Verdict:
        if self.met:
            return "met"
        return "inconclusive" if self.settle else "unmet"


class Gate(StoredModel):
    met: bool
    verdict: Annotated[Verdict, MAY_BE_ABSENT] = "inconclusive"
    settle: Annotated[
        list[str], MAY_BE_ABSENT, Field(description="What would decide an inconclusive gate.")
    ] = []
    checks: list[GateCheck]
    subset: list[str]


class EarlyStop(StoredModel):
    """The run ended once its verdict was sure, so its scores are estimates."""

    confidence: Annotated[
        Share | None,
        Field(
            description="That the whole run's scores would agree. 1 if they must, and null if the "
            "run was sure only of other gates."
        ),
    ]
    errors_under: Annotated[
        Share | None,
        MAY_BE_ABSENT,
        Field(description="Of a green run that met no error: a share of errors that is ruled out."),
    ] = None
    played: Count
    saved_tokens: Annotated[int, Field(description="At the mean of the trials that were played.")]
    saved_cost: float | None


class NextStep(StoredModel):
    """Something to do next, with its command."""

    kind: Extensible[StepKind]
    text: str
    command: str
    trials: Annotated[Count | None, Field(description="That it would play, if it grows a run.")] = (
        None
    )
    tokens: Annotated[int | None, Field(description="An estimate for those trials.")] = None
    cost: Annotated[float | None, Field(description="An estimate for those trials.")] = None


class Report(RunDescription):
    schema_version: Literal[1] = 1
    run: RunInfo
    summary: RunSummary
    domains: dict[str, Summary]
    comparison: Comparison | None
    leaderboard: Leaderboard
    causes: list[Cause]
    notices: list[str]
    gate: Gate | None = None
    early_stop: Annotated[EarlyStop | None, MAY_BE_ABSENT] = None
    reuse: Annotated[Reuse | None, MAY_BE_ABSENT] = None
    origins: Annotated[Origins, MAY_BE_ABSENT, Field(default_factory=Origins)]
    rewind: Annotated[Rewind | None, MAY_BE_ABSENT] = None
    next_steps: Annotated[list[NextStep], MAY_BE_ABSENT] = []

    @property
    def errors(self) -> int:
        """The errors that count against `allow_errors`."""
        return self.summary.errors + len(self.run.crashed_earlier)

    @property
    def unplayed_status(self) -> Literal["missing", "not_needed"]:
        """The status of a trial that has no record."""
        return "not_needed" if self.early_stop else "missing"

    @property
    def is_cut_short(self) -> bool:
        """Whether a resume has something to finish."""
        if self.early_stop:
            return self.early_stop.confidence is None
        return bool(self.run.stopped) or self.summary.missing > self.run.never_stored


class Metadata(StoredModel):
    taubench: Annotated[TrialRecord | None, UNLESS_NONE] = None


class ReportedTest(StoredModel):
    nodeid: str
    outcome: str
    metadata: Annotated[Metadata | None, UNLESS_NONE] = None


class JsonReport(StoredModel):
    """A run that was refused before it began has no taubench key."""

    model_config = ConfigDict(title="pytest-taubench's keys in a JSON report")

    exitcode: Annotated[int | None, MAY_BE_ABSENT] = None
    tests: Annotated[list[ReportedTest], MAY_BE_ABSENT] = []
    taubench: Annotated[Report | None, UNLESS_NONE] = None
    taubench_unplayed: Annotated[
        list[TrialEntry] | None, MAY_BE_ABSENT, Field(description="Planned, and with no result.")
    ] = None
    taubench_untested: Annotated[
        list[TrialRecord], MAY_BE_ABSENT, Field(description="Results whose tests are not listed.")
    ] = []
    taubench_prompts: Annotated[
        dict[PromptName, str],
        MAY_BE_ABSENT,
        Field(description="The 100 most used prompts, by name."),
    ] = {}


def json_schema(model: type[StoredModel] = JsonReport) -> Json:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | model.model_json_schema()
