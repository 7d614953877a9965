"""An own agent's use of its models: through the gateway, by `chat`, or recorded."""

import contextlib
import threading
import time
from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, describe_exception
from pytest_taubench._util.secrets import scrub_error
from pytest_taubench._util.text import compact, one_line
from pytest_taubench.agents.blame import Blame, OwedReply, fault_in
from pytest_taubench.agents.inbox import Inbox
from pytest_taubench.config.endpoint import ApiProtocol, Endpoint, vendor_of
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.playing import generate
from pytest_taubench.engine.playing.roles import BadAgentReply
from pytest_taubench.llm.asking.chat_model import ChatModel, overflow_of
from pytest_taubench.llm.asking.side_requests import (
    SIDE_PATHS,
    SideRequest,
    details_request,
    is_paid_for,
)
from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.exchange import HttpRequest, HttpResponse, Reply, Request, Tokens
from pytest_taubench.llm.prices import price
from pytest_taubench.llm.trial_errors import Cancelled, TrialError
from pytest_taubench.schema.faults import REJECTIONS
from pytest_taubench.schema.roles import ModelRole, other_name, other_role

_STRAGGLER_SECONDS = 30.0
_REQUESTS_OVER_BUDGET = 10  # for one step, since a spent budget lets a conversation end


class ModelAccess:
    def __init__(self, trial: TrialContext, inbox: Inbox) -> None:
        self._trial, self._inbox = trial, inbox
        self._changed = threading.Condition()
        self._in_flight = 0
        self._since_the_last_step = self._over_budget = 0  # requests; the second, of those
        self._have_replied: set[ModelRole] = set()
        self.blame = Blame(trial.meter)
        self.last_used = time.monotonic()

    @property
    def endpoint(self) -> Endpoint:
        """That of the model under test."""
        return self._model_named(None).endpoint

    @property
    def names(self) -> list[str]:
        """Those by which the agent can ask for its models."""
        return [self.endpoint.id, *filter(None, map(other_name, self._trial.models))]

    @property
    def is_in_use(self) -> bool:
        return self._in_flight > 0

    def chat(self, request: Request, hung_up: threading.Event) -> Json:
        """Ask the model for `context.chat`. `hung_up` is set if the agent stops waiting."""
        with self._using(request.messages, hung_up) as owed:
            reply = self._trial.responders["agent"](request)
            self.blame.answered(owed)
        self._trial.called_tools.update(call.name for call in reply.calls)
        return generate.chat_message(generate.tau2_message(self._trial, reply))

    def relay(self, protocol: ApiProtocol, request: HttpRequest, hung_up: threading.Event) -> Reply:
        """Pass on a gateway's request. Raise TrialError, or Cancelled after the conversation."""
        is_another = other_role(str(request.body.get("model"))) in self._trial.models
        with self._using(request.body, hung_up, is_under_test=not is_another) as owed:
            model = self._model_named(request.body.get("model"))
            reply = self._relay(model, protocol, request)
            self._have_replied.add(model.endpoint.role)
            fault = fault_in(reply, request.body)
            if reply.fault == "context_overflow":
                self.blame.failed(owed, overflow_of(model.endpoint))
            elif fault and reply.response and reply.response.status != 200:
                self.blame.failed(owed, fault)  # the server rejected what its model wrote
            else:
                self.blame.answered(owed, fault)
        if is_another:
            self._trial.others_replies.append(reply)
        self._trial.called_tools.update(call.name for call in reply.calls)
        return reply

    def relay_aside(self, side: SideRequest) -> HttpResponse:
        """Pass on a request that brings no turn. Only an embedder's outage ends the trial."""
        model = self._model_named(side.body.get("model"))
        request = side.to(model.endpoint)
        try:
            if SIDE_PATHS[side.path][0] != model.endpoint.vendor:
                raise TrialError("agent", "bad_request", f"{model.endpoint} has no {side.path}")
            response = self._send_aside(model, request)
        except TrialError as error:
            self.blame.refused(error)
            # The key is that of the model under test, and need not open an unlisted embedder.
            is_off_limits = error.kind == "refused" and request.body["model"] != model.endpoint.id
            if is_paid_for(request) and error.kind not in REJECTIONS and not is_off_limits:
                self._inbox.fail(error)
            raise
        if response.status == 200:
            self.blame.got_over_refusal()
        else:
            said = f"HTTP {response.status}: {one_line(scrub_error(response.text), 600)}"
            problem = f"the server of {model.endpoint} refused {side.path} ({said})"
            self.blame.refused(TrialError("agent", "bad_request", problem))
        return response

    def details_of(self, name: str, headers: dict[str, str]) -> HttpResponse | None:
        """Return what the server says of the model that this name leads to, if it says anything."""
        model = self._model_named(name)
        if model.endpoint.provider:  # the clouds' clients have no such request
            return None
        with contextlib.suppress(TrialError):
            response = self._send_aside(model, details_request(model.endpoint, headers))
            return response if response.status == 200 else None
        return None

    def agent_called(self) -> None:
        self._since_the_last_step = self._over_budget = 0
        self.blame.agent_called()

    def agent_replied(self) -> None:
        self._since_the_last_step = self._over_budget = 0
        self.blame.agent_replied()

    def record_usage(self, tokens: Tokens, cost: float | None, requests: int) -> None:
        self._trial.saw_agents_usage = True
        self._trial.log.note_own_client()
        self.blame.answered(None)
        model = self._trial.models.get("agent")
        if cost is None and model:
            cost = price(tokens, model.traits.pricing, requests)
        self._trial.meter.count_reply("agent", tokens, cost, seconds=0.0, requests=requests)
        if not self._trial.meter.is_dismissed("agent"):
            self._require_an_end_in_sight()

    def close(self) -> None:
        self._trial.meter.dismiss("agent")

    def wait_for_stragglers(self) -> None:
        """Wait for the requests that the agent has given up on, which are still paid for."""
        meter, deadline = self._trial.meter, time.monotonic() + _STRAGGLER_SECONDS
        with self._changed:
            while self._in_flight and time.monotonic() < deadline and not meter.cancelled.is_set():
                self._changed.wait(0.2)
            if self._in_flight:
                meter.note(
                    "no_usage", "agent: a request outlasted its conversation, and is not counted"
                )

    def _model_named(self, name: object) -> ChatModel:
        """Return one of `other_models` or, for any other name, the model under test."""
        models = self._trial.models
        if "agent" not in models:
            problem = "the gateway leads to the model under test, but none is set."
            raise TrialError("agent", "bad_parameter", f"{problem} Give --taubench-model.")
        return models.get(other_role(str(name)), models["agent"])

    @contextlib.contextmanager
    def _in_use(self, *, is_free: bool = False) -> Iterator[None]:
        with self._changed:
            if self._trial.meter.is_dismissed("agent"):
                raise Cancelled
            if not is_free:
                self._require_an_end_in_sight()
                self._trial.saw_agents_usage = True
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self.last_used = time.monotonic()
                self._changed.notify_all()

    @contextlib.contextmanager
    def _using(
        self, request: object, hung_up: threading.Event, *, is_under_test: bool = True
    ) -> Iterator[OwedReply]:
        with self._in_use():
            owed = self.blame.asked(request, hung_up, is_under_test=is_under_test)
            try:
                yield owed
            except BadAgentReply as fault:
                self.blame.answered(owed, fault)
                raise
            except TrialError as error:
                self.blame.failed(owed, error)
                if error.kind not in REJECTIONS:  # any other ends the conversation
                    self._inbox.fail(error)
                raise
            except Exception as error:  # as for messages of the wrong shape
                self.blame.failed(owed, TrialError("agent", "exception", describe_exception(error)))
                raise

    def _require_an_end_in_sight(self) -> None:
        """Count a request, and raise if one step has made too many: tau2 limits only steps."""
        settings = self._trial.settings
        self._since_the_last_step += 1
        self._over_budget += self._trial.meter.budget_spent.is_set()
        if self._since_the_last_step > settings.max_requests:
            problem = (
                f"the agent made {settings.max_requests} requests without a tool call or a reply. "
                "If it needs more, raise --taubench-max-requests."
            )
            error = self.blame.failure or TrialError("agent", "too_many_requests", problem)
        elif self._over_budget > _REQUESTS_OVER_BUDGET:
            problem = (
                f"the budget was spent, and the agent made {_REQUESTS_OVER_BUDGET} more requests "
                "without a tool call or a reply"
            )
            error = TrialError("agent", "aborted", problem)
        else:
            return
        self._inbox.fail(error)
        raise error

    def _relay(self, model: ChatModel, protocol: ApiProtocol, request: HttpRequest) -> Reply:
        trial, endpoint, body = self._trial, model.endpoint, request.body
        if vendor_of(protocol) != endpoint.vendor:
            raise _other_protocol(endpoint, protocol)
        if endpoint.role == "agent":
            trial.prompts.add(DIALECTS[protocol].system_prompt(body), body.get("tools"))
            if (named := body.get("model")) not in (None, endpoint.id):
                trial.meter.note(
                    "adapted",
                    f"agent: requests for the model {compact(named, 80)} went to the model under "
                    f"test, {endpoint.id}",
                )
        if endpoint.params and protocol != endpoint.protocol:
            note = f"{endpoint.role}: it speaks {protocol}, so the model's params were not sent"
            trial.meter.note("adapted", note)
        is_first = endpoint.role not in self._have_replied
        with _as_trial_error():
            return trial.log.relay(model, protocol, request, is_first=is_first)

    def _send_aside(self, model: ChatModel, request: HttpRequest) -> HttpResponse:
        if (named := request.body.get("model")) not in (None, model.endpoint.id):
            self._trial.meter.note(
                "adapted",
                f"agent: embeddings by {compact(named, 80)} were asked of the server of the model "
                "under test. To give that model a server and prices, list it in other_models",
            )
        with self._in_use(is_free=not is_paid_for(request)), _as_trial_error():
            reply = self._trial.log.relay_aside(model, request)
        assert reply.response
        return reply.response


@contextlib.contextmanager
def _as_trial_error() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise TrialError("agent", "bad_parameter", str(refusal)) from None
    except Exception as error:  # as from an SDK, for a body that it cannot send
        raise TrialError("agent", "bad_request", describe_exception(error)) from None


def _other_protocol(endpoint: Endpoint, protocol: ApiProtocol) -> TrialError:
    name = other_name(endpoint.role)
    fix = f'api_protocol = "{protocol}" for it' if name else f"--taubench-protocol={protocol}"
    return TrialError(
        "agent",
        "bad_parameter",
        f"your agent speaks {protocol}, and {name or 'the model under test'} is {endpoint}. "
        f"The gateway does not translate: give {fix}.",
    )
