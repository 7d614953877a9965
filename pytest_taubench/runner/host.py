"""What the workers' calls run on."""

from typing import Protocol

from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinator import Coordinator


class Host(Protocol):
    """The controlling process. It has a coordinator only once a worker has collected the tests."""

    @property
    def coordinator(self) -> Coordinator: ...

    def accept_collected(self, collected: Collected) -> None: ...

    def packed_data(self) -> dict[str, str]: ...

    def trial_finished(self) -> None: ...
