"""The exceptions that end a trial early."""

from pytest_taubench._util.secrets import scrub_error
from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.roles import Role


class TrialError(BaseException):
    """Not an Exception: tau2 would catch that and show it to the agent as a tool error."""

    def __init__(self, role: Role, kind: FaultKind, message: str) -> None:
        self.role: Role = role
        self.kind: FaultKind = kind
        self.message = scrub_error(message)[:4000]
        super().__init__(self.message)

    @property
    def fault(self) -> Fault:
        """What the record keeps of it."""
        return Fault(role=self.role, kind=self.kind, message=self.message)


class Cancelled(BaseException):
    """The run is stopping, and this trial is abandoned."""
