"""`taubench doctor`'s longer check of a role: the preflight, then a call and its result."""

import contextlib
from dataclasses import replace

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import one_line
from pytest_taubench.llm import preflight
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.exchange import Reply
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.server_errors import NO_TOOL_PARSER
from pytest_taubench.llm.servers import Servers
from pytest_taubench.llm.trial_errors import TrialError

_MAX_TOKENS = 2048
_TASK = "Look up order 42 with the tool."


def rehearse(probe: preflight.Probe, servers: Servers, *, solo: bool) -> str:
    """What was found, in words. Whatever the server asks for on the way, `servers` learns."""
    if not preflight.check(probe, servers, Meter()):
        raise Refusal(f"{probe.endpoint} is busy, so it could not be checked. A run would wait.")
    found = f"{probe.endpoint} answers"
    if not probe.gets_tools:
        return found
    request = probe.request(_TASK, _MAX_TOKENS)
    if solo:  # where the task is in the system message, and no user speaks
        request = replace(request, messages=[{"role": "system", "content": _TASK}])
    with contextlib.closing(ChatModel(probe.endpoint, preflight.RETRY_POLICY, servers)) as model:
        try:
            reply = model.complete(request, Meter())
            if reply.fault or not reply.calls:
                said = reply.why or repr(one_line(reply.text or "", 100))
                raise Refusal(f"{found}, but made no tool call: {said}. {NO_TOOL_PARSER.fix}")
            messages = [*request.messages, *_call_and_results(reply)]
            model.complete(replace(request, messages=messages), Meter())
        except TrialError as error:
            raise Refusal(f"{found}, but not with tools: {error.message}") from None
    return f"{found}, and calls tools"


def _call_and_results(reply: Reply) -> list[Json]:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": "{}"}}
        for call in reply.calls
    ]
    results = [{"role": "tool", "tool_call_id": c.id, "content": "Shipped."} for c in reply.calls]
    made = {"role": "assistant", "content": reply.text, "tool_calls": calls, "native": reply.native}
    return [made, *results]
