"""The exceptions that end a trial early."""

from pytest_taubench._util.secrets import scrub_error
from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.roles import Role


class TrialError(BaseException):
    """A fault that ends a trial. Not an Exception, which tau2 would make a tool's error."""

    def __init__(self, role: Role, kind: FaultKind, message: str) -> None:
        self.role: Role = role
        self.kind: FaultKind = kind
        self.message = scrub_error(message)[:4000]
        super().__init__(self.message)

    @property
    def fault(self) -> Fault:
        """The fault as the record keeps it."""
        return Fault(role=self.role, kind=self.kind, message=self.message)


class Cancelled(BaseException):
    """Raised when the run is stopping, and this trial is abandoned."""
