"""One role's model: a provider and a dialect, wrapped in retries, throttling and metering."""

import functools
import time
from collections.abc import Callable
from dataclasses import replace

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.dialects.anthropic_messages import GREETING_FIRST
from pytest_taubench.llm.exchange import NotAReply, Reply, Request, without_nones
from pytest_taubench.llm.meter import Meter, price
from pytest_taubench.llm.replies import parse_reply
from pytest_taubench.llm.request_errors import RequestError
from pytest_taubench.llm.retries import RetryPolicy
from pytest_taubench.llm.throttle import Throttle
from pytest_taubench.llm.transport import Transport
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.faults import FaultKind
from pytest_taubench.schema.roles import ModelRole

RateLimitListener = Callable[[ModelRole, float], None]  # with the seconds to pause

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
# The room that we reserve for a reply is not the model's overflow, so we ask for less.
_SMALLER_MAX_TOKENS = (4096, 2048, 1024, 256)


class ModelError(TrialError):
    """A request failed for good: it cannot be retried, or has been for long enough."""

    def __init__(
        self, endpoint: Endpoint, error: RequestError, kind: FaultKind | None = None, fix: str = ""
    ) -> None:
        message = f"{endpoint.role} model {endpoint}: {error} {fix}"
        super().__init__(endpoint.role, kind or error.kind, message.strip())
        self.last_error = error


class ChatModel:
    def __init__(
        self,
        endpoint: Endpoint,
        retry_policy: RetryPolicy,
        throttle: Throttle | None = None,
        on_rate_limit: RateLimitListener | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.throttle = throttle or Throttle()
        self.dropped: frozenset[str] = frozenset()  # defaults that the server refuses
        self.dimensions: int | None = None  # of an embedder's vectors, once it is known
        self._retry_policy = retry_policy
        self._on_rate_limit = on_rate_limit
        self._dialect = DIALECTS[endpoint.protocol]
        self._transport = Transport(endpoint)

    def close(self) -> None:
        self._transport.close()

    def complete(self, request: Request, meter: Meter) -> Reply:
        """Ask for a reply, leaving out each of our defaults that the server refuses."""
        endpoint, dialect = self.endpoint, self._dialect
        dropped = set(self.dropped)
        smaller_limits = iter(_SMALLER_MAX_TOKENS)
        while True:
            defaults = dialect.defaults(request, endpoint.params)
            left_out = dropped | endpoint.params.keys()
            added = {name: value for name, value in defaults.items() if name not in left_out}
            parameters = _sendable(added | endpoint.params, request)
            body = {"model": endpoint.id, **dialect.body(request, parameters)}
            try:
                reply = self.send(
                    dialect.PATH, body, functools.partial(parse_reply, dialect), meter
                )
                break
            except ModelError as error:
                if _reserved_too_much(error, added) and (limit := next(smaller_limits, None)):
                    request = replace(request, defaults=replace(request.defaults, max_tokens=limit))
                else:
                    dropped.add(self._default_to_drop(error, added, parameters))
        # Only now: a request that still fails does not show that the parameter was to blame.
        self.dropped |= dropped
        for name in sorted(dropped & defaults.keys()):
            meter.note(f"{endpoint.role}: the server refused our default {name}, so it is not sent")
        if reply.overflowed:
            message = f"{endpoint.role} model {endpoint}: the context window was exceeded"
            raise TrialError(endpoint.role, "context_overflow", message)
        return reply

    def send(self, path: str, body: Json, parse: Callable[[str], Reply], meter: Meter) -> Reply:
        """Send one request, and retry it alone for as long as that may help."""
        role, policy = self.endpoint.role, self._retry_policy
        limit = self.endpoint.timeout or policy.request_seconds
        attempts, retried_for = 0, 0.0

        def time_left() -> float:
            return meter.time_left(role, limit)

        while True:
            attempts += 1
            try:
                with self.throttle.slot(time_left) as began:
                    reply = _parsed(parse, self._transport.post(path, body, time_left))
                break
            except RequestError as error:
                if attempts > 1:
                    retried_for += time.monotonic() - began
                if policy.is_spent(attempts, retried_for) or not error.is_worth_retrying:
                    raise ModelError(self.endpoint, error) from None
                pause = self._pause_after(error, attempts, began)
            meter.count_retry(role)
            meter.sleep(role, pause)
            retried_for += pause
        self.throttle.succeeded()
        reply.seconds = time.monotonic() - began
        reply.cost = price(reply.tokens, self.endpoint.prices)
        meter.count_reply(role, reply.tokens, reply.cost, reply.seconds)
        return reply

    def _pause_after(self, error: RequestError, attempts: int, began: float) -> float:
        policy = self._retry_policy
        asked = min(error.retry_after, policy.retry_seconds)
        if error.is_crowding:
            everyones_pause = asked or policy.shortest_pause
            self.throttle.slow_down(everyones_pause, began)
            if self._on_rate_limit:
                self._on_rate_limit(self.endpoint.role, everyones_pause)
        return asked + policy.backoff(attempts)

    def _default_to_drop(self, error: ModelError, added: Json, sent: Json) -> str:
        if error.kind != "bad_request":
            raise error
        if error.last_error.wants_user_first and GREETING_FIRST in added:
            return GREETING_FIRST
        name = error.last_error.named(sent)
        if name is None:
            raise error
        if name not in added:
            fix = f"Remove or change {name} in this model's params."
            raise ModelError(self.endpoint, error.last_error, "bad_parameter", fix)
        return name


def connect(
    endpoints: list[Endpoint],
    retry_policy: RetryPolicy,
    on_rate_limit: RateLimitListener | None = None,
) -> dict[ModelRole, ChatModel]:
    """A model for each role. Roles on one model share its rate limit."""
    throttles = {(each.base_url, each.id): Throttle() for each in endpoints}
    return {
        each.role: ChatModel(each, retry_policy, throttles[each.base_url, each.id], on_rate_limit)
        for each in endpoints
    }


def _sendable(parameters: Json, request: Request) -> Json:
    """A null among the user's params removes our default."""
    kept = without_nones(parameters)
    if not request.tools:
        for name in _ONLY_WITH_TOOLS:
            kept.pop(name, None)
    return kept


def _reserved_too_much(error: ModelError, added: Json) -> bool:
    return error.kind == "context_overflow" and error.last_error.named(added) == "max_tokens"


def _parsed(parse: Callable[[str], Reply], text: str) -> Reply:
    try:
        return parse(text)
    except NotAReply as error:
        raise RequestError(str(error), 200, quoting=text) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise RequestError("the body is no reply of this protocol", 200, quoting=text) from None
