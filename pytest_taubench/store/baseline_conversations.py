"""A baseline's conversations. A run copies only its outcomes, so they are read where they lie."""

from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.baseline import Baseline, BaselineTrial
from pytest_taubench.schema.record import is_correct
from pytest_taubench.schema.turn import Turn, turns_in
from pytest_taubench.store.baselines import read_baseline
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.locate import read_replay_source
from pytest_taubench.store.replay_source import ReplaySource


class NoConversation(Exception):
    """The baseline holds none to show. The message says why."""


class BaselineConversations:
    def __init__(self, baseline: Baseline) -> None:
        self._path = Path(baseline.source)
        self._source: ReplaySource | None = None
        self.why_none: str | None = None
        try:
            self._source = _source_of(baseline)
        except NoConversation as reason:
            self.why_none = str(reason)
        except Refusal as refusal:
            self.why_none = f"no conversations can be read from {baseline.source}: {refusal}"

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


def _source_of(baseline: Baseline) -> ReplaySource:
    # A copy that release 0.1 stored does not say where they are.
    path = baseline.conversations or read_baseline(Path(baseline.source)).conversations
    if path is None:
        raise NoConversation(
            f"{baseline.source} holds no conversations: it is a JSON report, and its run folder is "
            "not available. To see them, use that folder as the baseline."
        )
    source = read_replay_source(Path(path))
    if baseline.created not in (None, source.created):
        raise NoConversation(f"no conversations of it are left: {path} now holds another run.")
    return source
