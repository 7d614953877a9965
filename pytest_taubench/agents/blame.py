"""What became of an own agent's requests, which decides the blame if its conversation goes wrong.

A framework turns a failed request into an exception of its own, or into an apology.
"""

import threading
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
from pytest_taubench.engine.playing.roles import BadAgentReply, check_agent_reply
from pytest_taubench.llm.exchange import Reply, tool_names
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError


@dataclass(eq=False)
class OwedReply:
    """A request of the agent's that has had no answer yet."""

    request: object
    hung_up: threading.Event  # set if the agent stops waiting
    earlier_delays: int
    is_under_test: bool  # its model, or else one of the agent's other models
    is_overtaken: bool = False  # an answer that can take its place has come since


class Blame:
    """Another model's answer, such as a guard's, never makes up for the model under test's."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._lock = threading.Lock()
        self._owed: list[OwedReply] = []  # of this turn
        self._fault: TrialError | None = None  # of the latest request of this turn
        self._has_failed = False  # that request
        self._is_of_model_under_test = True  # that request
        self._answers: set[bool] = set()  # `is_under_test` of each, since the last call or reply
        self._refusal: TrialError | None = None  # of a side request, until the agent goes on

    @property
    def failure(self) -> TrialError | None:
        """The error of the latest request, if it failed."""
        return self._fault if self._has_failed else None

    def asked(
        self, request: object, hung_up: threading.Event, *, is_under_test: bool = True
    ) -> OwedReply:
        owed = OwedReply(request, hung_up, self._meter.delays["agent"], is_under_test)
        with self._lock:
            self._owed.append(owed)
        return owed

    def answered(self, owed: OwedReply | None, fault: BadAgentReply | None = None) -> None:
        if self._settle(owed):
            is_under_test = owed is None or owed.is_under_test
            self._note_latest(is_under_test, fault, has_failed=False)
            self._answers.add(is_under_test)
            self._refusal = None
            for other in self._owed:
                other.is_overtaken |= is_under_test or not other.is_under_test

    def failed(self, owed: OwedReply | None, error: TrialError) -> None:
        if self._settle(owed):
            self._note_latest(owed is None or owed.is_under_test, error, has_failed=True)

    def refused(self, error: TrialError) -> None:
        """Note a refusal that an agent may well get over, such as that of a token count."""
        self._refusal = error

    def got_over_refusal(self) -> None:
        self._refusal = None

    def agent_called(self) -> None:
        self._answers, self._refusal = set(), None

    def agent_replied(self) -> None:
        """Raise if no model wrote the reply, since its requests failed or were given up on."""
        if given_up := self._given_up():
            raise given_up
        if failure := self.failure:
            if not self._has_answer_for(self._is_of_model_under_test):
                raise failure
            note = f"agent: it went on after a request failed ({failure.fault.in_words})"
            self._meter.note("failed_request", note)
        elif self._refusal and not self._answers:
            raise self._refusal
        self._fault, self._has_failed, self._answers = None, False, set()
        self._refusal = None
        with self._lock:
            self._owed = []

    def cause_of(self, breakdown: TrialError) -> TrialError:
        """Return the error to blame for an agent's crash: a request's, or else the crash itself."""
        cause = self._given_up() or self._fault or self._refusal
        if cause is None:
            return breakdown
        cause.message += f"\nThen: {breakdown.message}"
        return cause

    def _note_latest(
        self, is_under_test: bool, fault: TrialError | None, *, has_failed: bool
    ) -> None:
        if is_under_test or not (self._fault and self._is_of_model_under_test):
            self._fault, self._has_failed = fault, has_failed
            self._is_of_model_under_test = is_under_test

    def _has_answer_for(self, is_under_test: bool) -> bool:
        return True in self._answers if is_under_test else bool(self._answers)

    def _settle(self, owed: OwedReply | None) -> bool:
        """Settle a request and its earlier tries, and tell whether the answer reached this turn."""
        if owed is None:
            return True
        with self._lock:
            if owed.hung_up.is_set() or owed not in self._owed:
                return False
            self._owed = [
                each
                for each in self._owed
                if each is not owed and not (each.hung_up.is_set() and each.request == owed.request)
            ]
        return True

    def _given_up(self) -> TrialError | None:
        """Return an error if the agent gave up on a request.

        Unless we have delayed it, a request may lose a race, or go on in the background.
        """
        for owed in self._owed:
            was_delayed = self._meter.delays["agent"] > owed.earlier_delays
            has_another = self._has_answer_for(owed.is_under_test)
            is_in_the_background = has_another and not owed.hung_up.is_set()
            if was_delayed or not (owed.is_overtaken or is_in_the_background):
                why = ", which we were retrying or holding back" if was_delayed else ""
                return gave_up_on(f"a request to its model{why}")
        return None


def gave_up_on(what: str) -> TrialError:
    message = f"the agent stopped waiting for {what}. Raise its timeout, or have it wait."
    return TrialError("agent", "gave_up", message)


def fault_in(reply: Reply, body: Json) -> BadAgentReply | None:
    """Find the model's fault in its reply to the request `body`, if there is one."""
    try:
        check_agent_reply(reply, calls_only=False)
    except BadAgentReply as fault:
        return None if fault.kind == "empty_reply" and reply.has_other_calls else fault
    offered = tool_names(body.get("tools"))
    # A search for tools adds those that it finds.
    is_known = offered and not any(name.startswith("tool_search") for name in offered)
    for call in reply.calls:
        if is_known and call.name not in offered:
            message = f"the model called {compact(call.name, 80)}, which is not one of its tools"
            return BadAgentReply("malformed_arguments", message, reply)
    return None
