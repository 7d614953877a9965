"""The settings that affect scores, for telling whether two runs belong together.

Each has a key that never changes, since a baseline's copy stores it: a config key, or one of
`_IN_WORDS`. What it is about, such as a domain, follows a colon.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.places import without_places_in
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench._util.text import compact, count
from pytest_taubench.schema.domain import has_knowledge_base
from pytest_taubench.schema.manifest import EngineInfo, Manifest, RunDescription
from pytest_taubench.schema.record import Patches, TaskDigests, TrialEntry, TrialRecord
from pytest_taubench.schema.roles import OTHER_MODELS, owner_of, role_key
from pytest_taubench.schema.run_config import ModelConfig, RunConfig
from pytest_taubench.schema.task import TaskKey

Conditions = dict[str, Any]

SIMULATOR_CLASS = "simulator_class"
SIMULATOR_ID = "user_model.id"
JUDGE_ID = "judge_model.id"
_IN_WORDS = {
    "data": "data ({})",
    "own_domain": "the policy, tools or database of {}",
    SIMULATOR_CLASS: "the simulator's class",
    "agent_class": "the agent's class",
    "agent_source": "your own agent's source",
    "agent_code": "your own agent's code",
    "agent_file": "your own agent's {}",
    "task_content": "the tasks' content",
    "pytest_filters": "the selection",
}


def conditions(run: RunDescription) -> Conditions:
    """List what a run was measured under, apart from its model and its choice of tasks."""
    config, dataset = run.config, run.dataset
    found = limit_conditions(config) | engine_conditions(run.engine)
    for part, fingerprint in dataset.parts.items():
        found[f"data:{part}"] = fingerprint[:16]
    for domain, fingerprint in dataset.own_domains.items():
        found[f"own_domain:{domain}"] = fingerprint
    if has_knowledge_base(dataset.parts):
        found["retrieval_variant"] = config.retrieval_variant
        found["retrieval_kwargs"] = config.retrieval_kwargs
    for role, model in config.models.items():
        if owner_of(role) != "agent":
            found |= _model_conditions(role_key(role), model)
    found[SIMULATOR_CLASS] = run.tau2_names.user
    return found


def agent_conditions(manifest: Manifest) -> Conditions:
    """List the rest of what can affect a score: what is under test, and the seed."""
    found = _agent_settings(manifest)
    if manifest.agent == "own":
        files = sorted((manifest.agent_files or {}).values())  # their names may be a machine's
        found["agent_code"] = short_digest([manifest.agent_digest, files])
    return found


def identity(manifest: Manifest) -> Conditions:
    """List all that must be equal for two sets of results to be parts of one run."""
    config = manifest.config
    return {
        "category": sorted(config.category),
        "task_split": config.task_split.lower(),
        "sample_ids": sorted(config.sample_ids or []),
        "limit": config.limit,
        "sample": config.sample,
        "trials": config.trials,
        **conditions(manifest),
        **_agent_settings(manifest),
        OTHER_MODELS: sorted(config.other_models),
        "replay": config.replay,
        "rewind": config.rewind,
        "rewind_to": config.rewind_to,
        "tasks": manifest.whole_digest,
    }


def _agent_settings(manifest: Manifest) -> Conditions:
    config = manifest.config
    found: Conditions = {
        "seed": config.seed,
        "agent": manifest.agent,
        "agent_class": manifest.tau2_names.agent,
        "system_prompt": manifest.system_prompt_digest or "tau2's own",
    }
    for role, model in config.models.items():
        if owner_of(role) == "agent":
            found |= _model_conditions(role_key(role), model)
    if manifest.agent == "own" and config.max_requests:
        found["max_requests"] = config.max_requests
    if manifest.engine.patches is not None:
        found["engine.patches"] = manifest.engine.patches  # those to the agent too
    return found


def limit_conditions(config: RunConfig) -> Conditions:
    return {
        "max_steps": config.max_steps,
        "max_errors": config.max_errors,
        "solo_mode": config.solo_mode,
    }


def engine_conditions(engine: EngineInfo) -> Conditions:
    found: Conditions = {"engine": str(engine)}
    if engine.fingerprint:
        found["engine.fingerprint"] = engine.fingerprint
    if engine.patches is not None:
        found["engine.patches"] = without_agent_patches(engine.patches)
    return found


def patches_in_play(records: Iterable[TrialRecord]) -> Patches | None:
    """Collect the patches that trials met, fixtures' too. None if the records do not say."""
    known = [record.patches for record in records if record.patches is not None]
    if not known:
        return None
    return without_agent_patches(
        {name: code for patches in known for name, code in patches.items()}
    )


def without_agent_patches(patches: Patches) -> Patches:
    """Leave out patches to the agent, which is under test and may differ from a baseline's."""
    return {name: code for name, code in patches.items() if not name.startswith("tau2.agent.")}


def differences(before: Conditions, now: Conditions) -> list[str]:
    """Describe each difference. A key that only one side has is unknown on the other."""
    found = (difference(in_words(key), before[key], now[key]) for key in before if key in now)
    return [sentence for sentence in found if sentence]


def changed_keys(before: Conditions, now: Conditions) -> list[str]:
    """List those that are not known to be the same."""
    return [key for key in before | now if difference(key, before.get(key), now.get(key))]


def difference(name: str, before: object, now: object) -> str | None:
    """Say how they differ, if they do. A stored one may have its keys and paths masked."""
    if before == now or without_places_in(before) == without_places_in(scrub_json(now)):
        return None
    return f"{name} was {compact(before)} and is now {compact(now)}"


def changed_tasks(before: Iterable[TrialEntry], now: Mapping[TaskKey, TaskDigests]) -> list[str]:
    """Name the tasks whose content has changed, if there are any."""
    changed: dict[TaskKey, None] = {}
    for entry in before:
        key = entry.key.task
        if key in now and entry.digests.differ_from(now[key]):
            changed[key] = None
    if not changed:
        return []
    first, *others = changed
    more = f", along with {count(len(others), 'other task')}" if others else ""
    return [f"{first.name} has changed{more}"]


def in_words(key: str) -> str:
    kind, _, subject = key.partition(":")
    return _IN_WORDS[kind].format(subject) if kind in _IN_WORDS else key


def _model_conditions(key: str, model: ModelConfig | None) -> Conditions:
    found: Conditions = {f"{key}.id": model.id if model else None}
    if model and model.version is not None:
        found[f"{key}.version"] = model.version
    if model and model.params is not None:
        found[f"{key}.params"] = model.params
    if model and model.api_protocol is not None:
        found[f"{key}.api_protocol"] = model.api_protocol
    return found
