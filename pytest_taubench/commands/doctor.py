"""`taubench doctor`: what a run would use, whether it works, and how to fix it."""

import argparse
import functools
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pytest_taubench._plugin.distributed.forkserver import why_not_forkable
from pytest_taubench._plugin.dry_run import Setup, with_setup
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import forget_those_in
from pytest_taubench._util.text import count, whole_line
from pytest_taubench.agents.choice import require_own_agent_can_start
from pytest_taubench.analysis import leaderboard
from pytest_taubench.config.options import given_flags
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.engine.patches import sandbox
from pytest_taubench.engine.shortcuts.status import shortcut_notices, shortcuts_for
from pytest_taubench.llm.asking.preflight import check_with_tools
from pytest_taubench.llm.errors.adaptations import describe
from pytest_taubench.llm.prices import pricing_of
from pytest_taubench.llm.sending.network import load_clients, located
from pytest_taubench.llm.servers import Servers
from pytest_taubench.runner.opening.preflight import probe_of, servers_of
from pytest_taubench.runner.planning.checks import check_plan
from pytest_taubench.runner.planning.own_domains import require_gradable
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import RunDescription
from pytest_taubench.schema.roles import ModelRole, role_name
from pytest_taubench.schema.run_config import RunConfig


def run(options: argparse.Namespace) -> int:
    return with_setup(given_flags(options), _check)


def _check(setup: Setup) -> int:
    settings = setup.settings()
    healthy = _show("engine", _engine)
    plan = _plan(setup, settings) if healthy else None
    roles: list[ModelRole] = [] if settings.built_in else ["agent", "user", "judge"]
    domains = []
    if plan:
        _print("note", "leaderboard", _leaderboard(plan))
        _show_shortcuts(plan)
        roles, domains = plan.required_roles, plan.selection.domains
    else:  # the endpoints can still be checked
        healthy = False
    for role in roles:
        healthy &= _show_role(setup, settings, role, domains)
    if plan and plan.plays_own_agent and "agent" in plan.roles:
        _print("note", "agent", "this model matters only if your agent uses the gateway or chat")
        _show_role(setup, settings, "agent", domains)
        for other in settings.other_models.values():
            _show_role(setup, settings, other.role, domains)
    if any(each.has_knowledge_base for each in domains) and settings.retrieval.has_shell:
        healthy &= _show("sandbox", _sandbox)
    else:
        _print("ok", "sandbox", "not needed for these tasks")
    if plan and healthy:
        healthy = _show("options", functools.partial(_options, plan))
    return 0 if healthy else 1


def _show(subject: str, check: Callable[[], str]) -> bool:
    try:
        _print("ok", subject, check())
    except Refusal as refusal:
        _print("PROBLEM", subject, str(refusal))
        return False
    return True


def _print(state: Literal["ok", "note", "PROBLEM"], subject: str, text: str) -> None:
    print(f"{state:8}{subject:12} {whole_line(text)}")


def _engine() -> str:
    found = find_engine()
    return f"{found.name} {found.version} [{found.fingerprint}] in {found.package}"


def _plan(setup: Setup, settings: Settings) -> Plan | None:
    try:
        plan = setup.plan(settings)
        dataset, selection = plan.dataset, plan.selection
        plan.check_data()
        require_gradable(plan, is_parallel=settings.concurrency > 1)
        forget_those_in(plan.public_texts())
    except Refusal as refusal:
        _print("PROBLEM", "data", str(refusal))
        return None
    tasks = f"{count(len(selection.unsharded), 'task')} of {', '.join(selection.domain_names)}"
    _print("ok", "data", f"{dataset.name} [{dataset.fingerprint}] in {dataset.path}: {tasks}")
    return plan


def _leaderboard(plan: Plan) -> str:
    config = RunConfig.model_validate(plan.settings.public())
    run = RunDescription(
        engine=plan.installed.info(),
        dataset=plan.dataset,
        config=config,
        agent=plan.agent,
        system_prompt_digest=plan.settings.system_prompt_digest,
    )
    chosen = Counter(trial.domain for trial in plan.selection.trials if trial.trial == 0)
    split_sizes = Counter(trial.domain for trial in plan.selection.available)
    text = "scores will compare with the τ³ leaderboard"
    if obstacles := leaderboard.obstacles(run, chosen, split_sizes):
        text = f"scores will NOT compare with the τ³ leaderboard: {'; '.join(obstacles)}"
    if departures := leaderboard.departures(config, chosen):
        text += f". Unlike upstream's advice: {'; '.join(departures)}"
    return text


def _show_shortcuts(plan: Plan) -> None:
    if plan.settings.no_shortcuts:
        _print("note", "shortcuts", "turned off")
        return
    shortcuts = shortcuts_for(plan.settings, plan.selection.domains)
    if problem := why_not_forkable():
        shortcuts.not_applied["forked_workers"] = problem
    else:
        shortcuts.applied.append("forked_workers")
    if shortcuts.applied:
        _print("ok", "shortcuts", ", ".join(shortcuts.applied))
    for notice in shortcut_notices(shortcuts, plan.settings):
        _print("note", "shortcuts", notice)


def _show_role(setup: Setup, settings: Settings, role: ModelRole, domains: list[Domain]) -> bool:
    name = role_name(role)
    try:
        probe = probe_of(located(settings, [role]), role, domains)
        load_clients([probe.endpoint])
        servers = Servers([probe.endpoint], settings.retry_seconds, setup.user_code.api_key)
    except Refusal as refusal:
        _print("PROBLEM", name, str(refusal))
        return False
    healthy = _show(
        name, functools.partial(check_with_tools, probe, servers, solo=settings.solo_mode)
    )
    for note in describe(servers.traits(role).adaptations):
        _print("note", name, f"adapted: {note}")
    if pricing := pricing_of(probe.endpoint):
        rates = f"${pricing.tiers[0].input:g} in, ${pricing.tiers[0].output:g} out"
        _print("note", name, f"prices: {rates} for a million tokens, from {pricing.source}")
    else:
        _print("note", name, "prices: none are known, so give this model prices to see its cost")
    return healthy


def _options(plan: Plan) -> str:
    check_plan(plan, Path.cwd())
    if plan.plays_own_agent:
        require_own_agent_can_start(plan.settings)
    servers_of(plan)
    return " ".join(plan.warnings) or "the gates, the budget and the paths can be used"


def _sandbox() -> str:
    sandbox.check()
    return "srt runs a command"
