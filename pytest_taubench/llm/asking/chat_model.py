"""One role's model: a provider and a dialect, adapted to what its server asks for."""

import functools
from collections.abc import Callable

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.asking.negotiation import Negotiation, room_after_prompt
from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.dialects.replies import parse_reply
from pytest_taubench.llm.errors.adaptations import describe
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import HttpRequest, Reply, Request, Tokens
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.pacing.throttle import Throttle
from pytest_taubench.llm.providers.base import Credential
from pytest_taubench.llm.sending.sender import Parse, RetryPolicy, Sender
from pytest_taubench.llm.servers import ServerTraits, SharedServers
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.faults import FaultKind
from pytest_taubench.schema.roles import ModelRole, role_name
from pytest_taubench.schema.servers import Adaptations


def with_fix(message: str, fix: str) -> str:
    """Add the fix to a message, after the full stop that a server's words often lack."""
    return f"{message.rstrip('.')}. {fix}" if fix else message


class ModelError(TrialError):
    """A request that failed for good: it cannot be retried, or has been for long enough."""

    def __init__(
        self, endpoint: Endpoint, error: RequestError, kind: FaultKind | None = None, fix: str = ""
    ) -> None:
        self.last_error = error
        self.fix = fix or error.meaning.fix.format(id=endpoint.id)
        blamed = "harness" if error.kind == "out_of_resources" else endpoint.role
        message = with_fix(f"{role_name(endpoint.role)} model {endpoint}: {error}", self.fix)
        super().__init__(blamed, kind or error.kind, message)


def overflow_of(endpoint: Endpoint) -> TrialError:
    """Make the error for an overflow that a server gives as the reason why a reply ended."""
    message = f"{role_name(endpoint.role)} model {endpoint}: the context window was exceeded"
    return TrialError(endpoint.role, "context_overflow", message)


def rejected_param(endpoint: Endpoint, error: RequestError, name: str) -> ModelError:
    fix = f"Remove or change {name} in this model's params."
    return ModelError(endpoint, error, "bad_parameter", fix)


def limit_too_high(
    endpoint: Endpoint, error: ModelError, name: str, ask_with_least_room: Callable[[], object]
) -> ModelError | None:
    """Return an error if only the limit `name` in the params keeps a first prompt from fitting."""
    if error.kind != "context_overflow":
        return None
    room = room_after_prompt(error.last_error)
    if room is None:
        try:
            ask_with_least_room()
        except ModelError as second_error:
            if second_error.last_error.is_worth_retrying:
                raise
            return None
    elif room <= 0:
        return None
    fix = f"The first prompt would fit by itself: lower {name} in this model's params."
    return ModelError(endpoint, error.last_error, "bad_parameter", fix)


class ChatModel:
    def __init__(
        self,
        endpoint: Endpoint,
        retry_policy: RetryPolicy,
        servers: SharedServers,
        throttle: Throttle | None = None,
    ) -> None:
        self.endpoint = endpoint
        self._servers = servers
        self._dialect = DIALECTS[endpoint.protocol]
        self._sender = Sender(endpoint, retry_policy, servers, throttle or Throttle())

    @property
    def traits(self) -> ServerTraits:
        return self._servers.traits(self.endpoint.role)

    def credential(self) -> Credential:
        """Return the present credential, from wherever it comes."""
        return self._servers.credential(self.endpoint.role, None)

    def cost_of(self, tokens: Tokens | None, params: Json) -> float | None:
        return self._sender.cost_of(tokens, params)

    def close(self) -> None:
        self._sender.close()

    def complete(self, request: Request, meter: Meter) -> Reply:
        negotiation = Negotiation(self.endpoint, request, self.traits.adaptations)
        reply = self._negotiate(negotiation, request, meter)
        self.adopt(negotiation.adaptations(), meter)
        if reply.fault == "context_overflow":
            raise overflow_of(self.endpoint)
        return reply

    def send(self, request: HttpRequest, parse: Parse, meter: Meter) -> Reply:
        try:
            return self._sender.send(request, parse, meter)
        except RequestError as error:
            raise ModelError(self.endpoint, error) from None

    def send_free(self, request: HttpRequest, meter: Meter) -> str:
        try:
            return self._sender.send_free(request, meter)
        except RequestError as error:
            raise ModelError(self.endpoint, error) from None

    def adopt(self, adaptations: Adaptations, meter: Meter) -> None:
        """Note the adaptations of a request that was answered, and tell the run of new ones."""
        for note in describe(adaptations):
            meter.note("adapted", f"{role_name(self.endpoint.role)}: {note}")
        learnt = self.traits.adaptations
        if learnt | adaptations != learnt:
            self._servers.learn(self.endpoint.role, adaptations)

    def _negotiate(self, negotiation: Negotiation, request: Request, meter: Meter) -> Reply:
        cut_off: Reply | None = None  # by our limit
        while True:
            try:
                reply = self._ask(negotiation.body(), meter)
            except ModelError as error:
                if negotiation.adapt_to(error.last_error):
                    continue
                if cut_off and error.kind in ("bad_request", "context_overflow"):
                    negotiation.settle_for_last_limit()
                    return cut_off  # it had all the room that the server gives
                raise self._blamed_on_params(error, negotiation, request, meter) or error from None
            if not negotiation.makes_room_for(reply):
                return reply
            cut_off = reply
            meter.note(
                "asked_again",
                f"{role_name(self.endpoint.role)}: "
                "a reply cut off by our max_tokens was asked for again",
            )

    def _ask(self, body: Json, meter: Meter) -> Reply:
        parse = functools.partial(parse_reply, self._dialect)
        return self.send(HttpRequest(self._dialect.PATH, body), parse, meter)

    def _blamed_on_params(
        self, error: ModelError, negotiation: Negotiation, request: Request, meter: Meter
    ) -> ModelError | None:
        if name := negotiation.rejected_param(error.last_error):
            return rejected_param(self.endpoint, error.last_error, name)
        name = negotiation.users_limit
        if not (name and request.is_first and self.endpoint.role in ("agent", "user")):
            return None
        body = negotiation.body_with_least_room(name)
        return limit_too_high(self.endpoint, error, name, lambda: self._ask(body, meter))


def connect(
    endpoints: list[Endpoint], retry_policy: RetryPolicy, servers: SharedServers
) -> dict[ModelRole, ChatModel]:
    throttles = {each.rate_limit_key: Throttle() for each in endpoints}
    return {
        each.role: ChatModel(each, retry_policy, servers, throttles[each.rate_limit_key])
        for each in endpoints
    }
