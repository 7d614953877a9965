"""`taubench doctor`: what a run would use, whether it works, and how to mend it."""

import argparse
import contextlib
import functools
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import forget_those_in
from pytest_taubench._util.text import count, one_line
from pytest_taubench.analysis import leaderboard
from pytest_taubench.config.options import given_flags
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine import sandbox
from pytest_taubench.engine.installed import find_engine
from pytest_taubench.engine.shortcuts.status import shortcut_notices, shortcuts_for
from pytest_taubench.llm import preflight
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.exchange import Defaults, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.runner.checks import check_plan
from pytest_taubench.runner.plan import Plan
from pytest_taubench.schema.manifest import RunDescription
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.schema.task import BANKING, TELECOM_DOMAINS

if TYPE_CHECKING:
    from pytest_taubench._plugin.dry_run import Setup

_TOOL_REQUEST = Request(
    [{"role": "user", "content": "Look up order 42 with the tool."}],
    [
        {
            "type": "function",
            "function": {
                "name": "get_order",
                "description": "Look up an order.",
                "parameters": {
                    "type": "object",
                    "properties": {"order_id": {"type": "string"}},
                    "required": ["order_id"],
                },
            },
        }
    ],
    Defaults(temperature=0.0, tool_choice="auto", max_tokens=2048),
)


def run(options: argparse.Namespace) -> int:
    from pytest_taubench._plugin.dry_run import with_setup

    return with_setup(given_flags(options), _check)


def _check(setup: "Setup") -> int:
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
    customer_has_tools = not {BANKING, *TELECOM_DOMAINS}.isdisjoint(domains)
    for role in roles:
        calls_tools = role == "agent" or (role == "user" and customer_has_tools)
        healthy &= _show(role, functools.partial(_role, settings, role, calls_tools))
    if BANKING in domains and settings.retrieval.has_shell:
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
    print(f"{state:8}{subject:12} {one_line(text, 2000)}")


def _engine() -> str:
    found = find_engine()
    return f"{found.name} {found.version} [{found.fingerprint}] in {found.package}"


def _plan(setup: "Setup", settings: Settings) -> Plan | None:
    try:
        plan = setup.plan(settings)
        dataset, selection = plan.dataset, plan.selection
        plan.check_data()
        forget_those_in(plan.public_texts())
    except Refusal as refusal:
        _print("PROBLEM", "data", str(refusal))
        return None
    tasks = f"{count(len(selection.unsharded), 'task')} of {', '.join(selection.domains)}"
    _print("ok", "data", f"{dataset.name} [{dataset.fingerprint}] in {dataset.path}: {tasks}")
    return plan


def _leaderboard(plan: Plan) -> str:
    config = RunConfig.model_validate(plan.settings.public())
    run = RunDescription(
        engine=plan.installed.info(), dataset=plan.dataset, config=config, agent=plan.agent
    )
    chosen = Counter(task.domain for task in plan.selection.tasks if task.trial == 0)
    split_sizes = Counter(task.domain for task in plan.selection.available)
    text = "scores will compare with the τ³ leaderboard"
    if obstacles := leaderboard.obstacles(run, chosen, split_sizes):
        text = f"scores will NOT compare with the τ³ leaderboard: {'; '.join(obstacles)}"
    if departures := leaderboard.departures(config):
        text += f". Unlike upstream's advice: {'; '.join(departures)}"
    return text


def _show_shortcuts(plan: Plan) -> None:
    from pytest_taubench._plugin.distributed.forkserver import why_not_forkable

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
    for notice in shortcut_notices(shortcuts):
        _print("note", "shortcuts", notice)


def _role(settings: Settings, role: ModelRole, calls_tools: bool) -> str:
    endpoint = settings.endpoint(role)
    dropped = preflight.check(endpoint, Meter()).dropped
    found = f"{endpoint} answers" + (f" (without {', '.join(dropped)})" if dropped else "")
    if not calls_tools:
        return found
    fix = "Turn on the server's tool parser (vLLM: --enable-auto-tool-choice, --tool-call-parser)."
    with contextlib.closing(ChatModel(endpoint, preflight.RETRY_POLICY)) as model:
        try:
            reply = model.complete(_TOOL_REQUEST, Meter())
        except TrialError as error:
            raise Refusal(f"{found}, but not with tools: {error.message} {fix}") from None
    if not reply.calls:
        raise Refusal(f"{found}, but made no tool call: {one_line(reply.text or '', 100)!r}. {fix}")
    return f"{found}, and calls tools"


def _options(plan: Plan) -> str:
    check_plan(plan, Path.cwd())
    return " ".join(plan.warnings) or "the gates, the budget and the paths can be used"


def _sandbox() -> str:
    sandbox.check()
    return "srt runs a command"
