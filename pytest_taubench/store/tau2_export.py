"""tau2's own results format, one file for each domain, since task ids recur across domains."""

import json

from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import atomic
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench.analysis.gates import PICKING_BY_OUTCOME
from pytest_taubench.schema.task import BANKING
from pytest_taubench.store.conditions import participants
from pytest_taubench.store.folder import Run, export_path


def write_tau2_results(run: Run) -> None:
    definitions = run.definitions()
    picked_by = [flag for flag in run.manifest["subset"] if flag in PICKING_BY_OUTCOME]
    for domain in dict.fromkeys(task.domain for task in run.plan):
        with atomic(export_path(run.folder, domain)) as file:
            policy, separator = "", b""
            file.write(b'{"simulations": [')
            for task in run.plan:  # one at a time, so that memory does not grow with the run
                if task.domain == domain and (found := run.simulation(task)):
                    errored = run.records.get(task, {}).get("status") == "error"
                    if errored or not found.get("reward_info"):  # tau2's metrics leave these out
                        found |= {"termination_reason": "infrastructure_error", "reward_info": None}
                    policy = policy or found.get("policy") or ""
                    file.write(separator + json.dumps(found).encode())
                    separator = b", "
            rest = {
                "timestamp": run.manifest["created"],
                "info": _info(run, domain, policy),
                "tasks": [task for (name, _), task in definitions.items() if name == domain],
                # tau2 ignores this key. We read it when the file is a baseline or is replayed.
                "taubench": {"engine": run.manifest["engine"], "picked_by": picked_by},
            }
            file.write(b"], " + json.dumps(scrub_json(rest)).encode().removeprefix(b"{"))


def _info(run: Run, domain: str, policy: str) -> Json:
    config = run.config
    labels, banking = participants(run.manifest), domain == BANKING

    def participant(implementation: str, model: Json | None) -> Json:
        model = model or {}
        arguments = {"temperature": 0.0, **model.get("params", {})}
        return {"implementation": implementation, "llm": model.get("id"), "llm_args": arguments}

    return {
        "git_commit": "unknown",
        "num_trials": config["trials"],
        "max_steps": config["max_steps"],
        "max_errors": config["max_errors"],
        "seed": config["seed"],
        "agent_info": participant(labels["agent"], config["model"]),
        "user_info": participant(labels["user"], config["user_model"]),
        "environment_info": {"domain_name": domain, "policy": policy},
        "retrieval_config": config["retrieval_variant"] if banking else None,
        "retrieval_config_kwargs": config["retrieval_kwargs"] if banking else None,
    }
