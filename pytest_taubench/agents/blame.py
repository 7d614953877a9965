"""What became of an own agent's requests, which decides the blame if its conversation goes wrong.

A framework turns a failed request into an exception of its own, or into an apology.
"""

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
from pytest_taubench.engine.roles import BadAgentReply, check_agent_reply
from pytest_taubench.llm.exchange import Reply, tool_name
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError


class Blame:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._fault: TrialError | None = None  # of the latest request of this turn
        self._was_refused = False  # that request
        self._was_answered = False  # any request, since the agent's last call or reply

    def answered(self, fault: BadAgentReply | None = None) -> None:
        self._fault, self._was_refused, self._was_answered = fault, False, True

    def refused(self, error: TrialError) -> None:
        self._fault, self._was_refused = error, True

    def agent_called(self) -> None:
        self._was_answered = False

    def agent_replied(self) -> None:
        """If every request that it made for this reply was refused, no model wrote it."""
        if self._fault and self._was_refused:
            if not self._was_answered:
                raise self._fault
            self._meter.note(
                f"agent: it went on after a request failed ({self._fault.fault.in_words})"
            )
        self._fault, self._was_refused, self._was_answered = None, False, False

    def cause_of(self, breakdown: TrialError) -> TrialError:
        """The agent has raised or crashed, and its latest request may be why."""
        if self._fault is None:
            return breakdown
        self._fault.message += f"\nThen: {breakdown.message}"
        return self._fault


def fault_in(reply: Reply, body: Json) -> BadAgentReply | None:
    """`body` is the request's."""
    try:
        check_agent_reply(reply, calls_only=False)
    except BadAgentReply as fault:
        return fault
    tools = body.get("tools")
    offered = [tool_name(tool) for tool in tools] if isinstance(tools, list) else []
    for call in reply.calls:
        if offered and call.name not in offered:
            message = f"the model called {compact(call.name, 80)}, which is not one of its tools"
            return BadAgentReply("malformed_arguments", message, reply)
    return None
