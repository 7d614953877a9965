"""One task through tau2 and the loopback server, without pytest's session or a run folder."""

import contextlib
import functools
import os
import textwrap
import threading
from dataclasses import dataclass, replace

from pytest_taubench.agents.choice import choose_agent
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.explain.causes import explain_failure
from pytest_taubench.engine.grade import grade
from pytest_taubench.engine.loading import import_engine
from pytest_taubench.engine.playing.play import fault_of, play
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.explanation import Explanation
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.task import TrialKey
from tests.support.conversations import models_of
from tests.support.settings import resolve
from tests.support.shared import read

_loading = threading.Lock()


@dataclass
class Played:
    trial: TrialContext
    messages: list
    ending: str
    fault: Fault | None
    reward_info: dict | None = None
    explanation: Explanation | None = None

    @property
    def reward(self):
        """None for an error."""
        return self.reward_info and self.reward_info["reward"]

    @property
    def verdict(self):
        blame = (self.fault.role, self.fault.kind) if self.fault else ()
        return self.reward, self.ending, *blame

    @property
    def notes(self):
        return list(self.trial.notes)

    @property
    def usage(self):
        """The agent's."""
        return self.trial.usage.get("agent")


@functools.cache
def definitions(data, domain):
    """Tests share them, and change nothing."""
    return {task["id"]: task for task in read(data / "tau2/domains" / domain / "tasks.json")}


def telecom_task(server, ending="]airplane_mode_on|user_abroad_roaming_enabled_off[PERSONA:None]"):
    """Turns the server to telecom, and finds a task by the end of its id. The default is bf9cd8d0."""
    server.domain = "telecom"
    tasks = definitions(server.data, "telecom")
    return next(tasks[name] for name in tasks if name.endswith(ending))


def model_on(server, name, protocol="openai-chat", **fields):
    url = server.root if protocol == "anthropic" else server.url
    return {"id": name, "base_url": url, "api_protocol": protocol, **fields}


def hook_in(conftest, **names):
    """`names` are there for its code to use."""
    exec(textwrap.dedent(conftest), names)
    return names["pytest_taubench_agent"]


def load_engine(server, **config):
    with _loading:
        import_engine(shortcuts=True)  # as the later tests of this process expect it
        engine = Engine(resolve(config, os.environ), server.data.resolve())
        engine.prepare([domain_named(server.domain)])
    return engine


def play_task(
    server, task="0", hook=None, *, agent=None, protocol="openai-chat", params=None, **config
):
    """`task` is an id in the server's domain, or a definition. `hook` makes an own agent."""
    roles = {"model": "agent", "user_model": "user", "judge_model": "judge"}
    given = {key: model_on(server, name, protocol, params=params) for key, name in roles.items()}
    engine = load_engine(server, **given | {"retry_seconds": 0.2} | config)
    settings = engine.settings
    definition = task if isinstance(task, dict) else definitions(server.data, server.domain)[task]
    with contextlib.ExitStack() as cleanup:
        models = models_of(settings, settings.retry_seconds)
        for model in models.values():
            cleanup.callback(model.close)
        agent = agent or choose_agent(settings, hook, print)
        cleanup.callback(agent.close)
        meter = Meter(settings.timeout)
        cleanup.callback(meter.cancelled.set)
        trial = engine.new_trial(
            TrialKey(server.domain, definition["id"]), definition, models, meter
        )
        with trial.entered():
            return _played(trial, agent)


def _played(trial, agent):
    trial.responders = agent.responders(trial)
    with trial.agent_cleanup:
        conversation = play(trial, agent)
    messages = conversation.as_simulation()["messages"]
    played = Played(trial, messages, conversation.ending, conversation.annotation.fault)
    if conversation.is_gradable:
        try:
            played.reward_info = grade(trial, conversation)
        except TrialError as error:
            played.fault = fault_of(error)
    if played.reward == 0:
        graded = replace(conversation, reward_info=played.reward_info)
        played.explanation = explain_failure(trial, graded)
    return played
