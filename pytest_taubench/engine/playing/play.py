"""Playing one conversation through tau2's orchestrator."""

import dataclasses
import datetime
import functools
import random
import time
import uuid
from collections.abc import Callable
from typing import Any, Protocol

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import describe_exception
from pytest_taubench.engine import environments
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.playing import restore
from pytest_taubench.engine.playing.generate import llm_name, restore_raw_replies
from pytest_taubench.engine.playing.roles import BadAgentReply
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.conversation import Annotation, Conversation, Turn, turns_in
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.roles import ModelRole


class Agent(Protocol):
    """What is under test. `agents/` has a module for each kind."""

    def responders(self, trial: TrialContext) -> dict[ModelRole, Responder]:
        """Return what answers tau2's prompts to the agent, the simulator and the judge."""

    def build(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> Any:
        """Build the agent that tau2's orchestrator is given."""

    def close(self) -> None:
        """End what is left of the run, such as conversations abandoned on other threads."""


def trial_seed(seed: int, trial: int) -> int:
    """Draw a trial's seed as `tau2 run` does."""
    generator = random.Random(seed)
    seeds = [generator.randint(0, 1_000_000) for _ in range(trial + 1)]
    return seeds[trial]


def play(trial: TrialContext, agent: Agent) -> Conversation:
    """Play the trial's conversation. Its annotation has the fault that ended it, if one did."""
    seed = trial_seed(trial.settings.seed, trial.key.trial)
    started, clock = _now(), time.monotonic()
    orchestrator, fault = None, None
    try:
        orchestrator = _orchestrator(trial, agent, seed)
        trial.log.turns = functools.partial(_turns_so_far, orchestrator)
        if trial.on_turn:
            _tell_of_each_turn(orchestrator, trial.on_turn)
        simulation = orchestrator.run().model_dump(mode="json")
    except (TrialError, Exception) as error:
        fault = fault_of(error)
        if trial.restored and (
            why := restore.why_not_restored(fault, trial.log.turns()[len(trial.restored) :])
        ):
            raise restore.CannotRestore(why) from None
        simulation = {
            "id": str(uuid.uuid4()),
            "task_id": trial.key.task_id,
            "timestamp": _now(),
            "start_time": started,
            "end_time": _now(),
            "duration": time.monotonic() - clock,
            "termination_reason": fault.termination_reason,
            "reward_info": None,
            "messages": _transcript(orchestrator, error),
        }
    restore_raw_replies(trial, simulation["messages"])
    for message in simulation["messages"]:
        if (message.get("content") or "").strip() in trial.log.truncated_texts:
            message["truncated"] = True
    policy = orchestrator.environment.get_policy() if orchestrator else None
    simulation |= {"trial": trial.key.trial, "seed": seed, "policy": policy}
    played = Conversation.of(simulation)
    trial.log.turns = lambda: played.turns
    trial.note_turns_of_other_models(played.turns)
    withheld = _withheld_calls(trial, orchestrator, played) if played.is_complete else []
    live_from = None if trial.restored is None else len(trial.restored)
    annotation = Annotation(fault=fault, withheld_calls=withheld, live_from=live_from)
    return dataclasses.replace(played, annotation=annotation)


def _withheld_calls(trial: TrialContext, orchestrator: Any, played: Conversation) -> list[str]:
    unmade = trial.called_tools - {call["name"] for call in played.calls}
    if not unmade:
        return []
    return sorted(unmade & {tool.name for tool in orchestrator.environment.get_tools()})


def fault_of(error: BaseException) -> Fault:
    """Return an exception's fault. One that names no role is the harness's."""
    if not isinstance(error, TrialError):
        error = TrialError("harness", "exception", describe_exception(error))
    return error.fault


def _orchestrator(trial: TrialContext, agent: Agent, seed: int) -> Any:
    from tau2.orchestrator.orchestrator import Orchestrator

    settings = trial.settings
    environment = environments.for_play(trial)
    tools = environment.get_tools()
    if settings.solo_mode:
        tools += environment.get_user_tools()
    task = restore.task_to_play(trial, environment)  # before the agent is given its history
    orchestrator = Orchestrator(
        domain=trial.key.domain,
        user=user_simulator(trial, environment),
        agent=agent.build(trial, tools, environment.get_policy(), seed),
        environment=environment,
        task=task,
        max_steps=settings.max_steps,
        max_errors=settings.max_errors,
        seed=seed,
        solo_mode=settings.solo_mode,
    )
    if trial.restored:
        restore.count_restored_steps(orchestrator, trial, trial.restored)
    return orchestrator


def _turns_so_far(orchestrator: Any) -> list[Turn]:
    return turns_in([each.model_dump(mode="json") for each in list(orchestrator.trajectory)])


def _tell_of_each_turn(orchestrator: Any, tell: Callable[[Turn], None]) -> None:
    step = orchestrator.step
    messages: list[Json] = []

    def catch_up() -> None:
        told = len(messages)
        messages.extend(each.model_dump(mode="json") for each in orchestrator.trajectory[told:])
        for turn in turns_in(messages)[told:]:
            tell(turn)

    def step_and_tell() -> None:
        catch_up()  # the opening comes before any step
        step()
        catch_up()

    orchestrator.step = step_and_tell


def _transcript(orchestrator: Any, error: BaseException) -> list[Json]:
    played = orchestrator.get_trajectory() if orchestrator else []
    messages = [message.model_dump(mode="json") for message in played]
    if isinstance(error, BadAgentReply):
        reply = error.reply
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


def llm_agent(trial: TrialContext, tools: list[Any], policy: str, prompt: str | None = None) -> Any:
    """Build tau2's own agent, with `prompt`, if given, in the place of its system prompt."""
    from tau2.agent.llm_agent import LLMAgent, LLMSoloAgent

    arguments = {"tools": tools, "domain_policy": policy, **_asking("agent")}
    agent_class = LLMAgent
    if trial.settings.solo_mode:
        agent_class, arguments["task"] = LLMSoloAgent, trial.parsed_task
    if prompt is not None:
        agent_class = type(agent_class.__name__, (agent_class,), {"system_prompt": prompt})
    return agent_class(**arguments)


def admit_to_solo_mode(agent: object) -> None:
    """Make the agent an LLMSoloAgent, which the orchestrator insists on in solo mode."""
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
    """Return the customer's tools, or None: an empty list would select other guidelines."""
    arguments = {} if include is None else {"include": include}
    try:
        return environment.get_user_tools(**arguments) or None
    except ValueError:  # no user tools, or unknown ones: as tau2 does
        return None
