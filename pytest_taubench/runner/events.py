"""What the coordinator tells the workers: an assignment when they ask, and events unasked."""

from dataclasses import dataclass, field

from pytest_taubench._util.documents import Json
from pytest_taubench.llm.servers import ServerTraits
from pytest_taubench.reuse.stored_replies import EarlierTrial, NoEarlierTrial
from pytest_taubench.runner.planning.source import Action
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.usage import Usage


@dataclass(frozen=True)
class Assignment:
    action: Action
    definition: Json = field(default_factory=dict)
    earlier_usage: Usage = field(default_factory=dict)  # attempts that were paid for too
    conversation: Conversation | None = None  # to grade
    earlier: EarlierTrial | NoEarlierTrial | None = None  # if the run reuses another
    to_restore: list[Turn] | None = None  # if it rewinds another


@dataclass(frozen=True)
class Stop:
    """Start nothing new."""

    cancel: bool  # and abandon the conversations in flight


@dataclass(frozen=True)
class BudgetSpent:
    """The conversations in flight may finish, but may not go on asking without end."""


@dataclass(frozen=True)
class ServerChanged:
    """The run has learnt something about this role's server."""

    role: ModelRole
    traits: ServerTraits


@dataclass(frozen=True)
class Interrupt:
    """The session is ending, so do not wait even for a request in flight."""


@dataclass(frozen=True)
class Prefetch:
    """Begin the trials of these tests, which this worker will be given."""

    test_ids: list[str]


Event = Stop | BudgetSpent | ServerChanged | Interrupt | Prefetch
