"""A reply or a rejection as it is stored, and as it is given again."""

import contextlib
import json
import os
import time

from pytest_taubench._util.documents import Json
from pytest_taubench._util.places import without_places
from pytest_taubench._util.secrets import scrub_error
from pytest_taubench.config.endpoint import ApiProtocol, Endpoint
from pytest_taubench.llm.asking.chat_model import ModelError
from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.dialects.streams import as_stream
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import HttpResponse, RawCall, Reply, Tokens
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.exchanges import Answer
from pytest_taubench.schema.faults import REJECTIONS

# The server's name for its model may be a path of its machine.
_MADE_AGAIN = ("id", "model", "created", "created_at", "completed_at")


def of_reply(reply: Reply) -> Answer:
    answer = Answer(native=reply.native)
    if reply.text is not None:
        answer["text"] = reply.text
    if reply.calls:
        answer["calls"] = [[call.id, call.name, call.raw_arguments] for call in reply.calls]
    if reply.truncated:
        answer["truncated"] = True
    if reply.fault:
        answer["fault"], answer["why"] = reply.fault, _fit_to_share(reply.why)
    return answer


def of_relayed(reply: Reply) -> Answer:
    if reply.raw is None:  # the server turned what its model wrote into an error
        return _with_response(of_reply(reply), reply.response)
    return Answer(payload={key: v for key, v in reply.raw.items() if key not in _MADE_AGAIN})


def of_side_reply(reply: Reply) -> Answer:
    return _with_response(Answer(), reply.response)


def of_rejection(error: TrialError, endpoint: Endpoint) -> Answer | None:
    if error.kind not in REJECTIONS:
        return None
    why = _fit_to_share(error.message.replace(f" at {endpoint.base_url}", ""))
    answer = Answer(fault=error.kind, why=why, is_rejection=True)
    return _with_response(
        answer, error.last_error.response if isinstance(error, ModelError) else None
    )


def _with_response(answer: Answer, response: HttpResponse | None) -> Answer:
    if response:
        answer["status"], answer["body"] = response.status, _fit_to_share(response.text)
    return answer


def _fit_to_share(message: str) -> str:
    return message and without_places(scrub_error(message))


def as_error(answer: Answer, endpoint: Endpoint) -> TrialError:
    if "status" not in answer:
        return TrialError(endpoint.role, answer["fault"], answer["why"])
    error = RequestError.from_body(answer["status"], answer["body"], {})
    return ModelError(endpoint, error, answer["fault"])


def as_reply(answer: Answer) -> Reply:
    return Reply(
        text=answer.get("text"),
        calls=[RawCall(*call) for call in answer.get("calls", ())],
        native=answer.get("native"),
        truncated=answer.get("truncated", False),
        fault=answer.get("fault"),
        why=answer.get("why", ""),
        response=HttpResponse(answer["status"], answer["body"]) if "status" in answer else None,
    )


def as_relayed(answer: Answer, endpoint: Endpoint, protocol: ApiProtocol, body: Json) -> Reply:
    """Make the reply to an own agent's request, with the response that the gateway passes on."""
    if "payload" not in answer:
        return as_reply(answer)
    payload = {"id": f"reused-{os.urandom(12).hex()}", "model": endpoint.id} | answer["payload"]
    if protocol == "openai-chat":
        payload["created"] = int(time.time())
    elif protocol == "openai-responses":
        echoed = {"tools": body.get("tools") or [], "instructions": body.get("instructions")}
        payload |= {"created_at": int(time.time()), **echoed}
    text = as_stream(protocol, payload, body) if body.get("stream") else json.dumps(payload)
    reply = DIALECTS[protocol].parse(payload)
    reply.raw, reply.response = payload, HttpResponse(200, text)
    return reply


def can_be_given_again(body: Json) -> bool:
    """Tell whether a reply is stored whole, and whether the server can go on without making it."""
    loses_parts = body.get("stream") and (body.get("n") not in (None, 1) or body.get("logprobs"))
    return not (loses_parts or body.get("conversation") or body.get("previous_response_id"))


def stored_tokens(tokens: Tokens | None) -> Json | None:
    if tokens is None:
        return None
    given = {name: value for name, value in vars(tokens).items() if value}
    if tokens.written_for_an_hour is not None and tokens.cache_written:  # where 0 says something
        given["written_for_an_hour"] = tokens.written_for_an_hour
    return {"input": 0, "output": 0} | given


def as_tokens(stored: Json | None) -> Tokens | None:
    with contextlib.suppress(TypeError):  # none were reported, or a later release has more kinds
        return Tokens(**stored or {})
    return None
