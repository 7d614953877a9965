"""A model's opinion of a run's failures. No score and no gate reads it."""

from typing import Annotated

from pydantic import Field

from pytest_taubench.schema.base import Count, Extensible, StoredModel
from pytest_taubench.schema.explanation import OriginParty
from pytest_taubench.schema.usage import RoleUsage


class Quotation(StoredModel):
    turn: Count
    text: str


class Opinion(StoredModel):
    """Of one failure. Its turn and its quotations were found in the conversation."""

    turn: Count
    party: Extensible[OriginParty]
    rule: Annotated[str, Field(description="The one that was broken.")]
    fix: str
    evidence: list[Quotation]


class CommonCause(StoredModel):
    cause: str
    fix: str
    tests: list[str]


class Review(StoredModel):
    """What a model answered about one failure, or about a run's opinions together."""

    model: str
    digest: Annotated[str, Field(description="Of the model, and of what it was asked about.")]
    usage: RoleUsage
    opinion: Opinion | None = None
    causes: list[CommonCause] = []
    rejection: Annotated[str | None, Field(description="Why its replies were not taken.")] = None


class Reviews(StoredModel):
    """A file in `reviews/`. Each model's is kept, and the latest comes last."""

    reviews: list[Review]
