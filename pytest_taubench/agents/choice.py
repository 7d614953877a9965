"""Which agent a run plays."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytest_taubench._util.errors import require_mcp
from pytest_taubench.agents.scripted import ScriptedAgent
from pytest_taubench.config import system_prompt
from pytest_taubench.config.options import LOOPBACK
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.playing.play import Agent, llm_agent
from pytest_taubench.engine.playing.roles import bind_models
from pytest_taubench.schema.roles import ModelRole

if TYPE_CHECKING:
    from pytest_taubench.agents.python.context import AgentContext


def choose_agent(
    settings: Settings, hook: "Callable[[AgentContext], Any] | None", warn: Callable[[str], None]
) -> Agent:
    """Make the run's agent. The user's own kinds are imported only for a run that has one."""
    if settings.built_in:
        return ScriptedAgent(settings.built_in)
    if settings.agent_command:
        from pytest_taubench.agents.command.agent import CommandAgent

        return CommandAgent(settings.agent_command, settings.listen)
    if hook:
        from pytest_taubench.agents.python.agent import PythonAgent

        return PythonAgent(hook, settings.listen, warn)
    return StockAgent()


def require_own_agent_can_start(settings: Settings) -> None:
    """Refuse an own agent that cannot start on this machine. Each process that plays checks."""
    from pytest_taubench.agents.command.process import require_runnable
    from pytest_taubench.agents.servers.listener import listen_on

    if settings.agent_command:
        require_mcp("--taubench-agent-command")
        require_runnable(settings.agent_command)
    if settings.listen != LOOPBACK:
        listen_on(settings.listen).close()


class StockAgent:
    def responders(self, trial: TrialContext) -> dict[ModelRole, Responder]:
        return bind_models(trial, calls_only=trial.settings.solo_mode)

    def build(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> Any:
        prompt = None
        if template := trial.settings.prompt_template:
            ticket = trial.definition.get("ticket") if trial.settings.solo_mode else None
            prompt = system_prompt.filled(template, policy, ticket)
        return llm_agent(trial, tools, policy, prompt)

    def close(self) -> None:
        pass
