"""Conversations that were stored earlier, in one of our run folders or in tau2's results."""

from collections.abc import Callable
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import EngineInfo, Participants
from pytest_taubench.schema.roles import AgentKind
from pytest_taubench.schema.run_config import PlayConfig
from pytest_taubench.schema.task import Task
from pytest_taubench.store.reader import RunReader


@dataclass(frozen=True)
class ReplaySource:
    tasks: list[Task]
    never_stored: frozenset[Task]  # those of `tasks` that tau2's results should hold, and lack
    definitions: Definitions
    simulation: Callable[[Task], Json | None]
    config: PlayConfig
    task_split: str | None  # tau2's results do not say
    agent: AgentKind
    participants: Participants
    engine: EngineInfo | None
    created: str | None
    subset: list[str]
    gap: str | None  # why this is less than the run that was meant, if it is
    stopped_early: bool
    crashed: list[str]  # as in a manifest

    @classmethod
    def of_run(cls, run: RunReader) -> "ReplaySource":
        run.require_conversations()
        manifest = run.manifest
        return cls(
            tasks=run.plan,
            never_stored=frozenset(run.never_stored),
            definitions=run.definitions(),
            simulation=run.simulation,
            config=manifest.config,
            task_split=manifest.config.task_split,
            agent=manifest.agent,
            participants=manifest.tau2_names,
            engine=manifest.engine,
            created=manifest.created,
            subset=manifest.subset,
            gap=_gap(run),
            stopped_early=manifest.was_sure,
            crashed=manifest.crashed,
        )


def _gap(run: RunReader) -> str | None:
    if run.manifest.config.is_lone_shard:
        return f"is only shard {run.manifest.config.shard}"
    held = sum(task in run.records or run.has_simulation(task) for task in run.plan)
    if held < len(run.plan):
        return f"holds only {held} of {len(run.plan)} trials"
    return run.manifest.source_gap
