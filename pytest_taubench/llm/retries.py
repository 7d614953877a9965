"""How long a failing request is tried again."""

import random
from dataclasses import dataclass

_MAX_BACKOFF = 20.0


@dataclass(frozen=True)
class RetryPolicy:
    retry_seconds: float
    request_seconds: float = 600.0
    min_attempts: int = 3

    @property
    def shortest_pause(self) -> float:
        return min(0.25, self.retry_seconds / 400)

    def is_spent(self, attempts: int, retried_for: float) -> bool:
        return retried_for >= self.retry_seconds and attempts >= self.min_attempts

    def backoff(self, attempts: int) -> float:
        doubled = self.shortest_pause * 2.0 ** min(attempts, 20)
        return min(doubled, _MAX_BACKOFF, self.retry_seconds / 4) * random.uniform(0.5, 1.0)
