"""tau2's own results format, one file for each domain, since task ids recur across domains."""

import json
from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import atomic
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench.schema.base import StoredModel
from pytest_taubench.schema.manifest import PICKING_BY_OUTCOME, EngineInfo, Manifest
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.servers import ServerInfo
from pytest_taubench.schema.task import BANKING
from pytest_taubench.store import layout
from pytest_taubench.store.reader import RunReader


class ExportNote(StoredModel):
    """Under the key `taubench`, which tau2 ignores. A baseline or a replay reads it back."""

    engine: EngineInfo | None = None
    picked_by: list[str] = []  # noqa: RUF012 (pydantic copies it)
    gap: str | None = None  # why it is only a part of a run, where its trials would not show that
    stopped_early: bool = False
    crashed: list[str] = []  # noqa: RUF012


def write_tau2_results(run: RunReader) -> None:
    manifest, definitions = run.manifest, run.definitions()
    config = manifest.config
    note = ExportNote(
        engine=manifest.engine,
        picked_by=[flag for flag in manifest.subset if flag in PICKING_BY_OUTCOME],
        gap=f"is only shard {config.shard}" if config.is_lone_shard else manifest.source_gap,
        stopped_early=manifest.was_sure,
        crashed=manifest.crashed,
    )
    for domain in run.domains:
        with atomic(layout.export_path(run.folder, domain)) as file:
            policy, separator = "", b""
            file.write(b'{"simulations": [')
            for simulation in _simulations(run, domain):
                policy = policy or simulation.get("policy") or ""
                file.write(separator + json.dumps(simulation).encode())
                separator = b", "
            rest = {
                "timestamp": manifest.created,
                "info": _info(manifest, domain, policy),
                "tasks": [task for key, task in definitions.items() if key.domain == domain],
                "taubench": note.model_dump(),
            }
            file.write(b"], " + json.dumps(scrub_json(rest)).encode().removeprefix(b"{"))


def _simulations(run: RunReader, domain: str) -> Iterator[Json]:
    """One at a time, so that memory does not grow with the run."""
    for task in run.plan:
        if task.domain == domain and (simulation := run.simulation(task)):
            errored = task in run.records and run.records[task].status == "error"
            if errored or not simulation.get("reward_info"):  # tau2's metrics leave these out
                simulation |= {"termination_reason": "infrastructure_error", "reward_info": None}
            yield simulation


def _info(manifest: Manifest, domain: str, policy: str) -> Json:
    config, names, is_banking = manifest.config, manifest.tau2_names, domain == BANKING
    return {
        "git_commit": "unknown",
        "num_trials": config.trials,
        "max_steps": config.max_steps,
        "max_errors": config.max_errors,
        "seed": config.seed,
        "agent_info": _participant(manifest, "agent", names.agent),
        "user_info": _participant(manifest, "user", names.user),
        "environment_info": {"domain_name": domain, "policy": policy},
        "retrieval_config": config.retrieval_variant if is_banking else None,
        "retrieval_config_kwargs": config.retrieval_kwargs if is_banking else None,
    }


def _participant(manifest: Manifest, role: ModelRole, implementation: str) -> Json:
    """Its `llm_args` are what was sent."""
    model, server = manifest.config.models[role], manifest.servers.get(role, ServerInfo())
    defaults = {} if "temperature" in server.adaptations.dropped else {"temperature": 0.0}
    sent = defaults | ((model and model.params) or {})
    return {
        "implementation": implementation,
        "llm": model.id if model else None,
        "llm_args": {name: value for name, value in sent.items() if value is not None},
    }
