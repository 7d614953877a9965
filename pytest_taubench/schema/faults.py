"""What can end a trial early, and whose fault it is."""

from typing import Annotated, Literal

from pytest_taubench.schema.base import UNLESS_NONE, Extensible, StoredModel
from pytest_taubench.schema.roles import Role

FaultKind = Literal[
    # of a request
    "refused",
    "unreachable",
    "unavailable",
    "bad_request",
    "bad_parameter",
    "context_overflow",
    "moderation",
    "out_of_resources",
    # of a reply
    "content_filter",
    "empty_reply",
    "malformed_arguments",
    "text_in_solo_mode",
    "bad_reply",
    # of the trial
    "timeout",
    "exception",
    "gave_up",
    "history_unread",
    "too_many_requests",
    "not_set",
    "nothing_stored",
    "output_differs",
    "unrepeatable",  # a tool, in a live run
    "backend",  # a team's own, which could not be opened, read or reached
    # of the test around it
    "aborted",
    "setup_failed",
    "worker_died",
]

# These answer the request itself, so an agent may get past them, as by shortening its history.
# Any other error is the server's state at the time.
REJECTIONS: tuple[FaultKind, ...] = ("context_overflow", "bad_request", "moderation")

# The agent's own failures, which score 0, and how tau2 names each ending.
_AGENT_ENDINGS: dict[FaultKind, str] = {
    "empty_reply": "agent_error",
    "malformed_arguments": "agent_error",
    "text_in_solo_mode": "agent_error",
    "content_filter": "agent_error",
    "too_many_requests": "agent_error",
    "context_overflow": "context_window_exceeded",
}


class Fault(StoredModel):
    role: Role
    kind: Extensible[FaultKind]
    message: str
    other_model: Annotated[str | None, UNLESS_NONE] = None  # of the agent's, if it was at fault

    @property
    def termination_reason(self) -> str:
        """tau2's name for the end of a conversation that this fault cut off."""
        if self.role == "agent" and self.kind in _AGENT_ENDINGS:
            return _AGENT_ENDINGS[self.kind]
        return "infrastructure_error"

    @property
    def in_words(self) -> str:
        return self.kind.replace("_", " ")
