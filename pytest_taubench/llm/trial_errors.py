"""The exceptions that end a trial early."""

from pytest_taubench._util.secrets import scrub_error
from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.roles import ModelRole, Role, other_name, owner_of


class TrialError(BaseException):
    """A fault that ends a trial. Not an Exception, which tau2 would make a tool's error."""

    def __init__(self, role: Role | ModelRole, kind: FaultKind, message: str) -> None:
        self.role, self._other_model = owner_of(role), other_name(role)
        self.kind: FaultKind = kind
        self.message = scrub_error(message)[:4000]
        super().__init__(self.message)

    @property
    def fault(self) -> Fault:
        """The fault as the record keeps it."""
        return Fault(
            role=self.role, kind=self.kind, message=self.message, other_model=self._other_model
        )


class Cancelled(BaseException):
    """Raised when the run is stopping, and this trial is abandoned."""
