"""What can end a simulation early, and whose fault it is."""

from pytest_taubench._util.documents import Json
from pytest_taubench._util.secrets import scrub_error

# The agent's own failures, which score 0, and how tau2 names each ending.
AGENT_FAILURES = {
    "empty_reply": "agent_error",
    "malformed_arguments": "agent_error",
    "text_in_solo_mode": "agent_error",
    "context_overflow": "context_window_exceeded",
}
# Every later simulation would meet these too.
STOPS_THE_RUN = ("refused", "unreachable", "bad_parameter")


class TrialError(BaseException):
    """Not an Exception: tau2 would catch that and show it to the agent as a tool error."""

    def __init__(self, role: str, kind: str, message: str) -> None:
        self.role, self.kind, self.message = role, kind, scrub_error(message)[:4000]
        super().__init__(self.message)

    @property
    def fails_the_agent(self) -> bool:
        return self.role == "agent" and self.kind in AGENT_FAILURES

    def as_json(self) -> Json:
        return {"role": self.role, "kind": self.kind, "message": self.message}


class Cancelled(BaseException):
    """The run is stopping, and this simulation is abandoned."""
