"""A baseline's conversations. A run copies only its outcomes, so they are read where they lie."""

from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.baseline import Baseline, BaselineTrial
from pytest_taubench.schema.record import is_correct
from pytest_taubench.schema.turn import Turn, turns_in
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.replay_source import ReplaySource
from pytest_taubench.store.tau2_import import read_replay_source


class NoConversation(Exception):
    """The baseline holds none to show. The message says why."""


class BaselineConversations:
    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self._source: ReplaySource | None = None
        self.why_none: str | None = None
        if not baseline.has_conversations:
            self.why_none = (
                f"{baseline.source} holds no conversations: it is a JSON report, and its run "
                "folder is not at hand. Give that folder in its place."
            )
            return
        self._path = Path(baseline.conversations or baseline.source)
        try:
            source = read_replay_source(self._path)
        except Refusal as refusal:
            self.why_none = f"no conversations can be read from {baseline.source}: {refusal}"
            return
        if baseline.created in (None, source.created):
            self._source = source
        else:
            self.why_none = f"no conversations of it are left: {self._path} now holds another run."

    def turns(self, trial: BaselineTrial) -> list[Turn]:
        """Raises a Refusal if its file is damaged."""
        if self._source is None:
            raise NoConversation(self.why_none)
        simulation = self._source.simulation(trial.task) or {}
        with well_formed(self._path, "a source of conversations"):
            reward = (simulation.get("reward_info") or {}).get("reward")
            turns = turns_in(simulation.get("messages") or [])
            # Release 0.1 did not note when its baseline was made, so only this shows a change.
            if not turns or (reward is not None and is_correct(reward) != trial.correct):
                raise NoConversation(f"{self._path} holds no conversation of {trial.task.name}.")
        return turns
