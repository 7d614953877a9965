"""Describing a plan as a manifest."""

import datetime
import importlib.metadata
from collections import Counter

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.secrets import scrub
from pytest_taubench.agents.source_files import is_code
from pytest_taubench.analysis import notices
from pytest_taubench.analysis.early_stop.claims import needs_whole_tasks
from pytest_taubench.data.catalogue import train_ids
from pytest_taubench.data.digests import task_digests
from pytest_taubench.engine.inspection.user_patches import user_patches
from pytest_taubench.engine.inspection.user_source import source_digest
from pytest_taubench.engine.shortcuts.status import shortcut_notices
from pytest_taubench.runner.opening.agent_changes import agent_files
from pytest_taubench.runner.planning.checks import CheckedPlan
from pytest_taubench.runner.planning.own_domains import describe_own_domain
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.schema.manifest import (
    FORMAT_VERSION,
    NODE_IDS,
    Manifest,
    PlanEntry,
    RandomOrder,
    picking_flag,
)
from pytest_taubench.schema.roles import OTHER_MODELS, TRIAL_ROLE_KEYS
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.schema.task import TrialKey

_TASKS_NAMED = 10


def new_manifest(checked: CheckedPlan, trials: list[TrialKey], filters: list[str]) -> Manifest:
    """Describe the run of these trials, which are the ones that pytest's `filters` kept."""
    plan = checked.plan
    selection, subset, picked_by = plan.selection, _subset(plan), None
    if len(trials) < len(plan.tested):
        in_words = ["the node ids given" if each == NODE_IDS else each for each in filters]
        subset += in_words or ["those that a conftest or plugin kept"]
        picked_by = picking_flag(filters)
    digest, files = _agent_digest(plan), agent_files(plan)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        plugin_version=importlib.metadata.version("pytest-taubench"),
        created=datetime.datetime.now().astimezone().isoformat(timespec="milliseconds"),
        engine=plan.installed.info(),
        dataset=plan.dataset.model_copy(),
        config=_config(plan),
        agent=plan.agent,
        agent_origin=_agent_origin(plan, digest, files),
        agent_digest=digest,
        agent_files=files,
        system_prompt_digest=plan.settings.system_prompt_digest,
        plan=_entries(plan, set(trials)),
        whole_digest=short_digest([trial.sample_id for trial in selection.unsharded]),
        all_shards_digest=selection.all_shards_digest,
        subset=subset,
        pytest_filters=filters,
        picked_by=picked_by,
        split_sizes=dict(Counter(trial.domain for trial in selection.available)),
        shortcuts=checked.shortcuts,
        notices=notices.of_agent(plan.agent),
        other_usage={},
        order=_order(plan),
        stopped=None,
        other_failures=0,
    )
    plan.source.describe(manifest)
    manifest.notices += [*plan.warnings, *shortcut_notices(checked.shortcuts, plan.settings)]
    return manifest


def describe_user_code(manifest: Manifest, plan: Plan) -> None:
    """Add what only the loaded engine can tell: the user's patches and own domains."""
    engine = plan.prepared_engine()
    own = [domain for domain in plan.selection.domains if not domain.is_standard]
    manifest.engine.patches = user_patches()
    manifest.dataset.own_domains = {domain.name: engine.digest_of(domain) for domain in own}
    manifest.dataset.own_domain_details = {
        domain.name: describe_own_domain(plan, domain) for domain in plan.own_domains
    }


def _order(plan: Plan) -> RandomOrder | None:
    settings = plan.settings
    if not settings.stop_early:
        return None
    return RandomOrder(seed=settings.seed, by_task=needs_whole_tasks(settings.gates))


def _agent_digest(plan: Plan) -> str | None:
    if plan.settings.agent_command:
        return short_digest(scrub(plan.settings.agent_command))
    return source_digest(*plan.user_code.agent_hooks) if plan.plays_own_agent else None


def _agent_origin(plan: Plan, digest: str | None, files: dict[str, str] | None) -> str | None:
    if files is None:
        return None
    code = sorted(each for name, each in files.items() if is_code(name))
    return f"{plan.own_agents_name} [{short_digest([digest, code])[:8]}]"


def _entries(plan: Plan, chosen: set[TrialKey]) -> list[PlanEntry]:
    selection = plan.selection
    positions = {trial.task: position for position, trial in enumerate(selection.unsharded)}
    digests = {key: task_digests(task) for key, task in selection.definitions.items()}
    absent = _never_stored(plan, chosen)
    entries = [
        PlanEntry.of(
            trial, digests[trial.task], positions[trial.task], never_stored=trial in absent
        )
        for trial in selection.trials
        if trial in chosen or trial in absent
    ]
    for_training = {each.name: train_ids(plan.splits_of(each)) for each in selection.domains}
    for entry in entries:
        ids = for_training[entry.domain]
        entry.held_out = ids is not None and entry.task_id not in ids
    return entries


def _never_stored(plan: Plan, chosen: set[TrialKey]) -> set[TrialKey]:
    """Pick the trials that a replay's source lacks. They go with their task's others."""
    absent = set(plan.selection.trials) - set(plan.tested)
    if chosen and len(chosen) == len(plan.tested):
        return absent
    keys = {trial.task for trial in chosen}
    return {trial for trial in absent if trial.task in keys}


def _subset(plan: Plan) -> list[str]:
    settings, selection, subset = plan.settings, plan.selection, []
    if settings.limit:
        subset.append(f"the first {settings.limit} of each domain")
    # A sample of more tasks than were chosen has left none out.
    if settings.sample and settings.sample <= len(selection.unsharded) < len(selection.available):
        subset.append(f"a random {settings.sample} of each domain, by seed {settings.seed}")
    if names := settings.sample_ids:
        more = " and more" if len(names) > _TASKS_NAMED else ""
        subset.append(f"tasks {', '.join(names[:_TASKS_NAMED])}{more}")
    return subset


def _config(plan: Plan) -> RunConfig:
    """Store the settings, with only the models that take part."""
    options = plan.settings.public()
    for role, key in TRIAL_ROLE_KEYS.items():
        if role not in plan.roles and not (role == "agent" and plan.settings.built_in):
            options[key] = None
    if not plan.plays_own_agent:
        options.pop(OTHER_MODELS, None)
    return RunConfig.model_validate(options)
