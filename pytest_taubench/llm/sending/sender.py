"""Getting one request through: its permit, its key, its retries, and its place on the meter."""

import json
import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.dialects.replies import stated_tokens
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.errors.server_errors import Meaning
from pytest_taubench.llm.exchange import HttpRequest, HttpResponse, NotAReply, Reply, Tokens
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.pacing.pacer import Permit, Ticket
from pytest_taubench.llm.pacing.throttle import Throttle
from pytest_taubench.llm.prices import is_at_known_prices, price, pricing_of
from pytest_taubench.llm.providers.base import Credential
from pytest_taubench.llm.sending.transport import Transport
from pytest_taubench.llm.servers import SharedServers
from pytest_taubench.llm.trial_errors import TrialError

Parse = Callable[[str], Reply]

# The model wrote something, and the server turned it into an error. Others pass it on.
_FAULTS_OF_THE_REPLY = ("malformed_arguments", "content_filter")
_RENEWALS = 2  # the first may bring another request's key, which can have expired too
_MAX_BACKOFF = 20.0


@dataclass(frozen=True)
class RetryPolicy:
    retry_seconds: float
    request_seconds: float = 600.0
    min_attempts: int = 3

    @property
    def shortest_pause(self) -> float:
        return min(0.25, self.retry_seconds / 400)

    def is_spent(self, attempts: int, retried_for: float) -> bool:
        return retried_for >= self.retry_seconds and attempts >= self.min_attempts

    def backoff(self, attempts: int) -> float:
        doubled = self.shortest_pause * 2.0 ** min(attempts, 20)
        return min(doubled, _MAX_BACKOFF, self.retry_seconds / 4) * random.uniform(0.5, 1.0)


@dataclass
class _Attempts:
    """The attempts so far at one request."""

    count: int = 0
    times_limited: int = 0  # by a rate limit
    failing_since: float | None = None  # leaving out time in which the server served others


class Sender:
    def __init__(
        self, endpoint: Endpoint, policy: RetryPolicy, servers: SharedServers, throttle: Throttle
    ) -> None:
        self._endpoint, self._role = endpoint, endpoint.role
        self._policy, self._servers, self._throttle = policy, servers, throttle
        self._transport = Transport(endpoint)

    def close(self) -> None:
        self._transport.close()

    def send(self, request: HttpRequest, parse: Parse, meter: Meter) -> Reply:
        """Retry this request alone for as long as that may help. Then raise its RequestError."""
        self._require_key()
        meter.wait_for_budget(self._role)
        attempts = _Attempts()
        while True:
            attempts.count += 1
            try:
                reply = self._attempt(request, parse, meter, attempts)
                break
            except RequestError as error:
                now = time.monotonic()
                attempts.failing_since = attempts.failing_since or now
                is_spent = self._policy.is_spent(attempts.count, now - attempts.failing_since)
                if is_spent or not error.is_worth_retrying:
                    raise
                pause = self._asked_pause(error) + self._policy.backoff(attempts.count)
            meter.count_retry(self._role)
            meter.sleep(self._role, pause)
        reply.cost = self.cost_of(reply.tokens, request.body)
        meter.count_reply(self._role, reply.tokens, reply.cost, reply.seconds, 1, request.embedder)
        return reply

    def send_free(self, request: HttpRequest, meter: Meter) -> str:
        """Send a request that costs nothing. It is tried once, and neither paced nor counted."""
        self._require_key()
        return self._post(request, lambda: self._time_left(meter))

    def _require_key(self) -> None:
        if self._endpoint.lacks_key:  # a run that may reuse everything begins without one
            raise TrialError(self._role, "refused", self._endpoint.missing_key)

    def _time_left(self, meter: Meter) -> float:
        return meter.time_left(self._role, self._endpoint.timeout or self._policy.request_seconds)

    def _attempt(
        self, request: HttpRequest, parse: Parse, meter: Meter, attempts: _Attempts
    ) -> Reply:
        def time_left() -> float:
            return self._time_left(meter)

        def time_left_to_queue() -> float:
            meter.count_delay(self._role)
            return time_left()

        with self._throttle.slot(time_left_to_queue):
            ticket, permit = self._wait_for_permit(request, meter, attempts)
            began = time.monotonic()
            text = ""
            try:
                text = self._post(request, time_left)
                reply = _parsed(parse, text)
            except RequestError as error:
                error.disregard_quotes_of(request.body)
                billed = stated_tokens(text or (error.response.text if error.response else ""))
                if error.meaning.pressure:
                    self._slow_down(error, permit, began, attempts)
                if error.kind not in _FAULTS_OF_THE_REPLY:
                    if billed:
                        cost = self.cost_of(billed, request.body)
                        meter.count_reply(self._role, billed, cost, seconds=0.0, requests=0)
                    raise
                reply = Reply(error.quoting, fault=error.kind, why=str(error))
                reply.tokens = billed or Tokens(0, 0)
                reply.response = error.response
        reply.seconds = time.monotonic() - began
        self._throttle.succeeded()
        if self._servers.traits(self._role).is_paced:
            used = reply.tokens and reply.tokens.input + reply.tokens.output
            self._servers.served(self._role, ticket, permit, used or None)
        return reply

    def cost_of(self, tokens: Tokens | None, params: Json) -> float | None:
        if tokens and not is_at_known_prices(tokens, params, self._endpoint):
            return None
        pricing = self._servers.traits(self._role).pricing
        if (named := params.get("model", self._endpoint.id)) != self._endpoint.id:
            # An embedder on this model's server. Unless it is known, this model's prices bound it.
            pricing = pricing_of(replace(self._endpoint, id=named, prices=None)) or pricing
        return price(tokens, pricing)

    def _wait_for_permit(
        self, request: HttpRequest, meter: Meter, attempts: _Attempts
    ) -> tuple[Ticket, Permit]:
        if not self._servers.traits(self._role).is_paced:
            return Ticket("", characters=0), Permit(0)
        ticket = Ticket(os.urandom(8).hex(), len(json.dumps(request.body)), attempts.times_limited)
        while True:
            permit = self._servers.permit(self._role, ticket)
            try:
                meter.sleep(self._role, permit.wait)
            except TrialError as timeout:
                limit = self._endpoint.ceilings or "the server's rate limit"
                message = f"{timeout.message}, whose request was held back by {limit}"
                raise TrialError(self._role, "timeout", message) from None
            if permit.is_given:
                return ticket, permit

    def _post(self, request: HttpRequest, time_left: Callable[[], float]) -> str:
        """Post a request. If its key is rejected, as when it has expired, get another and retry."""
        credential = self._credential(rejected=None)
        for _ in range(_RENEWALS):
            try:
                return self._transport.post(request, credential, time_left)
            except RequestError as error:
                if not error.meaning.is_about_the_key:
                    raise
                rejected, credential = credential, self._credential(rejected=credential)
                if credential == rejected:
                    raise
        return self._transport.post(request, credential, time_left)

    def _credential(self, rejected: Credential | None) -> Credential:
        if not self._endpoint.has_changing_key:
            return Credential(self._endpoint.key)
        try:
            return self._servers.credential(self._role, rejected)
        except Refusal as refusal:  # its source may be back in a moment
            raise RequestError(str(refusal), meaning=Meaning("unreachable")) from None

    def _slow_down(
        self, error: RequestError, permit: Permit, began: float, attempts: _Attempts
    ) -> None:
        attempts.times_limited += 1
        if error.meaning.pressure == "in_flight":
            self._throttle.cut(began)
        unserved_for = self._servers.rate_limited(self._role, permit, self._asked_pause(error))
        if attempts.failing_since:
            attempts.failing_since = max(attempts.failing_since, time.monotonic() - unserved_for)

    def _asked_pause(self, error: RequestError) -> float:
        return min(error.retry_after, self._policy.retry_seconds)


def _parsed(parse: Parse, text: str) -> Reply:
    try:
        reply = parse(text)
    except NotAReply as error:
        raise RequestError(str(error), 200, quoting=text) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise RequestError("the body is no reply of this protocol", 200, quoting=text) from None
    reply.response = HttpResponse(200, text)
    return reply
