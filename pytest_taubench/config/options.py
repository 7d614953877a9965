"""Every option, each declared once. This loads in everybody's test run, so it imports no pydantic.

A field below, annotated with its `Option`, gives an option its config key, type, default, flag,
help and parser. It then reaches pytest's flags, `taubench`'s, the config, `Settings` and run.json.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pytest_taubench.config import gate_values, values
from pytest_taubench.config.agent_command import parse_command
from pytest_taubench.config.gate_values import Budget, Threshold
from pytest_taubench.config.retrieval import RetrievalKwargs, parse_kwargs, parse_variant
from pytest_taubench.config.values import Shard, parse_tags
from pytest_taubench.schema.roles import OTHER_MODELS, ROLES

DEFAULT_MAX_STEPS = 200
DEFAULT_MAX_ERRORS = 10
MAX_TRIALS = 100
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Option:
    flag: str  # after "--taubench-"
    help: str
    # From its key and what was written. The model options have none: `roles.py` merges them.
    parse: Callable[[str, Any], object] | None = None
    action: Literal["store", "append", "store_true"] = "store"
    is_path: bool = False  # in a config file, it is then relative to that file
    is_stored: bool = True  # in run.json and in the report
    key: str = ""  # in the config; the name of its field

    @property
    def dest(self) -> str:
        return "taubench_" + self.flag.replace("-", "_")


def _switch(flag: str, text: str, *, is_stored: bool = True) -> Option:
    return Option(flag, text, values.switch, "store_true", is_stored=is_stored)


def _integer(flag: str, text: str, low: int, high: int) -> Option:
    return Option(flag, text, partial(values.integer, low=low, high=high))


def _path(flag: str, text: str, *, is_stored: bool = True) -> Option:
    return Option(flag, text, lambda _, given: Path(given), is_path=True, is_stored=is_stored)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunOptions:
    category: Annotated[
        tuple[str, ...],
        Option("category", "domains to run (default: all)", values.lower_case_words, "append"),
    ] = ("all",)
    task_split: Annotated[str, Option("split", "task split (default: base)", values.text)] = "base"
    sample_ids: Annotated[
        tuple[str, ...] | None,
        Option("task", "only these task ids or sample ids", values.task_ids, "append"),
    ] = None
    limit: Annotated[
        int | None, _integer("limit", "at most this many tasks per domain", 1, 10_000_000)
    ] = None
    sample: Annotated[
        int | None, _integer("sample", "this many tasks per domain, at random", 1, 10_000_000)
    ] = None
    trials: Annotated[int, _integer("trials", "trials per task (default: 1)", 1, MAX_TRIALS)] = 1
    seed: Annotated[
        int, _integer("seed", "seed of the trials, sample and order (default: 300)", 0, 2**53)
    ] = 300
    max_steps: Annotated[
        int,
        _integer("max-steps", "steps before a conversation is cut off (default: 200)", 1, 10**6),
    ] = DEFAULT_MAX_STEPS
    max_errors: Annotated[
        int, _integer("max-errors", "tool errors before it is cut off (default: 10)", 0, 10**6)
    ] = DEFAULT_MAX_ERRORS
    max_requests: Annotated[
        int,
        _integer("max-requests", "an own agent's requests for one step (default: 100)", 1, 10**6),
    ] = 100
    solo_mode: Annotated[
        bool, _switch("solo", "the agent works alone on a ticket (telecom domains)")
    ] = False
    system_prompt: Annotated[
        Path | None, _path("system-prompt", "a file with the stock agent's prompt, and {policy}")
    ] = None
    agent_command: Annotated[
        str | None,
        Option("agent-command", "a shell command that is the agent under test", parse_command),
    ] = None
    listen: Annotated[
        str,
        Option(
            "listen",
            "address of an own agent's gateway and MCP server (default: 127.0.0.1)",
            values.host,
            is_stored=False,
        ),
    ] = LOOPBACK
    retrieval_variant: Annotated[
        str, Option("retrieval-variant", "banking's retrieval (default: alltools)", parse_variant)
    ] = "alltools"
    retrieval_kwargs: Annotated[
        RetrievalKwargs,
        Option("retrieval-kwargs", "JSON settings of the retrieval variant", parse_kwargs),
    ] = field(default_factory=RetrievalKwargs)
    data: Annotated[
        str | None,
        Option("data", "a data folder, v1.0.1, or GIT_URL@REVISION", values.text, is_path=True),
    ] = None
    out: Annotated[
        Path | None,
        _path("out", "the run folder (default: a new one in taubench-runs/)", is_stored=False),
    ] = None
    resume: Annotated[
        bool, _switch("resume", "finish the run in --taubench-out", is_stored=False)
    ] = False
    accept_changed_agent: Annotated[
        bool,
        _switch("accept-changed-agent", "resume although your agent has changed", is_stored=False),
    ] = False
    replay: Annotated[
        Path | None,
        _path("replay", "grade the conversations of a run folder or tau2 results again"),
    ] = None
    reuse: Annotated[
        Path | None, _path("reuse", "answer each request that this run has made with its reply")
    ] = None
    rewind: Annotated[
        Path | None, _path("rewind", "play this run's failed trials again, from where each began")
    ] = None
    rewind_to: Annotated[
        int | None, _integer("rewind-to", "the turn to play from (default: the origin)", 0, 10**7)
    ] = None
    no_gate: Annotated[
        bool, _switch("no-gate", "set the config's gates aside", is_stored=False)
    ] = False
    timeout: Annotated[
        float | None,
        Option("timeout", "seconds that one trial may take", values.positive_number),
    ] = None
    retry_seconds: Annotated[
        float,
        Option(
            "retry-seconds",
            "how long to retry one request (default: 120)",
            values.number,
            is_stored=False,
        ),
    ] = 120.0
    shard: Annotated[
        Shard | None, Option("shard", "run one part of the plan, such as 2/8", values.shard)
    ] = None
    await_merge: Annotated[
        bool, _switch("await-merge", "a shard that finished cleanly exits 0; the merge gates")
    ] = False
    concurrency: Annotated[
        int, _integer("concurrency", "trials at once in each process (default: 1)", 1, 1024)
    ] = 1
    concurrency_safe: Annotated[
        tuple[str, ...],
        Option(
            "concurrency-safe",
            "fixtures and plugins that affect no task",
            values.words,
            "append",
            is_stored=False,
        ),
    ] = ()
    no_shortcuts: Annotated[
        bool, _switch("no-shortcuts", "turn off every speed-up in tau2 and xdist")
    ] = False
    budget: Annotated[
        Budget | None, Option("budget", "what to spend: 25usd or 5M-tokens", gate_values.budget)
    ] = None
    stop_early: Annotated[
        bool, _switch("stop-early", "end the run once the gate's verdict is sure")
    ] = False
    html: Annotated[
        Path | None, _path("html", "write a self-contained page to this path", is_stored=False)
    ] = None
    tag: Annotated[
        dict[str, str], Option("tag", "a label of the run, such as step=1200", parse_tags, "append")
    ] = field(default_factory=dict)
    watch: Annotated[
        bool, _switch("watch", "print each turn of a conversation as it happens", is_stored=False)
    ] = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GateOptions:
    """The options of the gates, which `taubench report` can also apply to a stored run."""

    fail_under: Annotated[
        tuple[Threshold, ...] | None,
        Option(
            "fail-under",
            "gate: 0.8, retail=0.7, retail-19=1, pass^2=0.5, retail:pass^2=0.5",
            gate_values.thresholds,
            "append",
        ),
    ] = None
    allow_errors: Annotated[
        str,
        Option(
            "allow-errors",
            "gate: errors to count as failures, such as 2 or 1%%",
            gate_values.count_or_percentage,
        ),
    ] = "0"
    baseline: Annotated[
        str | None,
        Option(
            "baseline",
            "gate: compare with a baseline, run folder, report or tau2 results",
            values.text,
            is_path=True,
        ),
    ] = None
    baseline_tolerance: Annotated[
        float, Option("baseline-tolerance", "drop to accept (default: 0)", gate_values.tolerance)
    ] = 0.0
    max_drop: Annotated[
        float | None,
        Option(
            "max-drop", "meet that gate only if a larger drop is ruled out", gate_values.tolerance
        ),
    ] = None
    baseline_alpha: Annotated[
        float,
        Option(
            "baseline-alpha", "false-alarm rate of that gate (default: 0.05)", gate_values.alpha
        ),
    ] = 0.05
    accept_baseline: Annotated[
        bool, _switch("accept-baseline", "compare although its settings differ")
    ] = False


MODEL_OPTIONS = (
    *(Option(role.flag, role.help, key=role.key) for role in ROLES.values()),
    Option("other-models", "further models that your own agent asks by name", key=OTHER_MODELS),
    Option("base-url", "endpoint of the model under test", key="model.base_url"),
    Option("protocol", "openai-chat, openai-responses or anthropic", key="model.api_protocol"),
)


def _declared_in(holder: type) -> tuple[Option, ...]:
    fields = holder.__annotations__.items()
    return tuple(replace(annotated.__metadata__[0], key=name) for name, annotated in fields)


RUN_OPTIONS = _declared_in(RunOptions)
GATE_OPTIONS = _declared_in(GateOptions)
OPTIONS = (
    *MODEL_OPTIONS,
    *RUN_OPTIONS,
    *GATE_OPTIONS,
    Option("config", "inline JSON, or a JSON or TOML file", key="config"),
)
# These choose a run's trials or say where its results go, so a rewind of it does not take them.
OF_ONE_RUN = frozenset(
    {"sample_ids", "limit", "sample", "trials", "shard", "await_merge", "replay", "reuse"}
    | {"out", "resume", "accept_changed_agent", "html"}
)
GATING = frozenset({*(option.key for option in GATE_OPTIONS), "stop_early"})


def given_flags(namespace: object) -> dict[Option, Any]:
    """Find the options that parsed arguments give, each with what was written."""
    written = {option: getattr(namespace, option.dest, None) for option in OPTIONS}
    return {option: value for option, value in written.items() if value is not None}


def flags_by_key(namespace: object) -> dict[str, Any]:
    return {option.key: value for option, value in given_flags(namespace).items()}


def parse_options(options: tuple[Option, ...], given: Mapping[str, Any]) -> dict[str, Any]:
    """Parse those of `options` that are given, and return their values by key."""
    parsed = {}
    for option in options:
        if option.parse and given.get(option.key) is not None:
            parsed[option.key] = option.parse(option.key, given[option.key])
    return parsed
