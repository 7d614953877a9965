"""tau2's own results format, one file for each domain, since task ids recur across domains."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import atomic
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench.schema.base import StoredModel
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.domain import has_knowledge_base
from pytest_taubench.schema.manifest import EngineInfo, Manifest
from pytest_taubench.schema.record import Status
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.servers import ServerInfo
from pytest_taubench.store import layout
from pytest_taubench.store.run import Run


class ExportNote(StoredModel):
    """What we add to an export under the key `taubench`, which tau2 ignores."""

    engine: EngineInfo | None = None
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
            for conversation in _conversations(run, domain):
                policy = policy or conversation.policy
                file.write(separator + json.dumps(conversation.as_simulation()).encode())
                separator = b", "
            rest = {
                "timestamp": manifest.created,
                "info": _info(manifest, domain, policy),
                "tasks": [task for key, task in definitions.items() if key.domain == domain],
                "taubench": _note(run, domain).model_dump(),
            }
            file.write(b"], " + json.dumps(scrub_json(rest)).encode().removeprefix(b"{"))


def _note(run: Run, domain: str) -> ExportNote:
    manifest = run.manifest
    records = {trial.name: run.records.get(trial) for trial in run.plan if trial.domain == domain}
    return ExportNote(
        engine=manifest.engine,
        picked_by=[manifest.picked_by] if manifest.picked_by else [],
        gap=manifest.config.shard_gap or manifest.source_gap,
        stopped_early=manifest.was_sure,
        crashed=manifest.crashed,
        statuses={name: each.status if each else "missing" for name, each in records.items()},
    )


def _conversations(run: Run, domain: str) -> Iterator[Conversation]:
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
