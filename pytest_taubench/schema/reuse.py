"""What a run took from an earlier one with `--taubench-reuse`, and why it asked for the rest."""

from typing import Annotated, Literal

from pydantic import Field

from pytest_taubench.schema.base import Count, Extensible, StoredModel
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.usage import Usage

# Why the earlier run has no replies for a trial.
Lack = Literal["not_finished", "no_requests", "damaged"]
# The parts of a request, in the order in which they are compared.
PartKind = Literal["model", "params", "tools", "system", "message"]
DifferenceKind = Literal[
    Lack,
    PartKind,
    "output",  # of a tool
    "further_request",
    "no_version",
    "own_client",  # with which an own agent asks a model that we never see
    "length",
    "reward",
]


class Difference(StoredModel):
    """How a conversation first differed from the stored one, or why none could be used."""

    kind: Extensible[DifferenceKind]
    role: Extensible[ModelRole] | None = None
    tool: str | None = None
    turn: Annotated[Count, Field(description="The first that may come from a live reply.")] = 0
    before: Annotated[str | None, Field(description="An excerpt, if the text is known.")] = None
    now: str | None = None


class TrialReuse(StoredModel):
    saved: Annotated[Usage, Field(description="What the reused replies would have taken.")] = {}
    of: Annotated[str | None, Field(description="The stored conversation's digest.")] = None
    has_asked: Annotated[bool, Field(description="Any model, through us or not.")] = False
    difference: Annotated[
        Difference | None,
        Field(description="Null if nothing was asked, and its turns and its reward are as stored."),
    ] = None


class SharedDifference(StoredModel):
    """The conversations whose first difference is of one kind, role and tool."""

    difference: Annotated[Difference, Field(description="The commonest among them.")]
    has_asked: bool
    count: Count
    tests: list[str]


class Reuse(StoredModel):
    source: str | None
    wholly: Annotated[Count, Field(description="Conversations that asked no model.")]
    partly: Count
    not_at_all: Count
    saved: Usage
    differences: Annotated[list[SharedDifference], Field(description="The most shared first.")]
