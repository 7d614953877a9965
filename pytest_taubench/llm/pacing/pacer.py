"""Giving the requests to one model their permits, for the whole run.

Requests are spaced evenly, by the user's ceilings and by the server's rate as it is found.
Nothing here waits or reads a clock: a request asks again until it has its permit.
"""

import bisect
import itertools
from dataclasses import dataclass

from pytest_taubench.llm.pacing.rate_finder import RateFinder, Sent

_MINUTE = 60.6  # a little long, since the server's clock sees our requests with some jitter
_HORIZON = 0.1  # permits are given no further ahead, so that a new rate applies at once
_LONGEST_NAP = 1.0
_FORGOTTEN_AFTER = 3 * _LONGEST_NAP  # as when its worker has died
_FIRST_TOKENS_PER_CHARACTER = 1 / 3
_SHARE_OF_TPM = 0.97  # since a request's tokens are only estimated until its reply
_CLOSED_AFTER = 5  # rate-limited requests in a row


@dataclass(frozen=True)
class Ticket:
    """One attempt at a request."""

    id: str
    characters: int
    times_limited: int = 0  # of its earlier attempts


@dataclass(frozen=True)
class Permit:
    wait: float
    is_given: bool = True  # if not, ask again after the wait
    tokens: float = 0.0  # as estimated
    sent: Sent | None = None


class Pacer:
    def __init__(self, rpm: float | None, tpm: float | None, retry_seconds: float) -> None:
        self._rpm, self._tpm, self._retry_seconds = rpm, tpm, retry_seconds
        self._finder: RateFinder | None = None  # from the first rate-limited request on
        self._queue = _Queue()
        self._next_request_at = self._next_tokens_at = 0.0
        self._tokens_per_character = _FIRST_TOKENS_PER_CHARACTER
        self._unserved_since: float | None = None

    @property
    def is_needed(self) -> bool:
        return bool(self._rpm or self._tpm or self._finder)

    def permit(self, ticket: Ticket, now: float) -> Permit:
        has_waited = ticket.id in self._queue
        ahead = self._queue.join(ticket, now)
        tokens = ticket.characters * self._tokens_per_character
        request_gap, token_gap = self._request_gap(now), self._token_gap(tokens)
        start = max(now, self._next_request_at, self._next_tokens_at)
        wait = start - now + ahead * max(request_gap, token_gap)
        if wait > _HORIZON:
            return Permit(min(wait / 2, _LONGEST_NAP), is_given=False)
        self._queue.leave(ticket.id)
        self._next_request_at, self._next_tokens_at = start + request_gap, start + token_gap
        sent = None
        if self._finder:
            is_by_found_rate = 1 / self._finder.rate >= max(request_gap, token_gap)
            had_to_wait = is_by_found_rate and (has_waited or start > now)
            sent = self._finder.send(start, had_to_wait=had_to_wait)
        return Permit(start - now, tokens=tokens, sent=sent)

    def served(self, ticket: Ticket, permit: Permit, tokens: int | None) -> None:
        self._unserved_since = None
        if self._finder:
            self._finder.served()
        if tokens is not None and permit.tokens:
            self._next_tokens_at += self._token_gap(tokens) - self._token_gap(permit.tokens)
            self._tokens_per_character += (
                tokens / ticket.characters - self._tokens_per_character
            ) / 4

    def rate_limited(self, permit: Permit, retry_after: float, now: float) -> float:
        """Slow down, and return the seconds for which the server has served nobody."""
        if self._unserved_since is None:
            self._unserved_since = now
        if self._finder is None:
            self._finder = RateFinder(now)
        elif permit.sent:
            self._finder.rate_limited(permit.sent)
            if self._finder.limited_in_a_row >= _CLOSED_AFTER and not self._is_down(now):
                self._pause_all(retry_after, now - self._finder.limited_since, now)
        return now - self._unserved_since

    def _pause_all(self, retry_after: float, closed_for: float, now: float) -> None:
        # Whole seconds are rounded up, and a bucket would overflow meanwhile.
        surely_closed = retry_after - 1 if retry_after == int(retry_after) else retry_after
        pause = max(surely_closed, min(closed_for / 4, self._retry_seconds / 20))
        self._next_request_at = max(self._next_request_at, now + pause)

    def _is_down(self, now: float) -> bool:
        """Tell whether the server is down, so that waiting requests may fail and the run stop."""
        since = self._unserved_since
        return since is not None and now - since > self._retry_seconds

    def _request_gap(self, now: float) -> float:
        ceiling = _MINUTE / self._rpm if self._rpm else 0.0
        if self._finder is None or self._is_down(now):
            return ceiling
        return max(ceiling, 1 / self._finder.rate)

    def _token_gap(self, tokens: float) -> float:
        """Return the seconds to leave after a request of this many tokens.

        A minute holds its last request whole, so the others share what that one leaves.
        """
        if not self._tpm:
            return 0.0
        return _MINUTE * tokens / max(self._tpm * _SHARE_OF_TPM - tokens, tokens, 1)


class _Queue:
    """The waiting requests: the most often rate-limited first, so none starves, then the oldest."""

    def __init__(self) -> None:
        self._places: list[tuple[int, int, str]] = []
        self._place_of: dict[str, tuple[int, int, str]] = {}
        self._asked_at: dict[str, float] = {}
        self._arrivals = itertools.count()

    def __contains__(self, ticket_id: str) -> bool:
        return ticket_id in self._place_of

    def join(self, ticket: Ticket, now: float) -> int:
        """Add a request, if it is new, and return how many are ahead of it."""
        if ticket.id not in self:
            self._place_of[ticket.id] = (-ticket.times_limited, next(self._arrivals), ticket.id)
            bisect.insort(self._places, self._place_of[ticket.id])
        self._asked_at[ticket.id] = now
        while now - self._asked_at[first := self._places[0][-1]] > _FORGOTTEN_AFTER:
            self.leave(first)
        return bisect.bisect_left(self._places, self._place_of[ticket.id])

    def leave(self, ticket_id: str) -> None:
        self._places.remove(self._place_of.pop(ticket_id))
        del self._asked_at[ticket_id]
