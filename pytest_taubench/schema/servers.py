"""What a run found out about each role's server."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from pytest_taubench.schema.base import Count, Extensible, StoredModel
from pytest_taubench.schema.roles import ModelRole

AdaptationName = Literal[
    "user_turn_needed",
    "user_turn_first",
    "no_user_turn_after_tool",
    "reasoning_on_every_turn",
    "no_reasoning_back",
]

USERS_PRICES = "your config"


class Adaptations(StoredModel):
    """How requests differ from what we would send, because the server asked."""

    dropped: list[str] = Field(default=[], description="Defaults of ours that it refuses.")
    conversation: list[Extensible[AdaptationName]] = []
    max_tokens: int | None = Field(default=None, description="In the place of our default.")

    def __or__(self, later: Self) -> Self:
        joined = self.model_copy()
        joined.dropped = sorted({*self.dropped, *later.dropped})
        joined.conversation = sorted({*self.conversation, *later.conversation})
        joined.max_tokens = later.max_tokens or self.max_tokens
        return joined


class PriceTier(StoredModel):
    """US dollars per million tokens, for a request with more input tokens than `above`."""

    above: Count = 0
    input: float
    output: float
    cached_input: float
    cache_write: float


class Pricing(StoredModel):
    source: str = Field(description="`your config`, or the library, its version and its entry.")
    tiers: list[PriceTier]


class ServerInfo(StoredModel):
    adaptations: Adaptations = Field(default_factory=Adaptations)
    pricing: Pricing | None = None
    other_pricings: list[Pricing] = Field(
        default=[], description="Different prices, which parts of a resumed or merged run had."
    )

    def joined(self, later: "ServerInfo") -> "ServerInfo":
        """Join what two parts of a run found out."""
        joined = self.model_copy()
        joined.adaptations = self.adaptations | later.adaptations
        joined.pricing = later.pricing or self.pricing
        joined.other_pricings = []
        for pricing in (*self.other_pricings, self.pricing, *later.other_pricings):
            if pricing and pricing not in (joined.pricing, *joined.other_pricings):
                joined.other_pricings.append(pricing)
        return joined


ServerInfos = dict[Extensible[ModelRole], ServerInfo]


def join_servers(parts: Iterable[ServerInfos]) -> ServerInfos:
    joined: ServerInfos = {}
    for part in parts:
        for role, server in part.items():
            joined[role] = joined[role].joined(server) if role in joined else server
    return joined
