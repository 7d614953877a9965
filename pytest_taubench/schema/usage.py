"""Requests, tokens and cost, by role."""

from collections.abc import Iterable
from typing import NotRequired

from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

from pytest_taubench.schema.base import Count, Extensible, StoredModel
from pytest_taubench.schema.roles import ModelRole, owner_of


class RoleUsage(StoredModel):
    """An unknown cost is null."""

    requests: Count = 0
    retries: Count = 0
    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    seconds: float = 0.0
    cost: float | None = 0.0

    def __add__(self, other: "RoleUsage") -> "RoleUsage":
        """Add the amounts. One unknown cost makes the sum unknown."""
        return RoleUsage(
            requests=self.requests + other.requests,
            retries=self.retries + other.retries,
            tokens=self.tokens + other.tokens,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            seconds=self.seconds + other.seconds,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            **{**(other.model_extra or {}), **(self.model_extra or {})},
        )

    @property
    def is_unseen(self) -> bool:
        """The role answered without a request of ours, as a user's own agent may."""
        return not (self.requests or self.tokens) and self.cost is None


class LoggedRequest(TypedDict):
    """One answered request of a trial. A model for each would slow every run."""

    role: Extensible[ModelRole]
    ended: str  # in local time, as tau2 stamps its messages
    seconds: float
    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    cached_tokens: NotRequired[int]
    cost: NotRequired[float]
    reused: NotRequired[bool]
    embedder: NotRequired[str]  # the model's name, if it asked for embeddings


Usage = dict[Extensible[ModelRole], RoleUsage]


def sum_usage(usages: Iterable[Usage]) -> Usage:
    total: Usage = {}
    for usage in usages:
        for role, amounts in usage.items():
            total[role] = total[role] + amounts if role in total else amounts
    return total


def agents_usage(usage: Usage) -> RoleUsage:
    """Add up the usage of the model under test and of the agent's other models."""
    return sum((used for role, used in usage.items() if owner_of(role) == "agent"), RoleUsage())


def total_requests(usage: Usage) -> int:
    return sum(amounts.requests for amounts in usage.values())


def total_tokens(usage: Usage) -> int:
    return sum(amounts.tokens for amounts in usage.values())


def total_cost(usage: Usage) -> float | None:
    return sum(usage.values(), RoleUsage()).cost
