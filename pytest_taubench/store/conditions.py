"""The settings that affect scores, for telling whether two runs belong together."""

from collections.abc import Iterable

from pytest_taubench._util.documents import Json
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench._util.text import compact
from pytest_taubench.data.digests import task_differs
from pytest_taubench.schema.roles import AgentKind
from pytest_taubench.schema.task import BANKING, Task

OUR_AGENTS: dict[str, AgentKind] = {
    "own_agent": "own",
    "oracle_agent": "oracle",
    "idle_agent": "idle",
}  # by their labels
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
    found: Json = {"engine": f"{engine['name']} {engine['version']}"}
    if engine.get("fingerprint"):
        found["engine.fingerprint"] = engine["fingerprint"]
    if engine.get("patches") is not None:
        found["engine.patches"] = beside_the_agent(engine["patches"])
    return found


def patches_in_play(records: Iterable[Json]) -> Json | None:
    """Those of fixtures too, which no manifest can know. None if the records do not say."""
    known = [record["patches"] for record in records if record.get("patches") is not None]
    merged = {name: code for patches in known for name, code in patches.items()}
    return beside_the_agent(merged) if known else None


def beside_the_agent(patches: Json) -> Json:
    """A patch to the agent is part of what is under test, so it may differ from a baseline's."""
    return {name: code for name, code in patches.items() if not name.startswith("tau2.agent.")}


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
    config, patches = manifest["config"], manifest["engine"].get("patches")
    return {
        "category": sorted(config["category"]),
        "task_split": config["task_split"].lower(),
        "sample_ids": sorted(config["sample_ids"] or []),
        **{key: config[key] for key in _SELECTION},
        "agent": manifest["agent"],
        "the agent's class": participants(manifest)["agent"],
        **_model("model", config),
        **conditions(manifest),
        **({} if patches is None else {"engine.patches": patches}),
        "replay": config["replay"],
        "tasks": manifest["whole_digest"],
    }


def differences(before: Json, now: Json) -> list[str]:
    """A key that only one side has is unknown on the other, not different.

    `before` may come from a file, where keys are masked.
    """
    return [
        f"{key} was {compact(before[key])} and is now {compact(now[key])}"
        for key in before
        if key in now and before[key] not in (now[key], scrub_json(now[key]))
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


def _model(key: str, config: Json) -> Json:
    model = config[key] or {}
    known = {f"{key}.{name}": model[name] for name in _MODEL_FIELDS if name in model}
    return {f"{key}.id": None} | known
