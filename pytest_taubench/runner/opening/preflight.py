"""Checking each role that the pending trials will use, and embedding the documents."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.patches import knowledge, sandbox
from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.asking.embeddings import cache_path, embed_documents
from pytest_taubench.llm.asking.preflight import Probe, check_all
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.prices import pricing_of
from pytest_taubench.llm.sending.network import load_clients
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.runner.planning.reused_run import ReusedRun
from pytest_taubench.schema.definition import judged_assertions
from pytest_taubench.schema.domain import Domain, domain_named
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.roles import ROLES, ModelRole, Stage, role_key, role_name
from pytest_taubench.schema.servers import join_servers
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import sum_usage
from pytest_taubench.store.run import Run


@dataclass
class PreflightResult:
    servers: Servers = field(default_factory=lambda: Servers([], retry_seconds=0))
    document_vectors: Path | None = None


def run_preflight(
    plan: Plan,
    run: Run,
    pending: list[TrialKey],
    reused: ReusedRun | None,
    while_waiting: Callable[[], None],
) -> PreflightResult:
    """Check the roles, and add what that spends and learns to the manifest."""
    settings = plan.settings
    to_play = [trial for trial in pending if plan.source.is_live and not run.is_played(trial)]
    tasks: dict[Stage, list[TrialKey]] = {
        "play": to_play,
        "judging": [
            trial for trial in pending if judged_assertions(plan.selection.definition(trial))
        ],
        "search": [trial for trial in to_play if domain_named(trial.domain).has_knowledge_base],
    }
    plan.source.require_usable(run, tasks["judging"])
    if tasks["search"] and settings.retrieval.has_shell:
        sandbox.check()
    asked = _sure_to_be_asked(tasks, reused, run.manifest) if reused else tasks
    roles = [role for role in plan.required_roles if asked[ROLES[role].stage]]
    probes = [probe_of(settings, role, plan.selection.domains) for role in roles]
    meter, result = Meter(), PreflightResult(servers_of(plan))
    for endpoint in plan.endpoints:
        if earlier := run.manifest.servers.get(endpoint.role):
            result.servers.learn(endpoint.role, earlier.adaptations)
    load_clients(plan.endpoints if plan.plays_own_agent else [each.endpoint for each in probes])
    check_all(probes, result.servers, meter, while_waiting)
    if settings.budget and meter.unreported:
        raise Refusal(
            f"{role_name(meter.unreported[0])}: the server reported no token usage, so "
            "--taubench-budget cannot be kept. Remove it."
        )
    if "embedding" in roles:
        result.document_vectors = _embed_documents(settings, result.servers, meter)
    run.manifest.servers = join_servers([run.manifest.servers, result.servers.describe()])
    run.manifest.other_usage = sum_usage([run.manifest.other_usage, meter.usage])
    return result


def _sure_to_be_asked(
    tasks: dict[Stage, list[TrialKey]], reused: ReusedRun, manifest: Manifest
) -> dict[Stage, list[TrialKey]]:
    """Leave out the trials that may be reused whole, so that an unchanged run asks nothing."""
    changes = reused.changes(manifest)
    return {
        stage: [t for t in trials if changes[stage] or changes["play"] or not reused.has_replies(t)]
        for stage, trials in tasks.items()
    }


def servers_of(plan: Plan) -> Servers:
    """Make the servers, with prices. Those are looked up now, so that no worker loads them."""
    settings = plan.settings
    servers = Servers(plan.endpoints, settings.retry_seconds, plan.user_code.api_key)
    for endpoint in plan.endpoints:
        pricing = pricing_of(endpoint)
        if pricing is None and settings.budget and not settings.budget.in_tokens:
            raise Refusal(
                f"a budget in money needs prices for {role_key(endpoint.role)}, such as "
                '{"input": 2, "output": 8} (dollars per million tokens). Or give it in tokens.'
            )
        servers.set_pricing(endpoint.role, pricing)
    return servers


def probe_of(settings: Settings, role: ModelRole, domains: list[Domain]) -> Probe:
    customer_has_tools = any(domain.customer_has_tools for domain in domains)
    return Probe(
        settings.endpoint(role),
        gets_tools=role == "agent" or (role == "user" and customer_has_tools),
        greets=role == "agent" and not settings.solo_mode,
    )


def _embed_documents(settings: Settings, servers: Servers, meter: Meter) -> Path:
    model = ChatModel(settings.endpoint("embedding"), RetryPolicy(settings.retry_seconds), servers)
    texts = knowledge.document_texts()
    with contextlib.closing(model):
        try:
            embed_documents(model, texts, meter)
        except TrialError as error:
            raise Refusal(f"the documents could not be embedded: {error.message}") from None
    return cache_path(model, texts)
