"""Each role's model behind tau2's prompts, and what a bad reply from it means."""

import dataclasses
import json
from collections.abc import Callable
from typing import TypeVar

from pytest_taubench._util.documents import Json
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import one_line
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.llm.asking.judgements import read_verdicts
from pytest_taubench.llm.errors import truncation
from pytest_taubench.llm.exchange import Reply, Request, system_texts
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.definition import judged_assertions
from pytest_taubench.schema.faults import FaultKind
from pytest_taubench.schema.roles import ModelRole, role_name

T = TypeVar("T")
_ASKS = 3


class BadAgentReply(TrialError):
    """The agent's own failure. The reply is kept for the transcript."""

    def __init__(self, kind: FaultKind, message: str, reply: Reply) -> None:
        cut = "; the token limit cut it off" if reply.truncated else ""
        super().__init__("agent", kind, message + cut)
        self.reply = reply


class RoleModel:
    """One role's side of one conversation, which alone gets its own reasoning back."""

    def __init__(self, trial: TrialContext, role: ModelRole) -> None:
        self._trial = trial
        self.role: ModelRole = role
        self._natives: dict[tuple[str, ...], list[object]] = {}
        self._truncation = truncation.TruncationWatch()

    def ask(self, request: Request) -> Reply:
        if self.role not in self._trial.models:
            raise TrialError(
                self.role, "refused", f"the {role_name(self.role)} model is needed, but none is set"
            )
        if self.role == "agent":
            self._trial.prompts.add("\n\n".join(system_texts(request.messages)), request.tools)
        # An own agent may ask on several threads, so a copy is read.
        unused = {key: list(natives) for key, natives in self._natives.copy().items()}
        messages = []
        # From the end, since equal texts are told apart only by their order.
        for message in reversed(request.messages):
            if message["role"] == "assistant":
                ids = [call["id"] for call in message.get("tool_calls") or ()]
                if natives := unused.get((message.get("content") or "", *ids)):
                    message = message | {"native": natives.pop()}
            messages.append(message)
        with_reasoning = dataclasses.replace(request, messages=messages[::-1])
        reply = self._trial.log.complete(self._trial.models[self.role], request, with_reasoning)
        if self._truncation.has_stopped_growing(request, reply):
            self._trial.meter.note("dropped_turns", f"{role_name(self.role)}: {truncation.NOTE}")
        return reply

    def keep(self, reply: Reply) -> Reply:
        key = (reply.text or "", *(call.id for call in reply.calls))
        self._natives.setdefault(key, []).append(reply.native)
        return reply

    def ask_until(self, request: Request, read: Callable[[Reply], T], reminder: str) -> T:
        """Ask until `read` accepts the reply, or the tries are used up."""
        for attempt in range(1, _ASKS + 1):
            reply = self.ask(request)
            if reply.fault == "content_filter":
                raise TrialError(self.role, reply.fault, _filtered(self.role, reply))
            try:
                return read(reply)
            except ValueError as error:
                problem = f"{error}{'; the token limit cut it off' if reply.truncated else ''}"
            self._trial.meter.note(
                "asked_again", f"{role_name(self.role)}: asked again after an unusable reply"
            )
            if attempt < _ASKS:  # at temperature 0, the same request would bring the same reply
                request = dataclasses.replace(request, messages=_remind(request.messages, reminder))
        raise TrialError(
            self.role,
            "empty_reply" if reply.is_empty and not reply.fault else "bad_reply",
            f"the {role_name(self.role)} model gave no usable reply in {_ASKS} tries: {problem}. "
            f"Its last: {one_line(reply.text or '(empty)', 400)}",
        )


def _remind(messages: list[Json], reminder: str) -> list[Json]:
    """Add the reminder. It joins a last user turn, since some templates reject two in a row."""
    last = messages[-1]
    if last["role"] != "user":
        return [*messages, {"role": "user", "content": reminder}]
    return [*messages[:-1], last | {"content": f"{last['content']}\n\n{reminder}"}]


def _filtered(role: ModelRole, reply: Reply) -> str:
    return (
        f"a content filter or a refusal stopped the {role_name(role)} model's reply ({reply.why})"
    )


def check_agent_reply(reply: Reply, *, calls_only: bool) -> Reply:
    if reply.fault == "content_filter":
        raise BadAgentReply(reply.fault, _filtered("agent", reply), reply)
    if reply.fault:
        message = f"the server found the agent's tool call malformed ({reply.why})"
        raise BadAgentReply(reply.fault, message, reply)
    if reply.is_empty:
        raise BadAgentReply("empty_reply", "the agent's reply has no text and no tool call", reply)
    for call in reply.calls:
        try:
            call.arguments()
        except ValueError as error:
            message = f"the arguments of {call.name} are not a JSON object ({error})"
            raise BadAgentReply(
                "malformed_arguments", f"{message}: {scrub(call.raw_arguments)[:2000]}", reply
            ) from None
    if calls_only and not reply.calls:
        raise BadAgentReply("text_in_solo_mode", "solo mode allows tool calls only", reply)
    return reply


def bind_models(trial: TrialContext, *, calls_only: bool) -> dict[ModelRole, Responder]:
    """Give each role its model. With `calls_only`, text from the agent's is its failure."""
    return {
        "agent": _agent(trial, calls_only=calls_only),
        "user": _user(trial),
        "judge": _judge(trial),
    }


def _agent(trial: TrialContext, *, calls_only: bool) -> Responder:
    model = RoleModel(trial, "agent")
    return lambda request: model.keep(check_agent_reply(model.ask(request), calls_only=calls_only))


def _user(trial: TrialContext) -> Responder:
    model = RoleModel(trial, "user")

    def usable(reply: Reply) -> Reply:
        if reply.fault:
            raise ValueError(f"the server found its tool call malformed ({reply.why})")
        if reply.is_empty:
            raise ValueError("it is empty")
        for call in reply.calls:
            call.arguments()
        return model.keep(reply)

    reminder = "(Reply as the customer: write a message, or make a valid tool call.)"
    return lambda request: model.ask_until(request, usable, reminder)


def _judge(trial: TrialContext) -> Responder:
    assertions = judged_assertions(trial.definition)
    reminder = (
        'Reply with only the JSON object, whose "results" has exactly one entry for each '
        "expected outcome, quoted exactly."
    )

    def verdicts(reply: Reply) -> Reply:
        return _ruling(read_verdicts(reply.text or "", assertions))

    return lambda request: RoleModel(trial, "judge").ask_until(request, verdicts, reminder)


def fixed_judge(checks: list[Json]) -> Responder:
    """Make a judge that repeats verdicts, given as tau2's `nl_assertions`."""
    results = [
        {
            "expectedOutcome": check["nl_assertion"],
            "reasoning": check["justification"],
            "metExpectation": check["met"],
        }
        for check in checks
    ]
    return lambda _: _ruling(results)


def _ruling(results: list[Json]) -> Reply:
    return Reply(json.dumps({"results": results}))
