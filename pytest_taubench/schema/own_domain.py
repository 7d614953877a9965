"""What a run keeps of a team's own domain, so that a later one can say what has changed."""

from typing import Annotated

from pydantic import Field

from pytest_taubench.schema.base import StoredModel

# For each field that a task's gold actions change, digests of its values. Two states agree on a
# field if they share one of them.
EndStateDigests = dict[str, list[str]]


class OwnDomainInfo(StoredModel):
    policy: str
    tasks: Annotated[list[str], Field(description="The id of each, played or not.")]
    end_states: Annotated[dict[str, EndStateDigests], Field(description="By the task's id.")]


class EndStateChange(StoredModel):
    name: str
    fields: list[str]


class DomainChanges(StoredModel):
    """How a team's own tasks differ from the baseline's, by test id."""

    added: list[str] = []
    edited: list[str] = []
    removed: list[str] = []
    end_states: Annotated[
        list[EndStateChange],
        Field(description="The same task, but its gold actions end otherwise."),
    ] = []
