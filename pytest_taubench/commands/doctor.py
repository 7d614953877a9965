"""`taubench doctor`: what a run would use, whether it works, and how to mend it."""

import argparse
import contextlib
import functools
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import forget_those_in
from pytest_taubench._util.text import count, one_line
from pytest_taubench.analysis import leaderboard
from pytest_taubench.config.options import given_flags
from pytest_taubench.config.settings import Settings
from pytest_taubench.llm import preflight
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.exchange import Defaults, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.runner.plan import Planner
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import BANKING, TELECOM_DOMAINS

if TYPE_CHECKING:
    from pytest_taubench._plugin.inspecting import Setup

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
    from pytest_taubench._plugin.inspecting import with_setup

    return with_setup(given_flags(options), _check)


def _check(setup: "Setup") -> int:
    settings = setup.settings()
    planner: Planner | None = None

    def engine() -> str:
        nonlocal planner
        planner = setup.planner(settings)
        found = planner.installed
        return f"{found.name} {found.version} [{found.fingerprint}] in {found.package}"

    healthy = _show("engine", engine)
    if planner and (healthy := _show("data", lambda: _data(planner))):
        _show("leaderboard", lambda: _leaderboard(planner), fine="note")
        roles, domains = planner.required_roles, planner.selection.domains
    else:  # the endpoints can still be checked
        roles, domains = ([] if settings.built_in else ["agent", "user", "judge"]), []
    for role in roles:
        calls_tools = role == "agent" or (
            role == "user" and bool({BANKING, *TELECOM_DOMAINS} & set(domains))
        )
        healthy &= _show(role, functools.partial(_role, settings, role, calls_tools))
    if BANKING in domains and settings.retrieval.has_shell:
        healthy &= _show("sandbox", _sandbox)
    else:
        _show("sandbox", lambda: "not needed for these tasks")
    if planner and healthy:
        healthy = _show("options", lambda: _options(planner))
    return 0 if healthy else 1


def _show(subject: str, check: Callable[[], str], fine: str = "ok") -> bool:
    try:
        healthy, text = True, check()
    except Refusal as refusal:
        healthy, text = False, str(refusal)
    print(f"{fine if healthy else 'PROBLEM':8}{subject:12} {one_line(text, 2000)}")
    return healthy


def _data(planner: Planner) -> str:
    selection, dataset = planner.selection, planner.dataset
    planner.check_data()
    forget_those_in(planner.public_texts())
    tasks = f"{count(len(selection.unsharded), 'task')} of {', '.join(selection.domains)}"
    return f"{dataset['name']} [{dataset['fingerprint']}] in {dataset['path']}: {tasks}"


def _leaderboard(planner: Planner) -> str:
    selection = planner.selection
    manifest = {
        "config": planner.settings.public(),
        "engine": planner.installed.public(),
        "dataset": planner.dataset,
        "agent": planner.agent,
        "split_sizes": Counter(task.domain for task in selection.available),
    }
    chosen = Counter(task.domain for task in selection.tasks if task.trial == 0)
    text = "scores will compare with the τ³ leaderboard"
    if obstacles := leaderboard.obstacles(manifest, chosen):
        text = f"scores will NOT compare with the τ³ leaderboard: {'; '.join(obstacles)}"
    if departures := leaderboard.departures(planner.settings.public()):
        text += f". Unlike upstream's advice: {'; '.join(departures)}"
    return text


def _role(settings: Settings, role: ModelRole, calls_tools: bool) -> str:
    endpoint = settings.endpoint(role)
    dropped = preflight.check(endpoint, Meter())["dropped"]
    found = f"{endpoint} answers" + (f" (without {', '.join(dropped)})" if dropped else "")
    if not calls_tools:
        return found
    fix = "Turn on the server's tool parser (vLLM: --enable-auto-tool-choice, --tool-call-parser)."
    with contextlib.closing(ChatModel(endpoint, preflight.RETRY_POLICY)) as model:
        try:
            reply = model.complete(_TOOL_REQUEST, Meter())
        except TrialError as fault:
            raise Refusal(f"{found}, but not with tools: {fault.message} {fix}") from None
    if not reply.calls:
        raise Refusal(f"{found}, but made no tool call: {one_line(reply.text or '', 100)!r}. {fix}")
    return f"{found}, and calls tools"


def _options(planner: Planner) -> str:
    from pytest_taubench.runner.prepare import Opening

    Opening(planner, Path.cwd())
    return " ".join(planner.warnings) or "the gates, the budget and the paths can be used"


def _sandbox() -> str:
    from pytest_taubench.engine import sandbox

    sandbox.check()
    return "srt runs a command"
