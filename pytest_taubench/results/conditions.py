"""The settings that affect scores, for telling whether two runs belong together."""

from typing import Any

from pytest_taubench.basics.documents import Json
from pytest_taubench.basics.secrets import may_be_masked_form
from pytest_taubench.basics.text import compact
from pytest_taubench.tasks.digests import task_differs
from pytest_taubench.tasks.task import BANKING, Task

_MODEL_FIELDS = ("id", "params", "api_protocol")
_SELECTION = ("limit", "trials", "seed")


def conditions(manifest: Json) -> Json:
    """What a run was measured under, apart from the model under test and the choice of tasks."""
    config, dataset = manifest["config"], manifest["dataset"]
    found = {key: config[key] for key in ("max_steps", "max_errors", "solo_mode")}
    found |= engine_conditions(manifest["engine"])
    for part, fingerprint in dataset["parts"].items():
        found[f"data ({part})"] = fingerprint[:16]
    for domain, fingerprint in dataset.get("own_domains", {}).items():
        found[f"the policy, tools or database of {domain}"] = fingerprint
    if BANKING in dataset["parts"]:
        found |= {key: config[key] for key in ("retrieval_variant", "retrieval_kwargs")}
    for key in ("user_model", "judge_model", "embedding_model", "reranker_model"):
        found |= _model(key, config)
    return found | {"the simulator's class": participants(manifest)["user"]}


def engine_conditions(engine: Json) -> Json:
    """Release 0.1 stored only the name and the version."""
    known = {f"engine.{key}": engine.get(key) for key in ("fingerprint", "patches")}
    known = {key: value for key, value in known.items() if value is not None}
    return {"engine": f"{engine['name']} {engine['version']}"} | known


def participants(manifest: Json) -> dict[str, str]:
    """tau2's names for the agent and the simulator. A replay keeps those of its source."""
    if stored := manifest.get("participants"):
        return dict(stored)
    agent = "llm_agent" if manifest["agent"] == "model" else f"{manifest['agent']}_agent"
    if manifest["config"]["solo_mode"]:
        return {"agent": f"{agent}_solo", "user": "dummy_user"}
    return {"agent": agent, "user": "user_simulator"}


def sees_the_solution(agent: str) -> bool:
    return "gt" in agent.split("_")  # as in llm_agent_gt and llm_agent_solo_gt


def describe_agent(agent: str) -> str:
    return f"{agent}, which is shown the solution" if sees_the_solution(agent) else agent


def identity(manifest: Json) -> Json:
    """All that must be equal for two sets of results to be parts of one run."""
    config = manifest["config"]
    return {
        "category": sorted(config["category"]),
        "task_split": config["task_split"].lower(),
        "sample_ids": sorted(config["sample_ids"] or []),
        **{key: config[key] for key in _SELECTION},
        "agent": manifest["agent"],
        "the agent's class": participants(manifest)["agent"],
        **_model("model", config),
        **conditions(manifest),
        "replay": config["replay"],
        "tasks": manifest["whole_digest"],
    }


def differences(before: Json, now: Json) -> list[str]:
    """A key that only one side has is unknown on the other, not different."""
    return [
        f"{key} was {compact(before[key])} and is now {compact(now[key])}"
        for key in before
        if key in now and not _may_be_same(before[key], now[key])
    ]


def changed_tasks(before: list[Json], now: list[Json]) -> list[str]:
    """A sentence that names them, if there are any. Each entry has a task's ids and digests."""
    current = {(entry["domain"], entry["task_id"]): entry for entry in now}
    changed = {
        Task(*key).name: None
        for entry in before
        if task_differs(entry, current.get(key := (entry["domain"], entry["task_id"]), {}))
    }
    if not changed:
        return []
    first, *others = changed
    return [f"{first} has changed" + (f", as have {len(others)} more tasks" if others else "")]


def _may_be_same(stored: Any, now: Any) -> bool:
    """What was masked on its way to a file is unknown too."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return stored.keys() == now.keys() and all(_may_be_same(stored[k], now[k]) for k in stored)
    if isinstance(stored, list) and isinstance(now, list):
        return len(stored) == len(now) and all(map(_may_be_same, stored, now))
    if isinstance(stored, str) and isinstance(now, str):
        return may_be_masked_form(stored, now)
    return bool(stored == now)


def _model(key: str, config: Json) -> Json:
    model = config[key] or {}
    known = {f"{key}.{name}": model[name] for name in _MODEL_FIELDS if name in model}
    return {f"{key}.id": None} | known
