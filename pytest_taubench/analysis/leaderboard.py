"""Whether a run's scores can be set beside the τ³ leaderboard's."""

import re

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import count
from pytest_taubench.config.options import DEFAULT_MAX_ERRORS, DEFAULT_MAX_STEPS
from pytest_taubench.data.fingerprint import TAU3
from pytest_taubench.schema.task import STANDARD_DOMAINS

REFERENCE_FINGERPRINT = "f897707a61560fa8"  # of tau2 1.0.1, and of upstream's main branch
# From upstream's docs/leaderboard-submission.md.
_ADVISED_SIMULATOR = "gpt-5.2"
_ADVISED_TRIALS = 4


def obstacles(manifest: Json, domains: dict[str, int]) -> list[str]:
    """Why they cannot. `domains` counts tasks."""
    config, sizes = manifest["config"], manifest["split_sizes"]
    partial = [name for name, tasks in domains.items() if tasks != sizes.get(name)]
    foreign = [name for name in domains if name not in STANDARD_DOMAINS or "workflow" in name]
    limits = (config["max_steps"], config["max_errors"])
    found = {
        f"the data is not {TAU3}": manifest["dataset"]["name"] != TAU3,
        f"the split is {config['task_split']}": config["task_split"].lower() != "base",
        f"only part of {', '.join(partial)} was selected": partial,
        f"{', '.join(foreign)} is not on it": foreign,
        "the agent is not tau2's own": manifest["agent"] != "model",
        "this is solo mode": config["solo_mode"],
        "the limits are not the defaults": limits != (DEFAULT_MAX_STEPS, DEFAULT_MAX_ERRORS),
        "this is a replay": config["replay"],
    }
    return _engine_obstacles(manifest["engine"]) + [text for text, holds in found.items() if holds]


def departures(config: Json) -> list[str]:
    """From upstream's advice, which the leaderboard does not insist on."""
    if not (simulator := (config["user_model"] or {}).get("id")):
        return []
    found = []
    # With a gateway's prefix, or as a dated snapshot.
    if not re.fullmatch(rf"(.*[/.:])?{re.escape(_ADVISED_SIMULATOR)}(-[\d-]+)?", simulator.lower()):
        found.append(f"the simulator is {simulator}, not {_ADVISED_SIMULATOR}")
    if config["trials"] < _ADVISED_TRIALS:
        found.append(f"{count(config['trials'], 'trial')} of each task, not {_ADVISED_TRIALS}")
    return found


def _engine_obstacles(engine: Json) -> list[str]:
    name, fingerprint = f"{engine['name']} {engine['version']}", engine.get("fingerprint")
    if fingerprint == REFERENCE_FINGERPRINT:
        return []
    if name != "tau2 1.0.1":
        return [f"the engine is {name}, not tau2 1.0.1"]
    if fingerprint:  # release 0.1 stored none
        return [f"the engine calls itself {name}, but its code differs (fingerprint {fingerprint})"]
    return []
