"""A stored run as the source of a replay's turns."""

import dataclasses
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.analysis import notices
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.grade import stored_verdicts
from pytest_taubench.runner.planning.source import (
    Action,
    ReadDefinitions,
    TurnSource,
    with_its_tasks_settings,
)
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.roles import OTHER_MODELS, TRIAL_ROLE_KEYS, ModelRole
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.load import read_run
from pytest_taubench.store.run import Run


class ReplaySource(TurnSource):
    """A replay keeps its tasks, its mode and its limits."""

    def __init__(self, settings: Settings, path: Path) -> None:
        run = read_run(path)
        run.require_conversations()
        self._run, self._definitions = run, run.definitions()
        settings = dataclasses.replace(
            with_its_tasks_settings(settings, run),
            trials=1 + max(trial.trial for trial in run.plan),
            max_steps=run.manifest.config.max_steps,
            max_errors=run.manifest.config.max_errors,
        )
        super().__init__(settings, run.manifest.agent, is_live=False)
        self.picked_by, self.never_stored = run.manifest.picked_by, run.never_stored

    def trials(
        self, domains: list[Domain], read: ReadDefinitions
    ) -> tuple[Definitions, list[TrialKey]]:
        names = [domain.name for domain in domains]
        return self._definitions, [trial for trial in self._run.plan if trial.domain in names]

    def required_roles(self, domains: list[Domain]) -> list[ModelRole]:
        return ["judge"] if "judge" in self.settings.endpoints else []

    def describe(self, manifest: Manifest) -> None:
        recorded, config = self._run.manifest, manifest.config
        manifest.participants, manifest.source_gap = recorded.tau2_names, self._run.gap
        manifest.subset[:0] = recorded.subset
        manifest.picked_by = self.picked_by or manifest.picked_by
        manifest.crashed = [each.name for each in manifest.plan if each.name in recorded.crashed]
        manifest.notices += notices.of_replayed_participants(recorded.tau2_names)
        for key in (*TRIAL_ROLE_KEYS.values(), OTHER_MODELS, "seed"):  # only a judge is this run's
            if key != TRIAL_ROLE_KEYS["judge"] or config.judge_model is None:
                setattr(config, key, getattr(recorded.config, key))
        for key in ("task_split", "retrieval_variant", "retrieval_kwargs"):
            setattr(config, key, getattr(recorded.config, key) or getattr(config, key))
        config.tag = recorded.config.tag | config.tag
        config.rewind, rewound = recorded.config.rewind, {e.key: e.rewinds for e in recorded.plan}
        for entry in manifest.plan:
            entry.rewinds = rewound.get(entry.key)

    def require_usable(self, run: Run, to_judge: list[TrialKey]) -> None:
        for record in run.measured:
            graded, recorded = run.conversation(record.key), self._run.conversation(record.key)
            if graded and graded.id != (recorded and recorded.id):
                raise Refusal(
                    f"cannot resume {run.path}: {self.settings.replay} now holds another "
                    f"conversation of {record.name}. Replay it into another folder."
                )
        for trial in () if "judge" in self.settings.endpoints else to_judge:
            recorded = self._run.conversation(trial)
            if (
                recorded
                and recorded.is_complete
                and stored_verdicts(self._definitions[trial.task], recorded) is None
            ):
                raise Refusal(
                    f"{trial.name} needs a judge, and its verdicts are not stored. "
                    "Give --taubench-judge-model."
                )

    def start_of(
        self, trial: TrialKey, saved: Conversation | None
    ) -> tuple[Action, Conversation | None]:
        return Action.REPLAY, self._run.conversation(trial)
