"""Whether each conversation really gets a state of its own."""

import time

from pytest_taubench._util.errors import Refusal
from pytest_taubench.backends.interface import BackendError
from pytest_taubench.backends.plays import Player
from pytest_taubench.backends.script import Script
from pytest_taubench.backends.states.compare import Circumstances, changes_between, compare
from pytest_taubench.backends.states.tables import State, spelt
from pytest_taubench.backends.states.words import Span

_LOCKED_SECONDS = 60


class FreshState:
    """The state of a backend that has just been opened, as it was before any call."""

    def __init__(self, player: Player) -> None:
        self._read_at = time.time()
        self.twins = _opened(player), _opened(player)
        self.sharing: BackendError | None = None  # once it has been found

    def require_unchanged(self, player: Player) -> None:
        if (first := _opened(player)) == self.twins[0]:
            return
        now = first, _opened(player)
        known = Circumstances(Span(self._read_at, time.time()))
        if changes := compare(self.twins, now, known).changes:
            self.sharing = BackendError(
                f"its state is shared between conversations: one began with "
                f"{spelt(changes[0].path)} as an earlier one had left it. Have `backend` make a "
                "new database each time, from a deep copy of the same data."
            )
            raise self.sharing


def _opened(player: Player) -> State:
    return player.play(Script([], [])).end


def require_isolated(player: Player, script: Script) -> None:
    """Refuse a backend that is fresh for conversations in turn, but not for two at once."""
    deadline = time.monotonic() + _LOCKED_SECONDS

    def patience() -> float:
        if time.monotonic() > deadline:
            raise BackendError(f"one waited for the other for {_LOCKED_SECONDS} s")
        return 1.0

    impatient = Player(player.domain, patience)
    try:
        with impatient.opened() as writer, impatient.opened() as bystander:
            before, _ = impatient.state_of(bystander)
            for step in (*script.setup, *script.steps):
                writer.take(step)
            changes = changes_between(before, impatient.state_of(bystander)[0])
        sign = changes and f"one saw the other's change to {spelt(changes[0].path)}"
    except BackendError as error:
        sign = str(error)
    if sign:
        raise Refusal(
            f"{player.domain.name}'s state is shared between conversations that are open at once "
            f"({sign}). Give each its own database, or run with no -n and no concurrency."
        )
