"""A run's manifest, `run.json`: what was planned, and under which conditions."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from pytest_taubench.schema.base import (
    MAY_BE_ABSENT,
    UNLESS_FALSE,
    UNLESS_NONE,
    Count,
    Extensible,
    StoredModel,
)
from pytest_taubench.schema.own_domain import OwnDomainInfo
from pytest_taubench.schema.record import KnownPatches, TaskDigests, TrialEntry
from pytest_taubench.schema.roles import AgentKind
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.schema.servers import ServerInfos
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import Usage

FORMAT_VERSION = 1
REFERENCE_FINGERPRINT = "f897707a61560fa8"  # of tau2 1.0.1, and of upstream's main branch

ShortcutName = Literal[
    "lazy_package",
    "lazy_litellm",
    "lazy_libraries",
    "tool_cache",
    "message_copies",
    "airline_database",
    "retail_database",
    "telecom_database",
    "banking_database",
    "banking_index",
    "forked_workers",
]

# The flags that pick tests by how they fared before, each with its option's name in pytest.
PICKING_BY_OUTCOME = {
    "--lf": "lf",
    "--sw-skip": "stepwise_skip",
    "--sw-reset": "stepwise_reset",
    "--sw": "stepwise",
    "--testmon": "testmon",
    "--testmon-forceselect": "testmon_forceselect",
}
NODE_IDS = "node_ids"  # among pytest's filters, whose others are flags
REWIND = "--taubench-rewind"  # as `picked_by`

# A run stops at a limit that the user set, because it broke down, or from outside.
_Limit = Literal["verdict_sure", "maxfail", "budget_spent"]
_Breakdown = Literal[
    "budget_cut_off", "lasting_fault", "changed_agent", "cannot_write", "internal_error"
]
StopKind = Literal[_Limit, _Breakdown, "interrupted", "killed", "unfinished"]


@dataclass(frozen=True)
class StopReason:
    kind: StopKind
    text: str

    @property
    def is_breakdown(self) -> bool:
        return self.kind in get_args(_Breakdown)


class EngineInfo(StoredModel):
    name: str
    version: str
    fingerprint: Annotated[
        str | None, MAY_BE_ABSENT, Field(description="Null if it is unknown.")
    ] = None
    patches: KnownPatches = None

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class DatasetInfo(StoredModel):
    name: str
    fingerprint: str
    parts: dict[str, str]
    path: str
    own_domains: Annotated[dict[str, str], MAY_BE_ABSENT] = {}  # a digest of each, forks' too
    own_domain_details: Annotated[dict[str, OwnDomainInfo], UNLESS_FALSE] = {}


class Participants(StoredModel):
    """tau2's names for the classes of the agent and the simulator."""

    agent: str
    user: str


class Shortcuts(StoredModel):
    """The speed-ups that this run could use. Each one that it did not is given with the reason."""

    applied: list[Extensible[ShortcutName]] = []
    not_applied: dict[Extensible[ShortcutName], str] = {}


class RewoundTrial(StoredModel):
    """The failure that a rewind's trial tries again."""

    trial: Count  # its number in the run that was rewound
    turn: Count  # the first to play live
    usage: Usage  # of the whole conversation


class PlanEntry(TrialEntry):
    position: int  # of its task, among those of all shards
    idle_passes: bool | None = None
    # Its domain has a train split, and it is not in that. None if the run does not say.
    held_out: Annotated[bool | None, UNLESS_NONE] = None
    # A replay's source lacks it. It stays missing, and has no test.
    never_stored: Annotated[bool, UNLESS_FALSE] = False
    rewinds: Annotated[RewoundTrial | None, UNLESS_NONE] = None

    @classmethod
    def of(
        cls, trial: TrialKey, digests: TaskDigests, position: int = 0, *, never_stored: bool = False
    ) -> Self:
        entry = cls(**trial.identity(), position=position, never_stored=never_stored)
        entry.set_digests(digests)
        return entry


class RandomOrder(StoredModel):
    """The order in which an early stop plays the trials and reads their results."""

    seed: int
    by_task: bool  # a task's trials stay together


class RunDescription(StoredModel):
    """What was run. A manifest and a report both begin with this."""

    engine: EngineInfo
    dataset: DatasetInfo
    config: RunConfig
    agent: AgentKind
    agent_origin: Annotated[
        str | None,
        MAY_BE_ABSENT,
        Field(description="The file of your own agent's hook, or its command, and a digest."),
    ] = None
    system_prompt_digest: Annotated[
        str | None, MAY_BE_ABSENT, Field(description="Of the text of `config.system_prompt`.")
    ] = None
    # A manifest has them only for a replay, which keeps those of its source.
    participants: Annotated[Participants | None, MAY_BE_ABSENT] = None

    @property
    def tau2_names(self) -> Participants:
        if self.participants:
            return self.participants
        agent = "llm_agent" if self.agent == "model" else f"{self.agent}_agent"
        if self.config.solo_mode:
            return Participants(agent=f"{agent}_solo", user="dummy_user")
        return Participants(agent=agent, user="user_simulator")


class RunState(StoredModel):
    """How a run stands. A manifest and a report's `run` both have this."""

    created: str
    subset: Annotated[
        list[str], Field(description="Each way in which it is less than whole splits.")
    ]
    pytest_filters: Annotated[
        list[str], MAY_BE_ABSENT, Field(description="How pytest narrowed the run.")
    ] = []
    picked_by: Annotated[
        str | None, MAY_BE_ABSENT, Field(description="A flag that chose it by earlier results.")
    ] = None
    # Why a replay's source is less than the run that was meant.
    source_gap: Annotated[str | None, MAY_BE_ABSENT] = None
    reused: Annotated[
        Count | None,
        MAY_BE_ABSENT,
        Field(description="Results that the latest resume did not play. Null without a resume."),
    ] = None
    agent_changes: Annotated[
        list[str], MAY_BE_ABSENT, Field(description="What had changed when a resume accepted it.")
    ] = []
    grown_from: Annotated[
        list[Count], MAY_BE_ABSENT, Field(description="The trials planned at each earlier look.")
    ] = []
    stopped: Annotated[str | None, Field(description="Why it was cut short.")]
    stop_kind: Annotated[Extensible[StopKind] | None, MAY_BE_ABSENT] = None
    failed_tests: Annotated[list[str], MAY_BE_ABSENT] = []  # the user's own
    failed_hook: Annotated[
        str | None,
        UNLESS_NONE,
        Field(description="What `pytest_taubench_finished` raised."),
    ] = None
    other_failures: Count
    other_usage: Annotated[
        Usage,
        Field(
            description="What is in no record: the preflight, the documents' embedding, and "
            "conversations that a budget cut off."
        ),
    ]
    shortcuts: Annotated[Shortcuts | None, MAY_BE_ABSENT] = None
    servers: Annotated[ServerInfos, MAY_BE_ABSENT] = {}


class Manifest(RunDescription, RunState):
    format_version: int
    plugin_version: str
    arguments: list[str] | None = None  # pytest's latest, unless they might hold a key
    agent_digest: str | None = None  # of a user's own agent's hook, or its command line
    agent_files: dict[str, str] | None = None  # the digest of each that it is made of
    changed_prompt: str | None = None  # a change that showed only in play, and is not accepted yet
    crashed: list[str] = []  # trials in which this agent crashed, although it finished others
    crashed_at_first: list[str] = []  # before it had finished any; another shard's may have
    plan: list[PlanEntry]
    whole_digest: str  # of the ids of all shards' tasks
    all_shards_digest: str | None = None  # of their content, if this is a shard
    split_sizes: dict[str, int] = {}
    notices: list[str] = []
    dearest_cut_off: dict[str, Usage] = {}  # by domain, of the conversations that never finished
    order: RandomOrder | None = None  # once a session has had `stop_early`
    was_sure: bool = False  # the latest session ended at a sure verdict
    has_checks: bool | None = None  # in any session; None if that is not known
    unrun_tests: list[str] = []  # the user's own, which some session collected
    failed_teardowns: list[str] = []  # our tests, after which a fixture of the user's failed

    @classmethod
    def outline(cls, config: RunConfig, names: Participants, plan: list[PlanEntry]) -> Self:
        """Make one for a run that was read from elsewhere than its folder. The rest is unknown."""
        return cls(
            format_version=FORMAT_VERSION,
            plugin_version="",
            created="",
            engine=EngineInfo(name="", version=""),
            dataset=DatasetInfo(name="", fingerprint="", parts={}, path=""),
            config=config,
            agent=agent_kind(names.agent),
            participants=names,
            plan=plan,
            whole_digest="",
            subset=[],
            other_usage={},
            stopped=None,
            other_failures=0,
        )

    @property
    def stop(self) -> StopReason | None:
        return StopReason(self.stop_kind or "unfinished", self.stopped) if self.stopped else None

    def set_stop(self, stop: StopReason | None) -> None:
        self.stopped, self.stop_kind = (stop.text, stop.kind) if stop else (None, None)

    @model_validator(mode="after")
    def _require_distinct_trials(self) -> Self:
        if len({entry.key for entry in self.plan}) < len(self.plan):
            raise ValueError("it holds a trial twice in its plan")
        return self


def agent_kind(tau2_name: str) -> AgentKind:
    """Reverse `tau2_names`. An agent that is not ours is tau2's, on a model."""
    kinds: dict[str, AgentKind] = {
        "own_agent": "own",
        "oracle_agent": "oracle",
        "idle_agent": "idle",
    }
    return kinds.get(tau2_name.removesuffix("_solo"), "model")


def picking_flag(filters: list[str]) -> str | None:
    """Find the one of pytest's filters that chooses tests by their earlier results."""
    return next((each for each in filters if each in PICKING_BY_OUTCOME), None)
