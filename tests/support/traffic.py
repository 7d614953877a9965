"""Conversations that queue at a Pacer and meet a server's limit, on a simulated clock."""

import heapq
import itertools
import random
from dataclasses import dataclass, field

from pytest_taubench.llm.pacing.pacer import Pacer, Permit, Ticket
from pytest_taubench.llm.sending.sender import RetryPolicy


@dataclass
class Traffic:
    accepted: list = field(default_factory=list)  # (when, tokens)
    refused: int = 0
    given_up: int = 0

    @property
    def rate(self):
        return len(self.accepted) / self.accepted[-1][0]


def simulate(
    admit,
    requests,
    *,
    concurrency=64,
    latency=0.5,
    retry_after=lambda seconds: seconds,
    retry_seconds=120,
    rpm=None,
    tpm=None,
    seed=0,
):
    """`admit(now)` is as in benchmarks/limits.py."""
    chance, policy, traffic = random.Random(seed), RetryPolicy(retry_seconds), Traffic()
    random.seed(seed)  # for the backoff's jitter
    pacer, left, ids = Pacer(rpm, tpm, retry_seconds), iter(range(requests)), itertools.count()

    def request(now):
        tokens, refusals, first_refused = chance.randint(2000, 8000), 0, None
        while True:
            ticket, permit = Ticket(str(next(ids)), tokens * 4, refusals), Permit(0)
            while pacer.is_needed:
                permit = pacer.permit(ticket, now)
                now = yield permit.wait
                if permit.is_given:
                    break
            now = yield chance.uniform(0.002, 0.015)
            if (closed_for := admit(now)) is None:
                traffic.accepted.append((now, tokens))
                now = yield latency * chance.uniform(0.5, 1.5)
                pacer.served(ticket, permit, tokens)
                return now
            now = yield chance.uniform(0.002, 0.015)
            traffic.refused += 1
            refusals, first_refused = refusals + 1, first_refused or now
            asked = min(retry_after(closed_for), 60, retry_seconds)
            unserved_for = pacer.rate_limited(permit, asked, now)
            if policy.is_spent(refusals, min(unserved_for, now - first_refused)):
                traffic.given_up += 1
                return now
            now = yield asked + policy.backoff(refusals)

    def conversation(delay):
        now = yield delay
        for _ in left:
            now = yield from request(now)

    conversations = [conversation(number * 0.008) for number in range(concurrency)]
    waking = [(next(each), number) for number, each in enumerate(conversations)]
    while waking:
        now, number = heapq.heappop(waking)
        try:
            heapq.heappush(waking, (now + conversations[number].send(now), number))
        except StopIteration:
            continue
    return traffic
