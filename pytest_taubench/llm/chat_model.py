"""One role's model: a request goes in, and a reply or a Fault comes out."""

import json
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.dialects import anthropic_messages, openai_chat, openai_responses
from pytest_taubench.llm.exchange import Dialect, NotAReply, Reply, Request
from pytest_taubench.llm.meter import Meter, price
from pytest_taubench.llm.request_errors import Failure
from pytest_taubench.llm.throttle import Throttle
from pytest_taubench.llm.transport import Transport
from pytest_taubench.llm.trial_errors import Fault

DIALECTS: dict[str, Dialect] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic_messages,
}
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
_MAX_BACKOFF = 20.0
# The room that we reserve for a reply is not the model's overflow, so we ask for less.
_RESERVED_TOO_MUCH = ("context_overflow", "max_tokens")
_SMALLER_ROOMS = (4096, 2048, 1024, 256)


@dataclass(frozen=True)
class Patience:
    retry_seconds: float
    request_seconds: float = 600.0
    min_attempts: int = 3


class RequestFault(Fault):
    def __init__(self, endpoint: Endpoint, failure: Failure, kind: str = "", fix: str = "") -> None:
        message = f"{endpoint.role} model {endpoint}: {failure} {fix}"
        super().__init__(endpoint.role, kind or failure.kind, message.strip())
        self.failure = failure


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        patience: Patience,
        throttle: Throttle | None = None,
        on_rate_limit: Callable[[str, float], None] | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.throttle = throttle or Throttle()
        self.dropped: frozenset[str] = frozenset()  # defaults that the server refuses
        self.width: int | None = None  # of an embedder's vectors, once it is known
        self._patience = patience
        self._on_rate_limit = on_rate_limit
        self._dialect = DIALECTS[endpoint.protocol]
        self._transport = Transport(endpoint)

    def close(self) -> None:
        self._transport.close()

    def complete(self, request: Request, meter: Meter) -> Reply:
        endpoint, dialect = self.endpoint, self._dialect
        own = endpoint.params
        defaults = dialect.defaults(request, own)
        dropped, rooms = set(self.dropped), iter(_SMALLER_ROOMS)
        while True:
            added = {k: v for k, v in defaults.items() if k not in dropped and k not in own}
            parameters = {
                name: value
                for name, value in (added | own).items()
                if value is not None and (request.tools or name not in _ONLY_WITH_TOOLS)
            }
            body = {"model": endpoint.id, **dialect.body(request, parameters)}
            try:
                reply = self.send(dialect.PATH, body, self._parse, meter)
                break
            except RequestFault as fault:
                ours = (fault.kind, fault.failure.named(added)) == _RESERVED_TOO_MUCH
                if ours and (room := next(rooms, None)):
                    smaller = replace(request, defaults=request.defaults | {"max_tokens": room})
                    defaults = dialect.defaults(smaller, own)
                else:
                    dropped.add(self._default_to_drop(fault, added, parameters))
        # Only now: a request that still fails does not show that the parameter was to blame.
        self.dropped |= dropped
        for name in sorted(dropped & defaults.keys()):
            meter.note(f"{endpoint.role}: the server refused our default {name}, so it is not sent")
        if reply.overflowed:
            message = f"{endpoint.role} model {endpoint}: the context window was exceeded"
            raise Fault(endpoint.role, "context_overflow", message)
        return reply

    def send(self, path: str, body: Json, parse: Callable[[str], Reply], meter: Meter) -> Reply:
        """Send one request, and retry it alone for as long as that may help."""
        role, patience = self.endpoint.role, self._patience
        limit = self.endpoint.timeout or patience.request_seconds
        attempts, retried_for = 0, 0.0

        def time_left() -> float:
            return meter.time_left(role, limit)

        while True:
            attempts += 1
            try:
                with self.throttle.slot(time_left) as began:
                    reply = _checked(parse, self._transport.post(path, body, time_left))
                break
            except Failure as failure:
                retried_for += (time.monotonic() - began) * (attempts > 1)
                spent = retried_for >= patience.retry_seconds and attempts >= patience.min_attempts
                if spent or failure.kind not in ("unavailable", "unreachable"):
                    raise RequestFault(self.endpoint, failure) from None
                pause = self._pause_after(failure, attempts, began)
            meter.add(role, retries=1)
            meter.sleep(role, pause)
            retried_for += pause
        self.throttle.succeeded()
        reply.seconds = time.monotonic() - began
        reply.cost = price(reply.tokens, self.endpoint.prices)
        meter.count_reply(role, reply.tokens, reply.cost, reply.seconds)
        return reply

    def _pause_after(self, failure: Failure, attempts: int, began: float) -> float:
        window = self._patience.retry_seconds
        first = min(0.25, window / 400)
        backoff = min(first * 2 ** min(attempts, 20), _MAX_BACKOFF, window / 4)
        asked = min(failure.retry_after, window)
        if failure.is_crowding:
            self.throttle.slow_down(asked or first, began)
            if self._on_rate_limit:
                self._on_rate_limit(self.endpoint.role, asked or first)
        return asked + backoff * random.uniform(0.5, 1.0)

    def _default_to_drop(self, fault: RequestFault, added: Json, sent: Json) -> str:
        if fault.kind != "bad_request":
            raise fault
        if fault.failure.wants_user_first and anthropic_messages.GREETING_FIRST in added:
            return anthropic_messages.GREETING_FIRST
        name = fault.failure.named(sent)
        if name is None:
            raise fault
        if name not in added:
            fix = f"Remove or change {name} in this model's params."
            raise RequestFault(self.endpoint, fault.failure, "bad_parameter", fix)
        return name

    def _parse(self, text: str) -> Reply:
        if re.match(r"\s*(data:|event:|id:|retry:|:)", text):
            text = json.dumps(self._dialect.assemble(_events(text)))
        payload = load_payload(text)
        reply = self._dialect.parse(payload)
        if not isinstance(reply.text, str | None):
            raise NotAReply("its content is not text")
        reply.raw = payload
        return reply


def load_payload(text: str) -> Json:
    payload: Json = json.loads(text, parse_constant=lambda _: None)
    if payload.get("error") or payload.get("type") == "error":
        raise Failure.from_body(200, text, {})
    return dict(to_json_safe(payload))


def _events(text: str) -> list[Json]:
    events = []
    for block in re.split(r"\n\n+", text.replace("\r\n", "\n")):
        lines = [line[5:].strip() for line in block.split("\n") if line.startswith("data:")]
        if data := "\n".join(lines):
            event = {"done": True} if data == "[DONE]" else json.loads(data)
            if event.get("error") or event.get("type") == "error":
                raise Failure.from_body(200, data, {})
            events.append(event)
    return events


def _checked(parse: Callable[[str], Reply], text: str) -> Reply:
    try:
        return parse(text)
    except NotAReply as error:
        raise Failure(str(error), 200, quoting=text) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Failure("the body is no reply of this protocol", 200, quoting=text) from None


def connect(
    endpoints: dict[str, Endpoint],
    patience: Patience,
    on_rate_limit: Callable[[str, float], None] | None = None,
) -> dict[str, Client]:
    """A client for each role. Roles on one model share its rate limit."""
    throttles = {(each.base_url, each.id): Throttle() for each in endpoints.values()}
    return {
        role: Client(each, patience, throttles[each.base_url, each.id], on_rate_limit)
        for role, each in endpoints.items()
    }
