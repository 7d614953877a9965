"""A run's outcomes without its conversations: all that a comparison with it needs."""

from pathlib import Path
from typing import Annotated, Any, Self

from pytest_taubench.schema.base import UNLESS_FALSE, UNLESS_NONE, StoredModel
from pytest_taubench.schema.manifest import Manifest, Participants, PlanEntry
from pytest_taubench.schema.own_domain import OwnDomainInfo
from pytest_taubench.schema.prompts import PromptName
from pytest_taubench.schema.record import Patches, Status, TrialEntry, TrialRecord, TurnCounts
from pytest_taubench.schema.run_config import ModelConfig, RunConfig
from pytest_taubench.schema.usage import Usage
from pytest_taubench.store.conditions import Conditions, patches_in_play
from pytest_taubench.store.formats import migrations
from pytest_taubench.store.run import Archive, Run

_OF_A_RESULT = ("prompts", "usage", "turns", "seconds", "conversation_digest")


class TrialOutcome(TrialEntry):
    correct: bool | None  # None if it was not measured
    not_needed: Annotated[bool, UNLESS_FALSE] = False  # by an early stop
    prompts: list[PromptName] = []
    # Each is empty if its source does not say, and is as it would have been with no reuse.
    usage: Usage = {}
    turns: TurnCounts = {}
    seconds: float = 0.0
    conversation_digest: Annotated[str | None, UNLESS_NONE] = None
    origin_turn: Annotated[int | None, UNLESS_NONE] = None

    def as_record(self, patches: Patches | None) -> TrialRecord:
        if self.correct is None:
            return TrialRecord.new(self.key, "skipped")
        status: Status = "passed" if self.correct else "failed"
        result = {name: getattr(self, name) for name in _OF_A_RESULT} | {"patches": patches}
        return TrialRecord.new(self.key, status, float(self.correct)).model_copy(update=result)


class Outcomes(StoredModel):
    created: str | None = None
    model: str | None
    agent: str | None = None  # tau2's name for it
    agent_conditions: Conditions = {}
    conditions: Conditions
    picked_by: str | None = None
    patches: Patches | None = None  # to tau2, as its conversations met them
    own_domain_details: Annotated[dict[str, OwnDomainInfo], UNLESS_FALSE] = {}
    trials: list[TrialOutcome]

    @classmethod
    def of(cls, run: Run, **further: Any) -> Self:
        not_needed = run.not_needed
        return cls(
            created=run.manifest.created or None,
            model=run.model,
            agent=run.manifest.tau2_names.agent,
            agent_conditions=run.agent_conditions,
            conditions=run.conditions,
            picked_by=run.manifest.picked_by,
            patches=patches_in_play(run.records.values()),
            own_domain_details=run.manifest.dataset.own_domain_details,
            trials=[_outcome(run, each, each.key in not_needed) for each in run.manifest.plan],
            **further,
        )

    def as_run(self, source: str, path: Path, archive: Archive) -> Run:
        config = RunConfig.outline(model=ModelConfig(id=self.model) if self.model else None)
        plan = [PlanEntry.of(trial.key, trial.digests) for trial in self.trials]
        manifest = Manifest.outline(config, Participants(agent=self.agent or "", user=""), plan)
        manifest.picked_by, manifest.created = self.picked_by, self.created or ""
        manifest.dataset.own_domain_details = self.own_domain_details
        manifest.was_sure = any(trial.not_needed for trial in self.trials)
        return Run(
            source,
            path.absolute(),
            manifest,
            archive,
            {each.key: each.as_record(self.patches) for each in self.trials if not each.not_needed},
            stated_conditions=migrations.upgraded_conditions(self.conditions),
            stated_agent_conditions=self.agent_conditions,
            stated_origin_turns={
                each.key: each.origin_turn for each in self.trials if each.origin_turn is not None
            },
        )


def _outcome(run: Run, entry: PlanEntry, not_needed: bool) -> TrialOutcome:
    key = entry.key
    outcome = TrialOutcome(**key.identity(), correct=run.outcome(key), not_needed=not_needed)
    outcome.set_digests(entry.digests)
    if run.is_measured(key):
        record = run.records[key]
        outcome.prompts, outcome.turns = record.prompts, record.turns
        outcome.usage, outcome.seconds = record.whole_usage, record.whole_seconds
        outcome.conversation_digest = record.conversation_digest
        outcome.origin_turn = run.origin_turn(key)
    return outcome
