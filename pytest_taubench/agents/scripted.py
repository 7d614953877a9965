"""`oracle` and `idle`: scripts in the place of the models, behind tau2's real participants."""

import json
from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.backends.references import reference_in
from pytest_taubench.backends.states.tables import leaves
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.playing.play import llm_agent
from pytest_taubench.engine.playing.roles import fixed_judge
from pytest_taubench.llm.exchange import RawCall, Reply, Request
from pytest_taubench.schema.conversation import Call
from pytest_taubench.schema.definition import (
    criteria,
    gold_actions,
    initial_messages,
    judged_assertions,
)
from pytest_taubench.schema.roles import BuiltInAgent, ModelRole


@dataclass(frozen=True)
class ScriptedAgent:
    name: BuiltInAgent

    def responders(self, trial: TrialContext) -> dict[ModelRole, Responder]:
        return _Script(self.name, trial).responders()

    def build(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> Any:
        return llm_agent(trial, tools, policy)

    def close(self) -> None:
        pass


def _is_made_by(action: Json, call: Call) -> bool:
    """Tell whether a call is this gold action. A reference stands for any value."""
    wanted, given = dict(leaves(action["arguments"])), dict(leaves(call.arguments))
    is_alike = all(reference_in(value) or given.get(at) == value for at, value in wanted.items())
    return is_alike and action["name"] == call.name


class _Script:
    def __init__(self, name: BuiltInAgent, trial: TrialContext) -> None:
        self._name, self._trial, self._solo = name, trial, trial.settings.solo_mode
        definition = trial.definition
        solves = name == "oracle"
        self._actions = list(gold_actions(definition)) if solves else []
        self._facts = (criteria(definition).get("communicate_info") or []) if solves else []
        self._closed = False
        restored = (trial.restored or [])[len(initial_messages(definition)) :]
        for call in (call for turn in restored for call in turn.calls):
            if done := next((each for each in self._actions if _is_made_by(each, call)), None):
                self._actions.remove(done)

    def responders(self) -> dict[ModelRole, Responder]:
        met = self._name == "oracle"
        reason = f"Not judged: {self._name} takes every assertion as {'met' if met else 'unmet'}."
        verdicts = [
            {"nl_assertion": assertion, "met": met, "justification": reason}
            for assertion in judged_assertions(self._trial.definition)
        ]
        return {"agent": self._agent, "user": self._customer, "judge": fixed_judge(verdicts)}

    def _agent(self, _: Request) -> Reply:
        if call := self._next_call("assistant"):
            return call
        if self._solo:
            return Reply(calls=[RawCall("call_done", "done", "{}")], cost=0.0)
        if self._actions:
            return Reply("Please take the next step on your side.", cost=0.0)
        self._closed = True
        return Reply(" ".join([*self._facts, "Goodbye."]), cost=0.0)

    def _customer(self, _: Request) -> Reply:
        if self._closed:
            return Reply("###STOP###", cost=0.0)
        return self._next_call("user") or Reply("Please help me with my request.", cost=0.0)

    def _next_call(self, side: str) -> Reply | None:
        if not self._actions:
            return None
        if not self._solo and self._actions[0].get("requestor", "assistant") != side:
            return None
        action = self._actions.pop(0)
        live = self._trial.live
        arguments = live.play.resolved(action["arguments"]) if live else action["arguments"]
        call = RawCall(f"call_{len(self._actions)}", action["name"], json.dumps(arguments))
        return Reply(calls=[call], cost=0.0)
