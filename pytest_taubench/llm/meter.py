"""One trial's usage, notes and time limit."""

import datetime
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_taubench.llm.exchange import Tokens
from pytest_taubench.llm.trial_errors import Cancelled, TrialError
from pytest_taubench.schema.record import NoteKind, Notes
from pytest_taubench.schema.roles import ModelRole, Role, owner_of, role_name
from pytest_taubench.schema.usage import LoggedRequest, RoleUsage, Usage, sum_usage

_BUDGET_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Spend:
    """What one request added."""

    usage: Usage
    is_reported: bool = True  # by the server; if not, its tokens are counted as none


@dataclass(eq=False)
class Meter:
    timeout: float | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    budget_spent: threading.Event = field(default_factory=threading.Event)
    on_spend: Callable[[Spend], None] | None = None
    must_wait: Callable[[], bool] | None = None  # for the budget, before each request
    delays: Counter[Role] = field(default_factory=Counter)  # times that we held a request up
    usage: Usage = field(default_factory=dict)
    saved: Usage = field(default_factory=dict)  # what reused replies would have taken
    requests: list[LoggedRequest] = field(default_factory=list)
    notes: Notes = field(default_factory=dict)
    unreported: list[ModelRole] = field(default_factory=list)  # whose servers gave no usage
    _dismissed: set[Role] = field(default_factory=set)
    _started: float = field(default_factory=time.monotonic)
    _lock: threading.Lock = field(default_factory=threading.Lock)  # rerankers run in threads

    def wait_for_budget(self, role: ModelRole) -> None:
        """Wait until the budget allows a request. The judge never waits: its trial is paid for."""
        while self.must_wait and role != "judge" and self.must_wait():
            self.excuse(_BUDGET_POLL_SECONDS)
            self.sleep(role, _BUDGET_POLL_SECONDS)
        self.time_left(role, 0)  # it may have been cut off instead

    def count_retry(self, role: ModelRole) -> None:
        self._spend(Spend({role: RoleUsage(retries=1)}))

    def count_reply(
        self,
        role: ModelRole,
        tokens: Tokens | None,
        cost: float | None,
        seconds: float,
        requests: int = 1,
        embedder: str | None = None,
    ) -> None:
        if tokens is None:
            self.note("no_usage", f"{role_name(role)}: the server reported no token usage")
            self.unreported.append(role)
        self.requests.append(_logged(role, tokens, cost, seconds, embedder))
        amounts = _amounts(tokens, cost, seconds, requests)
        self._spend(Spend({role: amounts}, is_reported=tokens is not None))

    def count_reused(
        self,
        role: ModelRole,
        tokens: Tokens | None,
        cost: float | None,
        embedder: str | None = None,
    ) -> None:
        self.requests.append(_logged(role, tokens, None, 0.0, embedder) | {"reused": True})
        with self._lock:
            self.saved = sum_usage([self.saved, {role: _amounts(tokens, cost)}])
            self.usage = {role: RoleUsage()} | self.usage  # it is known to have spent nothing

    def note(self, kind: NoteKind, text: str) -> None:
        self.notes[text] = kind

    def dismiss(self, role: Role) -> None:
        """End a role's part, so that a request that is waiting to be sent for it is dropped."""
        self._dismissed.add(role)

    def is_dismissed(self, role: Role) -> bool:
        return role in self._dismissed

    def excuse(self, seconds: float) -> None:
        """Leave these seconds out of the time limit."""
        with self._lock:
            self._started += seconds

    def time_left(self, role: Role | ModelRole, at_most: float) -> float:
        """Return the seconds that `role` may now be waited for, or raise if there are none."""
        if self.cancelled.is_set():
            raise Cancelled
        if self.timeout is None:
            return at_most
        left = self._started + self.timeout - time.monotonic()
        if left <= 0:
            message = (
                f"--taubench-timeout ({self.timeout:g} s) ran out waiting for the {role_name(role)}"
            )
            raise TrialError(role, "timeout", message)
        return min(left, at_most)

    def count_delay(self, role: Role | ModelRole) -> None:
        with self._lock:
            self.delays[owner_of(role)] += 1

    def sleep(self, role: Role | ModelRole, seconds: float) -> None:
        if seconds > 0:
            self.count_delay(role)
        self.cancelled.wait(self.time_left(role, seconds))
        self.time_left(role, 0)
        if self.is_dismissed(owner_of(role)):
            raise Cancelled

    def _spend(self, spend: Spend) -> None:
        with self._lock:
            self.usage = sum_usage([self.usage, spend.usage])
        if self.on_spend:
            self.on_spend(spend)


def _logged(
    role: ModelRole, tokens: Tokens | None, cost: float | None, seconds: float, embedder: str | None
) -> LoggedRequest:
    now = datetime.datetime.now().isoformat()
    logged = LoggedRequest(role=role, ended=now, seconds=round(seconds, 4))
    if tokens:
        logged |= {"input_tokens": tokens.input, "output_tokens": tokens.output}
    if tokens and tokens.cached:
        logged["cached_tokens"] = tokens.cached
    if cost is not None:
        logged["cost"] = cost
    if embedder is not None:
        logged["embedder"] = embedder
    return logged


def _amounts(
    tokens: Tokens | None, cost: float | None, seconds: float = 0.0, requests: int = 1
) -> RoleUsage:
    counted = tokens or Tokens(0, 0)
    return RoleUsage(
        requests=requests,
        tokens=counted.input + counted.output,
        input_tokens=counted.input,
        output_tokens=counted.output,
        cached_tokens=counted.cached,
        seconds=seconds,
        cost=cost,
    )
