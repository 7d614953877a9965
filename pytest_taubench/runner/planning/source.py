"""Where a run's turns come from: live participants, or a stored run wholly or up to a turn."""

import dataclasses
from collections.abc import Callable, Set
from enum import StrEnum, auto
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.resolve import names_download
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.selection import Selection, select
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.roles import AgentKind, ModelRole
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.run import Run

ReadDefinitions = Callable[[Domain], list[Json]]


class Action(StrEnum):
    PLAY = auto()
    GRADE = auto()  # an earlier session of this run saved the conversation
    REPLAY = auto()  # another run did
    NOTHING = auto()  # the record is stored already
    WAIT = auto()  # another test has the trial, or those in flight must get further first
    STOP = auto()


@dataclasses.dataclass
class TurnSource:
    """Gives a run's trials, and says how each begins. This one has them played live."""

    settings: Settings  # as this source needs them
    agent: AgentKind
    is_live: bool = True  # so the agent and the simulator are asked
    picked_by: str | None = None  # a flag that chose its trials by their earlier results
    never_stored: Set[TrialKey] = frozenset()  # trials that it should have, and lacks

    def trials(
        self, domains: list[Domain], read: ReadDefinitions
    ) -> tuple[Definitions, list[TrialKey]]:
        """List all that it could give of these domains."""
        found = {TaskKey(each.name, task["id"]): task for each in domains for task in read(each)}
        return found, [
            TrialKey(*key, trial) for key in found for trial in range(self.settings.trials)
        ]

    def select(self, domains: list[Domain], read: ReadDefinitions) -> Selection:
        """Choose those that the settings ask for."""
        return select(self.settings, *self.trials(domains, read))

    def required_roles(self, domains: list[Domain]) -> list[ModelRole]:
        """List the roles that must be set, whether or not each task comes to ask them."""
        settings, searches = self.settings, any(each.has_knowledge_base for each in domains)
        is_required: dict[ModelRole, bool] = {
            "agent": self.agent == "model",
            "user": not settings.built_in and not settings.solo_mode,
            "judge": not settings.built_in,
            "embedding": searches and settings.retrieval.embeds,
            "reranker": searches and settings.retrieval.reranks,
        }
        return [role for role in is_required if is_required[role]]

    def describe(self, manifest: Manifest) -> None:
        """Add what it knows to a new run's manifest."""
        if self.settings.task_split.lower() not in ("base", "full"):
            manifest.subset.insert(0, f"split {self.settings.task_split}")

    def require_usable(self, run: Run, to_judge: list[TrialKey]) -> None:
        """Refuse if it cannot finish this run. Live models are checked by the preflight."""

    def start_of(
        self, trial: TrialKey, saved: Conversation | None
    ) -> tuple[Action, Conversation | None]:
        """Say how a trial begins. `saved` is what an earlier session of this run left of it."""
        return (Action.GRADE, saved) if saved and saved.is_gradable else (Action.PLAY, None)

    def turns_to_restore(self, trial: TrialKey) -> list[Turn] | None:
        """Give the turns after which a trial goes on live, if it is not played whole."""
        return None


def with_its_tasks_settings(settings: Settings, run: Run) -> Settings:
    """Take the domains, the mode and the data of a stored run whose trials are taken up."""
    config, domains = run.manifest.config, tuple(name.lower() for name in run.domains)
    asked = domains if "all" in settings.category else settings.category
    if absent := [name for name in asked if name not in domains]:
        raise Refusal(f"{run.source} holds no {absent[0]} tasks, only {', '.join(domains)}.")
    # Unless it was played on another machine.
    has_its_data = config.data and (names_download(config.data) or Path(config.data).is_dir())
    return dataclasses.replace(
        settings,
        category=asked,
        solo_mode=bool(run.conditions.get("solo_mode")),
        data=settings.data or (config.data if has_its_data else None),
    )
