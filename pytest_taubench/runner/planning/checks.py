"""The checks that need neither the tests nor a model, so that no worker starts in vain."""

import contextlib
import datetime
import os
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import some_of
from pytest_taubench.analysis.gates import require_checkable, require_fair_selection
from pytest_taubench.config.endpoint import NO_VERSION, variable
from pytest_taubench.config.settings import Settings
from pytest_taubench.config.system_prompt import POLICY
from pytest_taubench.engine.shortcuts.status import shortcuts_for
from pytest_taubench.llm.sending.network import located
from pytest_taubench.runner.planning.open_files import allow_open_files
from pytest_taubench.runner.planning.own_domains import drafts_among
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.runner.planning.reused_run import ReusedRun, reused_run
from pytest_taubench.schema.manifest import Shortcuts
from pytest_taubench.schema.roles import other_name, role_key
from pytest_taubench.store.baseline_copy import read_baseline_copy
from pytest_taubench.store.errors import Damaged
from pytest_taubench.store.layout import RUNS, holds_a_run, require_no_foreign_files
from pytest_taubench.store.load import read_outcomes
from pytest_taubench.store.run import Run

_TOKENS_OF_A_FIRST_PROMPT = 4000


@dataclass(frozen=True)
class CheckedPlan:
    plan: Plan
    folder: Path
    baseline: Run | None
    shortcuts: Shortcuts
    reused: ReusedRun | None = None


def check_plan(plan: Plan, cwd: Path) -> CheckedPlan:
    settings = plan.settings = located(plan.settings, plan.roles)
    folder = settings.out or cwd / RUNS / _new_name()
    for role in plan.required_roles:
        settings.endpoint(role, needs_key=not settings.reuse)  # the preflight knows if it is asked
    for other in settings.other_models.values() if plan.plays_own_agent else ():
        settings.endpoint("agent", needs_key=False)
        settings.endpoint(other.role, needs_key=not settings.reuse)
    if settings.system_prompt and plan.plays_own_agent:
        raise Refusal(
            "--taubench-system-prompt is for the stock agent, and this run has your own, which "
            "writes its own prompt. Drop one of them."
        )
    require_usable_gates(plan)
    allow_open_files(settings, plan.endpoints, len(plan.tested))
    require_unused(folder, settings)
    if settings.html:
        _require_writable(settings.html)
    baseline = baseline_of(settings)
    require_fair_selection(settings.gates, plan.source.picked_by, str(settings.replay))
    _add_warnings(plan)
    if plan.user_code.domain_hooks.register:  # which may patch tau2, and so rule shortcuts out
        plan.prepared_engine()
    shortcuts = shortcuts_for(settings, plan.selection.domains)
    return CheckedPlan(plan, folder, baseline, shortcuts, reused_run(settings))


def baseline_of(settings: Settings) -> Run | None:
    if settings.keeps_baseline and settings.out:
        with contextlib.suppress(Damaged):  # the original may still be there
            return read_baseline_copy(settings.out)
    return read_outcomes(Path(settings.gates.baseline)) if settings.gates.baseline else None


def require_usable_gates(plan: Plan) -> None:
    settings = plan.settings
    tasks = [trial.task for trial in plan.selection.unsharded]
    require_checkable(settings.gates, plan.selection.domain_names, tasks, settings.trials)
    if settings.stop_early:
        _require_a_verdict_to_stop_at(settings)


def require_unused(folder: Path, settings: Settings) -> None:
    require_no_foreign_files(folder)
    if holds_a_run(folder) and not settings.resume:
        raise Refusal(
            f"{folder} already holds a run, which is never overwritten. "
            "Add --taubench-resume to finish it, or choose another --taubench-out."
        )


def _require_a_verdict_to_stop_at(settings: Settings) -> None:
    if not settings.gates:
        raise Refusal(
            "--taubench-stop-early stops once a gate's verdict is sure, and this run has no gate. "
            "Give --taubench-fail-under or --taubench-baseline."
        )
    if settings.shard and settings.shard.total > 1:
        raise Refusal(
            "--taubench-stop-early cannot stop a lone shard, since only the merge has a verdict. "
            "Drop one of them; -n and --taubench-concurrency both work with an early stop."
        )


def _new_name() -> str:
    return f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def _require_writable(path: Path) -> None:
    existing = next(parent for parent in path.parents if parent.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise Refusal(f"cannot write {path}: {existing} is not a writable folder.")


def _add_warnings(plan: Plan) -> None:
    settings = plan.settings
    if settings.prompt_template and POLICY not in settings.prompt_template:
        plan.warnings.append(
            f"{settings.system_prompt} has no {POLICY}, so the agent is not shown the policy."
        )
    for endpoint in plan.endpoints:
        if endpoint.tpm and endpoint.tpm < _TOKENS_OF_A_FIRST_PROMPT:
            plan.warnings.append(
                f"{role_key(endpoint.role)} has a tpm of less than one prompt's tokens, so a "
                "request may wait a minute. To limit requests, give rpm."
            )
        if settings.reuse and not endpoint.may_be_reused:
            name = other_name(endpoint.role) or "the model under test"
            why = NO_VERSION.format(endpoint.id, variable(endpoint.role, "version"))
            plan.warnings.append(f"{name} is asked every time, since {why}")
    if drafts := drafts_among(plan):
        plan.warnings.append(f"these tasks are still marked as drafts: {some_of(drafts, 5)}.")
    if settings.gates and "user" in plan.roles and not settings.simulator_named:
        plan.warnings.append(
            "this gated run names no simulator, so the model under test plays the "
            "customer too, and it changes with each candidate. Give --taubench-user-model."
        )
