"""The table of options. It loads in everybody's test run, so it imports nothing."""

VALUE, LIST, SWITCH = "value", "list", "switch"

# (flag after "--taubench-", config key, form, help)
OPTIONS: tuple[tuple[str, str, str, str], ...] = (
    ("category", "category", LIST, "domains to run (default: all)"),
    ("split", "task_split", VALUE, "task split (default: base)"),
    ("task", "sample_ids", LIST, "only these task ids or sample ids"),
    ("limit", "limit", VALUE, "at most this many tasks per domain"),
    ("trials", "trials", VALUE, "trials per task (default: 1)"),
    ("seed", "seed", VALUE, "seed of the trial seeds (default: 300)"),
    ("max-steps", "max_steps", VALUE, "steps before a conversation is cut off (default: 200)"),
    ("max-errors", "max_errors", VALUE, "tool errors before it is cut off (default: 10)"),
    ("solo", "solo_mode", SWITCH, "the agent works alone on a ticket (telecom domains)"),
    ("model", "model", VALUE, "the model under test: an id, a JSON object, oracle or idle"),
    ("base-url", "model.base_url", VALUE, "endpoint of the model under test"),
    ("protocol", "model.api_protocol", VALUE, "openai-chat, openai-responses or anthropic"),
    ("user-model", "user_model", VALUE, "the user simulator (default: the model under test)"),
    ("judge-model", "judge_model", VALUE, "the judge of natural-language assertions (required)"),
    ("embedding-model", "embedding_model", VALUE, "the embedder of dense retrieval variants"),
    ("reranker-model", "reranker_model", VALUE, "the reranker (default: the model under test)"),
    ("retrieval-variant", "retrieval_variant", VALUE, "banking's retrieval (default: alltools)"),
    ("retrieval-kwargs", "retrieval_kwargs", VALUE, "JSON settings of the retrieval variant"),
    ("data", "data", VALUE, "a data folder, v1.0.1, or GIT_URL@REVISION"),
    ("out", "out", VALUE, "the run folder (default: a new one in taubench-runs/)"),
    ("resume", "resume", SWITCH, "finish the run in --taubench-out"),
    ("replay", "replay", VALUE, "grade the conversations of a run folder or tau2 results again"),
    ("timeout", "timeout", VALUE, "seconds that one simulation may take"),
    ("retry-seconds", "retry_seconds", VALUE, "how long to retry one request (default: 120)"),
    ("shard", "shard", VALUE, "run one part of the plan, such as 2/8"),
    ("concurrency", "concurrency", VALUE, "simulations at once in each process (default: 1)"),
    ("concurrency-safe", "concurrency_safe", LIST, "fixtures and plugins that affect no task"),
    ("no-shortcuts", "no_shortcuts", SWITCH, "turn off every speed-up into tau2, SDKs and xdist"),
    ("fail-under", "fail_under", LIST, "gate: 0.8, retail=0.7, pass^2=0.5, retail:pass^2=0.5"),
    ("allow-errors", "allow_errors", VALUE, "gate: errors to count as failures, such as 2 or 1%%"),
    ("baseline", "baseline", VALUE, "gate: compare with a run folder, report or tau2 results"),
    ("baseline-tolerance", "baseline_tolerance", VALUE, "drop to accept (default: 0)"),
    ("baseline-alpha", "baseline_alpha", VALUE, "false-alarm rate of that gate (default: 0.05)"),
    ("accept-baseline", "accept_baseline", SWITCH, "compare although its settings differ"),
    ("budget", "budget", VALUE, "start nothing new after this spend: 25usd or 5M-tokens"),
    ("html", "html", VALUE, "write a self-contained page to this path"),
    ("config", "config", VALUE, "inline JSON, or a JSON or TOML file"),
)

# Besides --taubench itself, these flags switch the plugin on.
SWITCHING_ON = ("category", "config", "replay")

ACTIONS = {VALUE: "store", LIST: "append", SWITCH: "store_true"}


def destination(flag: str) -> str:
    return "taubench_" + flag.replace("-", "_")


def given_flags(namespace: object) -> dict[str, object]:
    """The flags that were given, by name, from parsed arguments."""
    values = {flag: getattr(namespace, destination(flag), None) for flag, *_ in OPTIONS}
    return {flag: value for flag, value in values.items() if value is not None}
