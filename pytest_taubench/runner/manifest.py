"""A run's manifest, `run.json`: what was planned, and under which conditions."""

import datetime
import importlib.metadata
from collections import Counter

from pytest_taubench._util.documents import Json, digest
from pytest_taubench.analysis.report import agent_notice, participant_notices
from pytest_taubench.config.endpoint import ROLE_KEYS
from pytest_taubench.data.digests import task_digests
from pytest_taubench.engine.user_patches import user_patches
from pytest_taubench.engine.user_source import source_digest
from pytest_taubench.runner.plan import Planner
from pytest_taubench.schema.task import STANDARD_DOMAINS, Task
from pytest_taubench.store.folder import FORMAT_VERSION


def new_manifest(planner: Planner, tasks: list[Task], narrowed_by: list[str]) -> Json:
    """`tasks` are the ones that pytest selected, and `narrowed_by` its filters."""
    selection, stored = planner.selection, planner.stored
    subset = _subset(planner)
    if len(tasks) < len(planner.tested):
        subset += narrowed_by or ["those that a conftest or plugin kept"]
    stored_notices = participant_notices(stored.participants) if stored else []
    return {
        "format_version": FORMAT_VERSION,
        "plugin_version": importlib.metadata.version("pytest-taubench"),
        "created": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "engine": planner.installed.public(),
        "dataset": planner.dataset,
        "config": _config(planner),
        "agent": planner.agent,
        "agent_digest": source_digest(*planner.agent_hooks) if planner.plays_own_agent else None,
        "participants": stored and stored.participants,
        "plan": _plan(planner, set(tasks)),
        "whole_digest": digest([task.sample_id for task in selection.unsharded])[:16],
        "all_shards_digest": selection.all_shards_digest,
        "subset": subset,
        "pytest_filters": narrowed_by,
        "source_gap": stored and stored.gap,
        "split_sizes": dict(Counter(task.domain for task in selection.available)),
        "notices": [*agent_notice(planner.agent), *stored_notices, *planner.warnings],
        "other_usage": {},
        "stopped": None,
        "failed_tests": [],
        "other_failures": 0,
    }


def describe_code(manifest: Json, planner: Planner) -> None:
    """Add what only the loaded engine can tell: the user's patches and own domains."""
    engine, domains = planner.engine, planner.selection.domains
    engine.prepare(domains)
    own = [domain for domain in domains if domain not in STANDARD_DOMAINS]
    manifest["engine"] = manifest["engine"] | {"patches": user_patches()}
    manifest["dataset"] = manifest["dataset"] | {
        "own_domains": {domain: digest(engine.own_domain_texts(domain))[:16] for domain in own}
    }


def _plan(planner: Planner, chosen: set[Task]) -> list[Json]:
    selection = planner.selection
    position = {(t.domain, t.task_id): n for n, t in enumerate(selection.unsharded)}
    digests = {key: task_digests(task) for key, task in selection.definitions.items()}
    absent = _never_stored(planner, chosen)
    return [
        {
            **task.identity(),
            "position": position[task.domain, task.task_id],
            **digests[task.domain, task.task_id],
            "idle_passes": None,
            **({"never_stored": True} if task in absent else {}),
        }
        for task in selection.tasks
        if task in chosen or task in absent
    ]


def _never_stored(planner: Planner, chosen: set[Task]) -> set[Task]:
    """The trials that a replay's source lacks. Having no test, they go with their task's others."""
    absent = set(planner.selection.tasks) - set(planner.tested)
    if chosen and len(chosen) == len(planner.tested):
        return absent
    names = {task.task_name for task in chosen}
    return {task for task in absent if task.task_name in names}


def _subset(planner: Planner) -> list[str]:
    settings = planner.settings
    subset = list(planner.stored.subset) if planner.stored else []
    if settings.task_split.lower() not in ("base", "full") and not planner.stored:
        subset.append(f"split {settings.task_split}")
    if settings.limit:
        subset.append(f"the first {settings.limit} of each domain")
    if names := settings.sample_ids:
        subset.append(f"tasks {', '.join(names[:10])}{' and more' * (len(names) > 10)}")
    return subset


def _config(planner: Planner) -> Json:
    config = planner.settings.public()
    earlier = planner.stored.config if planner.stored else {}
    for role, key in ROLE_KEYS.items():
        if role not in planner.roles and not (role == "agent" and planner.settings.built_in):
            config[key] = earlier.get(key)
    kept = ("task_split", "seed", "retrieval_variant", "retrieval_kwargs")
    return config | {key: earlier[key] for key in kept if key in earlier}
