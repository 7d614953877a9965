"""A run's copy of its baseline's outcomes, so that it can be gated where the original is not."""

from pathlib import Path
from typing import Annotated

from pytest_taubench._util.documents import read_json
from pytest_taubench._util.files import write_json
from pytest_taubench.schema.base import UNLESS_FALSE, StoredModel
from pytest_taubench.schema.manifest import Manifest, Participants, PlanEntry
from pytest_taubench.schema.own_domain import OwnDomainInfo
from pytest_taubench.schema.prompts import PromptName
from pytest_taubench.schema.record import Patches, TrialEntry, TrialRecord, TurnCounts
from pytest_taubench.schema.run_config import ModelConfig, RunConfig
from pytest_taubench.schema.usage import Usage
from pytest_taubench.store import layout
from pytest_taubench.store.conditions import Conditions, patches_in_play
from pytest_taubench.store.errors import reading
from pytest_taubench.store.formats import migrations
from pytest_taubench.store.formats.folder import prompt_texts_in
from pytest_taubench.store.load import archive_at
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter


class _CopiedTrial(TrialEntry):
    correct: bool | None  # None if it was not measured
    not_needed: Annotated[bool, UNLESS_FALSE] = False  # by an early stop
    prompts: list[PromptName] = []
    # Each is empty if its source does not say.
    usage: Usage = {}
    turns: TurnCounts = {}
    seconds: float = 0.0


class _Copy(StoredModel):
    source: str
    model: str | None
    conditions: Conditions
    trials: list[_CopiedTrial]
    agent: str | None = None  # tau2's name for it
    picked_by: str | None = None
    patches: Patches | None = None  # to tau2, as its conversations met them
    created: str | None = None
    own_domain_details: Annotated[dict[str, OwnDomainInfo], UNLESS_FALSE] = {}
    conversations: str | None = None  # the absolute path of the run that holds them


_OF_A_RESULT = {"prompts", "usage", "turns", "seconds"}


def save_baseline_copy(run: RunWriter, baseline: Run) -> None:
    trials, not_needed = [], baseline.not_needed
    for entry in baseline.manifest.plan:
        key = entry.key
        result = (
            baseline.records[key].model_dump(include=_OF_A_RESULT)
            if baseline.is_measured(key)
            else {}
        )
        trial = _CopiedTrial(
            **key.identity(),
            **result,
            correct=baseline.outcome(key),
            not_needed=key in not_needed,
        )
        trial.set_digests(entry.digests)
        trials.append(trial)
    copied = _Copy(
        source=baseline.source,
        model=baseline.model,
        conditions=baseline.conditions,
        trials=trials,
        agent=baseline.manifest.tau2_names.agent,
        picked_by=baseline.manifest.picked_by,
        patches=patches_in_play(baseline.records.values()),
        created=baseline.manifest.created or None,
        own_domain_details=baseline.manifest.dataset.own_domain_details,
        conversations=str(baseline.path),
    )
    write_json(run.path / layout.BASELINE_COPY, copied.model_dump())
    run.save_prompts(baseline.used_prompts())


def read_baseline_copy(folder: Path) -> Run:
    path = folder / layout.BASELINE_COPY
    with reading(path, "a baseline"):
        copied = _Copy.model_validate(read_json(path))
        config = RunConfig.outline(model=ModelConfig(id=copied.model) if copied.model else None)
        plan = [PlanEntry.of(trial.key, trial.digests) for trial in copied.trials]
        manifest = Manifest.outline(config, Participants(agent=copied.agent or "", user=""), plan)
    manifest.picked_by, manifest.created = copied.picked_by, copied.created or ""
    manifest.dataset.own_domain_details = copied.own_domain_details
    manifest.was_sure = any(trial.not_needed for trial in copied.trials)
    original = Path(copied.conversations or copied.source)
    return Run(
        copied.source,
        original.absolute(),
        manifest,
        archive_at(original, copied.source, copied.created),
        {each.key: _record(each, copied.patches) for each in copied.trials if not each.not_needed},
        prompt_texts_in(folder, {name for trial in copied.trials for name in trial.prompts}),
        migrations.upgraded_conditions(copied.conditions),
    )


def _record(trial: _CopiedTrial, patches: Patches | None) -> TrialRecord:
    if trial.correct is None:
        return TrialRecord.new(trial.key, "skipped")
    record = TrialRecord.new(
        trial.key, "passed" if trial.correct else "failed", float(trial.correct)
    )
    return record.model_copy(
        update={name: getattr(trial, name) for name in _OF_A_RESULT} | {"patches": patches}
    )
