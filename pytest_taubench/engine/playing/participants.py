"""tau2's own agent and simulator, set to ask our responders."""

from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.playing.generate import llm_name
from pytest_taubench.schema.roles import ModelRole


def llm_agent(trial: TrialContext, tools: list[Any], policy: str, prompt: str | None = None) -> Any:
    """`prompt` takes the place of its system prompt."""
    from tau2.agent.llm_agent import LLMAgent, LLMSoloAgent

    arguments = {"tools": tools, "domain_policy": policy, **_asking("agent")}
    agent_class = LLMAgent
    if trial.settings.solo_mode:
        agent_class, arguments["task"] = LLMSoloAgent, trial.parsed_task
    if prompt is not None:
        agent_class = type(agent_class.__name__, (agent_class,), {"system_prompt": prompt})
    return agent_class(**arguments)


def admit_to_solo_mode(agent: object) -> None:
    """There, the orchestrator insists on its own agent class."""
    from tau2.agent.llm_agent import LLMSoloAgent

    agent.__class__ = type("OwnSoloAgent", (type(agent), LLMSoloAgent), {})


def user_simulator(trial: TrialContext, environment: Any) -> Any:
    from tau2.user.user_simulator import DummyUser, UserSimulator

    if trial.settings.solo_mode:
        return DummyUser()
    task = trial.parsed_task
    tools = _user_tools(environment, getattr(task, "user_tools", None))
    return UserSimulator(instructions=str(task.user_scenario), tools=tools, **_asking("user"))


def _asking(role: ModelRole) -> Json:
    return {"llm": llm_name(role), "llm_args": {"temperature": 0.0}}


def _user_tools(environment: Any, include: list[str] | None) -> list[Any] | None:
    """None, never an empty list: it selects the simulator's guidelines."""
    arguments = {} if include is None else {"include": include}
    try:
        return environment.get_user_tools(**arguments) or None
    except ValueError:  # no user tools, or unknown ones: as tau2 does
        return None
