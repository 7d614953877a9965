"""Playing one conversation through tau2's orchestrator."""

import contextlib
import datetime
import random
import time
import uuid
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import describe_exception
from pytest_taubench.engine import environments, roles
from pytest_taubench.engine.built_in import Script
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.own_agent import (
    AgentContext,
    AgentFactory,
    OwnAgent,
    in_tau2s_eyes,
)
from pytest_taubench.engine.patches import MODEL_PREFIX
from pytest_taubench.llm.trial_errors import AGENT_FAILURES, TrialError

UNSEEN_AGENT = "your own agent did not use context.chat, so its tokens and its cost are unknown"


def trial_seed(seed: int, trial: int) -> int:
    """As `tau2 run` draws them."""
    generator = random.Random(seed)
    return [generator.randint(0, 1_000_000) for _ in range(trial + 1)][-1]


def cast(trial: TrialContext, own_agent: bool) -> None:
    settings = trial.settings
    if settings.built_in:
        trial.responders = Script(
            settings.built_in, trial.definition, solo=settings.solo_mode
        ).responders()
    else:
        trial.responders = {
            "agent": roles.agent(trial, solo=settings.solo_mode and not own_agent),
            "user": roles.user(trial),
            "judge": roles.judge(trial),
        }


def play(trial: TrialContext, own_agent: AgentFactory | None) -> tuple[Json, TrialError | None]:
    """tau2's simulation record, ungraded, and the fault that ended it early, if one did."""
    seed = trial_seed(trial.settings.seed, trial.task.trial)
    started, clock = _now(), time.monotonic()
    orchestrator, fault = None, None
    try:
        orchestrator = _orchestrator(trial, own_agent, seed)
        simulation = orchestrator.run().model_dump(mode="json")
    except (TrialError, Exception) as error:
        fault = error if isinstance(error, TrialError) else harness_error(error)
        simulation = {
            "id": str(uuid.uuid4()),
            "task_id": trial.task.task_id,
            "timestamp": _now(),
            "start_time": started,
            "end_time": _now(),
            "duration": time.monotonic() - clock,
            "termination_reason": (
                AGENT_FAILURES[fault.kind] if fault.fails_the_agent else "infrastructure_error"
            ),
            "reward_info": None,
            "messages": _transcript(orchestrator, fault),
        }
    if trial.asked_own_agent and not trial.lent_model:
        trial.meter.count_unseen("agent")
        trial.meter.note(UNSEEN_AGENT)
    for message in simulation["messages"]:
        if "taubench_reply" in (message.get("raw_data") or ()):
            message["raw_data"] = trial.replies[message["raw_data"]["taubench_reply"]]
    policy = orchestrator and orchestrator.environment.get_policy()
    return simulation | {"trial": trial.task.trial, "seed": seed, "policy": policy}, fault


def harness_error(error: Exception) -> TrialError:
    return TrialError("harness", "exception", describe_exception(error))


def _orchestrator(trial: TrialContext, own_agent: AgentFactory | None, seed: int) -> Any:
    from tau2.agent.llm_agent import LLMAgent, LLMSoloAgent
    from tau2.orchestrator.orchestrator import Orchestrator
    from tau2.user.user_simulator import DummyUser, UserSimulator

    settings, task = trial.settings, trial.parsed_task
    environment = environments.for_play(trial)
    tools, policy = environment.get_tools(), environment.get_policy()

    def model(role: str) -> Json:
        return {"llm": MODEL_PREFIX + role, "llm_args": {"temperature": 0.0}}

    if settings.solo_mode:
        tools += environment.get_user_tools()
        user = DummyUser()
    else:
        user_tools = _user_tools(environment, task)
        user = UserSimulator(
            instructions=str(task.user_scenario), tools=user_tools, **model("user")
        )
    if own_agent:
        context = AgentContext(trial, tools, policy, seed)
        agent = in_tau2s_eyes(OwnAgent(own_agent, context), solo=settings.solo_mode)
    elif settings.solo_mode:
        agent = LLMSoloAgent(tools=tools, domain_policy=policy, task=task, **model("agent"))
    else:
        agent = LLMAgent(tools=tools, domain_policy=policy, **model("agent"))
    return Orchestrator(
        domain=trial.task.domain,
        agent=agent,
        user=user,
        environment=environment,
        task=task,
        max_steps=settings.max_steps,
        max_errors=settings.max_errors,
        seed=seed,
        solo_mode=settings.solo_mode,
    )


def _user_tools(environment: Any, task: Any) -> list[Any] | None:
    """None, never an empty list: it selects the simulator's guidelines."""
    include = getattr(task, "user_tools", None)
    with contextlib.suppress(ValueError):  # no user tools, or unknown ones: as tau2 does
        return (
            environment.get_user_tools(**({} if include is None else {"include": include})) or None
        )
    return None


def _transcript(orchestrator: Any, fault: TrialError) -> list[Json]:
    played = orchestrator.get_trajectory() if orchestrator else []
    messages = [message.model_dump(mode="json") for message in played]
    if isinstance(fault, roles.BadAgentReply):
        reply = fault.reply
        written = [f"{call.name}({call.raw_arguments})" for call in reply.calls]
        messages.append(
            {
                "role": "assistant",
                "content": "\n".join(filter(None, [reply.text, *written])),
                "turn_idx": len(messages),
                "timestamp": _now(),
                "raw_data": reply.raw,
            }
        )
    return messages


def _now() -> str:
    return datetime.datetime.now().isoformat()
