"""A domain, and what sets each of the standard ones apart."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Domain:
    name: str
    folder: str  # of its data, and of its code in tau2
    is_standard: bool = False  # as against a user's own, or a fork's
    is_on_leaderboard: bool = False  # and so in the category `all`
    has_solo_mode: bool = False
    customer_has_tools: bool = False
    has_knowledge_base: bool = False  # which a retrieval variant searches
    is_judged: bool = False  # some task's reward depends on the judge

    def __str__(self) -> str:
        return self.name


def _standard(name: str, folder: str = "", **traits: bool) -> Domain:
    return Domain(name, folder or name, is_standard=True, **traits)


STANDARD_DOMAINS = {
    domain.name: domain
    for domain in (
        _standard("airline", is_on_leaderboard=True),
        _standard("retail", is_on_leaderboard=True, is_judged=True),
        _standard("telecom", is_on_leaderboard=True, has_solo_mode=True, customer_has_tools=True),
        _standard("telecom-workflow", "telecom", has_solo_mode=True, customer_has_tools=True),
        _standard(
            "banking_knowledge",
            is_on_leaderboard=True,
            customer_has_tools=True,
            has_knowledge_base=True,
            is_judged=True,
        ),
    )
}


def domain_named(name: str) -> Domain:
    return STANDARD_DOMAINS.get(name) or Domain(name, name.removesuffix("-workflow"))


def has_knowledge_base(names: Iterable[str]) -> bool:
    """Whether any of these domains has one."""
    return any(domain_named(name).has_knowledge_base for name in names)
