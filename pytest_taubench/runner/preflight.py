"""Checking each role that the pending trials will use, and embedding the documents."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine import knowledge, sandbox
from pytest_taubench.engine.grade import stored_verdicts
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.embeddings import cache_path, embed_documents
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.preflight import ServerTraits, check_all
from pytest_taubench.llm.providers import load_sdks
from pytest_taubench.llm.retries import RetryPolicy
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.runner.plan import Plan
from pytest_taubench.schema.definition import judged_assertions
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.simulation import GRADED_ENDINGS, is_gradable
from pytest_taubench.schema.task import BANKING, Task
from pytest_taubench.schema.usage import sum_usage
from pytest_taubench.store.reader import RunReader
from pytest_taubench.store.replay_source import ReplaySource


@dataclass
class PreflightResult:
    server_traits: dict[ModelRole, ServerTraits] = field(default_factory=dict)
    document_vectors: Path | None = None


def run_preflight(
    plan: Plan, run: RunReader, pending: list[Task], while_waiting: Callable[[], None]
) -> PreflightResult:
    """What it spends is added to the manifest."""
    settings = plan.settings
    to_play = [] if plan.replay else [task for task in pending if _needs_playing(run, task)]
    to_judge = [task for task in pending if judged_assertions(plan.selection.definition(task))]
    to_search = [task for task in to_play if task.domain == BANKING]
    if plan.replay and "judge" not in plan.roles:
        _require_stored_verdicts(plan.replay, to_judge)
    if to_search and settings.retrieval.has_shell:
        sandbox.check()
    tasks_by_role: dict[ModelRole, list[Task]] = {
        "agent": to_play,
        "user": to_play,
        "judge": to_judge,
        "embedding": to_search,
        "reranker": to_search,
    }
    endpoints = [settings.endpoint(role) for role in plan.required_roles if tasks_by_role[role]]
    meter = Meter()
    load_sdks(endpoints)
    result = PreflightResult(check_all(endpoints, meter, while_waiting))
    if settings.budget and meter.unreported:
        raise Refusal(
            f"{meter.unreported[0]}: the server reported no token usage, so --taubench-budget "
            "cannot be kept. Remove it."
        )
    if "embedding" in result.server_traits:
        result.document_vectors = _embed_documents(
            settings, result.server_traits["embedding"], meter
        )
    run.manifest.other_usage = sum_usage([run.manifest.other_usage, meter.usage])
    return result


def _needs_playing(run: RunReader, task: Task) -> bool:
    saved = run.simulation(task)
    return not (saved and is_gradable(saved))


def _require_stored_verdicts(source: ReplaySource, tasks: list[Task]) -> None:
    for task in tasks:
        simulation = source.simulation(task)
        if not simulation or simulation["termination_reason"] not in GRADED_ENDINGS:
            continue
        if stored_verdicts(source.definitions[task.key], simulation) is None:
            raise Refusal(
                f"{task.name} needs a judge, and its verdicts are not stored. "
                "Give --taubench-judge-model."
            )


def _embed_documents(settings: Settings, traits: ServerTraits, meter: Meter) -> Path:
    model = ChatModel(settings.endpoint("embedding"), RetryPolicy(settings.retry_seconds))
    model.dimensions = traits.dimensions
    texts = knowledge.document_texts()
    with contextlib.closing(model):
        try:
            embed_documents(model, texts, meter)
        except TrialError as error:
            raise Refusal(f"the documents could not be embedded: {error.message}") from None
    return cache_path(model, texts)
