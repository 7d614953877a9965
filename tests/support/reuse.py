"""One trial that keeps its exchanges, and may reuse an earlier one's, without a pytest session."""

import contextlib
import json
import os
from dataclasses import dataclass

from pytest_taubench.agents.choice import choose_agent
from pytest_taubench.engine.domains.hooks import DomainHooks
from pytest_taubench.engine.engine import Engine
from pytest_taubench.llm.meter import Meter
from pytest_taubench.reuse.stored_replies import EarlierTrial
from pytest_taubench.runner.workers.trial import play_and_grade
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.exchanges import Exchanges
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey
from tests.support.conversations import models_of
from tests.support.settings import resolve
from tests.support.trials import definitions, load_engine, model_on


@dataclass
class Kept:
    record: TrialRecord
    conversation: Conversation
    prompts: dict
    asked: list  # the server's `Seen`

    @property
    def earlier(self):
        assert self.record.is_measured, self.record.fault
        stored = Exchanges.of(json.loads(json.dumps(self.conversation.annotation.exchanges)))
        return EarlierTrial(stored, self.conversation.turns, self.record.reward, self.prompts)

    @property
    def models(self):
        return [seen.model for seen in self.asked]

    @property
    def difference(self):
        found = self.record.reuse.difference
        return found and (found.kind, found.role or found.tool)

    @property
    def is_free_repeat(self):
        return not self.asked and self.record.reuse.difference is None


def keep(server, first=None, task="0", hook=None, *, protocol="openai-chat", domain=None, **config):
    """Play a task, reusing `first`. `model` holds fields on top of the server's, with a version."""
    roles = {"user_model": "user", "judge_model": "judge"}
    given = {key: model_on(server, name, protocol) for key, name in roles.items()}
    model = model_on(server, "agent", protocol, version="1") | config.pop("model", {})
    config = given | {"model": model, "retry_seconds": 0.2} | config
    engine = load_engine(server, **config)
    if domain:
        engine = Engine(
            resolve(config, os.environ), engine.data, DomainHooks(None, lambda: [domain])
        )
        [definition] = engine.own(domain_named(domain.name)).definitions("base")
    else:
        definition = (
            task if isinstance(task, dict) else definitions(server.data, server.domain)[task]
        )
    before = len(server.seen)
    with contextlib.ExitStack() as cleanup:
        models = models_of(engine.settings, 0.2)
        for model in models.values():
            cleanup.callback(model.close)
        cleanup.callback((agent := choose_agent(engine.settings, hook, print)).close)
        key = TrialKey(domain.name if domain else server.domain, definition["id"])
        trial = engine.new_trial(key, definition, models, Meter())
        if first:
            trial.log.reuse(first.earlier)
        finished = play_and_grade(trial, agent, save=lambda _: None)
    return Kept(finished.record, finished.conversation, trial.prompts.texts, server.seen[before:])
