"""Whether a run's scores can be set beside the τ³ leaderboard's."""

import re
from collections.abc import Collection, Mapping

from pytest_taubench._util.text import count
from pytest_taubench.config.options import DEFAULT_MAX_ERRORS, DEFAULT_MAX_STEPS
from pytest_taubench.config.retrieval import Retrieval, RetrievalKwargs
from pytest_taubench.data.fingerprint import TAU3
from pytest_taubench.schema.domain import domain_named, has_knowledge_base
from pytest_taubench.schema.manifest import REFERENCE_FINGERPRINT, EngineInfo, RunDescription
from pytest_taubench.schema.roles import ModelRole, role_name
from pytest_taubench.schema.run_config import RunConfig

# From upstream's docs/leaderboard-submission.md.
_ADVISED_SIMULATOR = "gpt-5.2"
_ADVISED_TRIALS = 4


def obstacles(
    run: RunDescription, chosen: Mapping[str, int], split_sizes: Mapping[str, int]
) -> list[str]:
    """Say why they cannot compare. `chosen` and `split_sizes` count each domain's tasks."""
    config, found = run.config, _engine_obstacles(run.engine)
    if run.dataset.name != TAU3:
        found.append(f"the data is not {TAU3}")
    if config.task_split.lower() != "base":
        found.append(f"the split is {config.task_split}")
    if partial := [name for name in chosen if chosen[name] != split_sizes.get(name)]:
        found.append(f"only part of {', '.join(partial)} was selected")
    if foreign := [name for name in chosen if not domain_named(name).is_on_leaderboard]:
        found.append(f"{', '.join(foreign)} is not on it")
    if run.agent != "model":
        found.append("the agent is not tau2's own")
    if run.system_prompt_digest:
        found.append("the agent's prompt is not tau2's own")
    if config.solo_mode:
        found.append("this is solo mode")
    if (config.max_steps, config.max_errors) != (DEFAULT_MAX_STEPS, DEFAULT_MAX_ERRORS):
        found.append("the limits are not the defaults")
    if config.replay:
        found.append("this is a replay")
    if config.rewind:
        found.append("this is a rewind")
    return found


def departures(config: RunConfig, domains: Collection[str]) -> list[str]:
    """List departures from upstream's advice, which the leaderboard does not insist on."""
    if config.user_model is None:
        return []
    is_qwen = "qwen" in (config.retrieval_variant or "")
    upstreams: dict[ModelRole, str] = {"user": _ADVISED_SIMULATOR}
    if any(domain_named(name).is_judged for name in domains):
        upstreams["judge"] = "gpt-4.1"
    if has_knowledge_base(domains):
        retrieval = Retrieval(config.retrieval_variant or "", RetrievalKwargs())
        if retrieval.embeds:
            upstreams["embedding"] = "qwen3-embedding-8b" if is_qwen else "text-embedding-3-large"
        if retrieval.reranks:
            upstreams["reranker"] = "gpt-5.2"
    found = []
    for role, expected in upstreams.items():
        model = config.models[role]
        # With a gateway's prefix, or as a dated snapshot.
        same = rf"(.*[/.:])?{re.escape(expected)}(-[\d-]+)?"
        if model and not re.fullmatch(same, model.id.lower()):
            name = "embedder" if role == "embedding" else role_name(role)
            found.append(f"the {name} is {model.id}, not {expected}")
    if config.trials < _ADVISED_TRIALS:
        found.append(f"{count(config.trials, 'trial')} of each task, not {_ADVISED_TRIALS}")
    return found


def _engine_obstacles(engine: EngineInfo) -> list[str]:
    if engine.fingerprint == REFERENCE_FINGERPRINT:
        return []
    if str(engine) != "tau2 1.0.1":
        return [f"the engine is {engine}, not tau2 1.0.1"]
    if engine.fingerprint:  # or nothing says that it differs
        return [
            f"the engine calls itself {engine}, but its code differs "
            f"(fingerprint {engine.fingerprint})"
        ]
    return []
