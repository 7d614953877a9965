"""tau2's results: read as one file or as 1.0.1's directory, and written one for each domain."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import atomic, scrubbed_json
from pytest_taubench.config.options import MAX_TRIALS
from pytest_taubench.data.catalogue import checked
from pytest_taubench.data.digests import task_digests
from pytest_taubench.schema.base import StoredModel
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.domain import has_knowledge_base
from pytest_taubench.schema.manifest import EngineInfo, Manifest, Participants, PlanEntry
from pytest_taubench.schema.record import Status, TrialRecord, is_correct
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.run_config import ModelConfig, RunConfig
from pytest_taubench.schema.servers import ServerInfo
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store import layout
from pytest_taubench.store.conditions import (
    SIMULATOR_CLASS,
    SIMULATOR_ID,
    Conditions,
    engine_conditions,
    limit_conditions,
)
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.formats import migrations
from pytest_taubench.store.formats.folder import stored_config
from pytest_taubench.store.run import Archive, Run

_WHAT = "tau2's results"


class ExportNote(StoredModel):
    """What we add to an export under the key `taubench`, which tau2 ignores."""

    engine: EngineInfo | None = None
    subset: list[str] = []
    picked_by: list[str] = []
    gap: str | None = None  # why it is only a part of a run, where its trials would not show that
    stopped_early: bool = False
    crashed: list[str] = []
    statuses: dict[str, Status | Literal["missing"]] = {}  # of each planned trial, by its name


def write_tau2_results(run: Run) -> None:
    manifest, definitions = run.manifest, run.definitions()
    for domain in run.domains:
        with atomic(layout.export_path(run.path, domain)) as file:
            policy, separator = "", b""
            file.write(b'{"simulations": [')
            for conversation in _exported(run, domain):
                policy = policy or conversation.policy
                file.write(separator + json.dumps(conversation.as_simulation()).encode())
                separator = b", "
            rest = {
                "timestamp": manifest.created,
                "info": _info(manifest, domain, policy),
                "tasks": [task for key, task in definitions.items() if key.domain == domain],
                "taubench": _note(run, domain).model_dump(),
            }
            file.write(b"], " + scrubbed_json(rest).encode().removeprefix(b"{"))


def _note(run: Run, domain: str) -> ExportNote:
    manifest = run.manifest
    records = {trial.name: run.records.get(trial) for trial in run.plan if trial.domain == domain}
    return ExportNote(
        engine=manifest.engine,
        subset=manifest.subset,
        picked_by=[manifest.picked_by] if manifest.picked_by else [],
        gap=manifest.config.shard_gap or manifest.source_gap,
        stopped_early=manifest.was_sure,
        crashed=manifest.crashed,
        statuses={name: each.status if each else "missing" for name, each in records.items()},
    )


def _exported(run: Run, domain: str) -> Iterator[Conversation]:
    """Read one at a time, so that memory does not grow with the run."""
    for trial in run.plan:
        if trial.domain == domain and (conversation := run.conversation(trial)):
            errored = trial in run.records and run.records[trial].status == "error"
            if errored or not conversation.reward_info:  # tau2's metrics leave these out
                conversation = replace(
                    conversation, ending="infrastructure_error", reward_info=None
                )
            yield conversation


def _info(manifest: Manifest, domain: str, policy: str) -> Json:
    config, names, searches = manifest.config, manifest.tau2_names, has_knowledge_base([domain])
    return {
        "git_commit": "unknown",
        "num_trials": config.trials,
        "max_steps": config.max_steps,
        "max_errors": config.max_errors,
        "seed": config.seed,
        "agent_info": _participant(manifest, "agent", names.agent),
        "user_info": _participant(manifest, "user", names.user),
        "environment_info": {"domain_name": domain, "policy": policy},
        "retrieval_config": config.retrieval_variant if searches else None,
        "retrieval_config_kwargs": config.retrieval_kwargs if searches else None,
    }


def _participant(manifest: Manifest, role: ModelRole, implementation: str) -> Json:
    """Describe a speaker as tau2 does, with the `llm_args` that were sent."""
    model, server = manifest.config.models[role], manifest.servers.get(role, ServerInfo())
    defaults = {} if "temperature" in server.adaptations.dropped else {"temperature": 0.0}
    sent = defaults | ((model and model.params) or {})
    return {
        "implementation": implementation,
        "llm": model.id if model else None,
        "llm_args": {name: value for name, value in sent.items() if value is not None},
    }


def read_tau2_results(results: Any, path: Path, source: Path) -> Run:
    """Read the document in `path`. `source` is that file, or its folder."""
    definitions, conversations = tau2_contents(results, path)
    with well_formed(path, _WHAT):
        if not conversations:
            raise ValueError("it holds no conversations")
        info, note = results["info"], ExportNote.model_validate(results.get("taubench") or {})
        trials = _meant_trials(definitions, conversations, int(info.get("num_trials") or 1))
        if note.statuses:
            trials = [
                trial for trial in trials if trial in conversations or trial.name in note.statuses
            ]
        digests = {key: task_digests(definition) for key, definition in definitions.items()}
        plan = [
            PlanEntry.of(t, digests[t.task], never_stored=t not in conversations) for t in trials
        ]
        names = Participants(
            agent=_class_name(info["agent_info"]), user=_class_name(info["user_info"])
        )
        manifest = Manifest.outline(_config(info), names, plan)
    manifest.created = str(results.get("timestamp") or "")
    manifest.subset = [
        f"the {len(definitions)} tasks of {path.name}",
        *(note.subset or note.picked_by),
    ]
    manifest.picked_by = next(iter(note.picked_by), None)
    manifest.source_gap = note.gap or _shard_gap(path)
    manifest.was_sure, manifest.crashed = note.stopped_early, note.crashed
    records = (_record(trial, conversations.get(trial), note) for trial in trials)
    return Run(
        str(source),
        source.absolute(),
        manifest,
        _Results(definitions, conversations),
        {record.key: record for record in records if record},
        stated_conditions=_conditions(manifest, note),
    )


@dataclass(frozen=True)
class _Results(Archive):
    """One file's, which can only be parsed whole."""

    _definitions: Definitions
    _conversations: dict[TrialKey, Conversation]

    def conversation(self, trial: TrialKey) -> Conversation | None:
        return self._conversations.get(trial)

    def definitions(self) -> Definitions:
        return self._definitions

    def require_conversations(self, records: Iterable[TrialRecord]) -> None:
        pass


def tau2_contents(results: Any, path: Path) -> tuple[Definitions, dict[TrialKey, Conversation]]:
    conversations: dict[TrialKey, Conversation] = {}
    with well_formed(path, _WHAT):
        domain = results["info"]["environment_info"]["domain_name"]
        definitions = {
            TaskKey(domain, task["id"]): task for task in checked(results["tasks"], path)
        }
        for simulation in results.get("simulations") or _from_directory(results, path):
            trial = TrialKey(domain, str(simulation["task_id"]), simulation.get("trial") or 0)
            _check(trial, simulation, definitions, path)
            if trial in conversations:
                raise Refusal(f"{path} holds trial {trial.trial} of {trial.task_name} twice.")
            conversations[trial] = migrations.parse_conversation(simulation)
        if not isinstance(domain, str):
            raise ValueError("its domain's name is not text")
    return definitions, conversations


def _record(trial: TrialKey, played: Conversation | None, note: ExportNote) -> TrialRecord | None:
    """Make a trial's record. Our own export also says what tau2's keys cannot."""
    status = note.statuses.get(trial.name)
    if status == "missing" or not (played or status in ("error", "skipped")):
        return None
    if status == "skipped":
        return TrialRecord.new(trial, "skipped")
    if not played or not played.is_gradable or played.reward is None:
        return TrialRecord.of_harness_error(trial, "nothing_stored", "it has no reward")
    has_passed = is_correct(played.reward) and status != "failed"  # by a user's check
    record = TrialRecord.new(trial, "passed" if has_passed else "failed", played.reward)
    record.turns, record.seconds, record.usage = played.turn_counts, played.seconds, played.usage
    record.reuse = played.annotation.reuse
    record.conversation_digest = (played.annotation.exchanges or {}).get("conversation_digest")
    return record


def _conditions(manifest: Manifest, note: ExportNote) -> Conditions:
    config = manifest.config
    known = limit_conditions(config)
    if config.retrieval_variant:
        known["retrieval_variant"] = config.retrieval_variant
    known[SIMULATOR_ID] = config.user_model.id if config.user_model else None
    if not config.solo_mode:
        known[SIMULATOR_CLASS] = manifest.tau2_names.user
    return known | (engine_conditions(note.engine) if note.engine else {})


def _shard_gap(path: Path) -> str | None:
    """Ask the run folder around an export, since 0.2 did not note that it is a shard's."""
    config = stored_config(path.parent.parent) if path.parent.name == layout.EXPORTS else None
    return config.shard_gap if config else None


def _meant_trials(
    definitions: Definitions, held: Iterable[TrialKey], trials: int
) -> list[TrialKey]:
    """List the trials that were meant. tau2 leaves out those that it lost, but we count them."""
    if trials > MAX_TRIALS:
        raise ValueError(f"its num_trials is over the limit of {MAX_TRIALS}")
    numbers: dict[TaskKey, set[int]] = {key: set() for key in definitions}
    for trial in held:
        numbers[trial.task].add(trial.trial)
    meant = []
    for key, present in numbers.items():
        absent = [number for number in range(trials) if number not in present]
        absent = absent[: max(0, trials - len(present))]
        meant += [TrialKey(*key, number) for number in sorted([*present, *absent])]
    return meant


def _from_directory(results: Json, path: Path) -> list[Any]:
    files = sorted((path.parent / "simulations").glob("*.json"))
    indexed = {entry["id"] for entry in results.get("simulation_index") or []}
    if absent := indexed - {file.stem for file in files}:
        raise Refusal(f"{path} lists simulations/{min(absent)}.json, which is missing.")
    return [read_json(file) for file in files]


def _check(trial: TrialKey, simulation: Json, definitions: Definitions, path: Path) -> None:
    if type(trial.trial) is not int or not 0 <= trial.trial < MAX_TRIALS:
        raise Refusal(f"{path}: a trial must be a number from 0 to {MAX_TRIALS - 1}.")
    if trial.task not in definitions:
        raise ValueError(f"task {trial.task_id!r} has a conversation but no definition")
    if simulation.get("ticks"):
        raise Refusal(f"{path} holds voice conversations. Only text mode is supported.")


def _class_name(participant: Json) -> str:
    return str(participant.get("implementation") or "user_simulator")


def _config(info: Json) -> RunConfig:
    solo = "solo" in info["agent_info"]["implementation"]
    simulator = info["user_info"].get("llm")
    return RunConfig.outline(
        max_steps=int(info["max_steps"]),
        max_errors=int(info["max_errors"]),
        solo_mode=solo,
        seed=info.get("seed"),
        model=ModelConfig(id=str(info["agent_info"].get("llm") or "unknown")),
        user_model=ModelConfig(id=str(simulator)) if simulator and not solo else None,
        retrieval_variant=info.get("retrieval_config") or None,
    )
