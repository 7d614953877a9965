"""Banking's embedder and reranker, through our model layer."""

import contextlib
import functools
import importlib
import sys
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench.engine import sandbox
from pytest_taubench.engine.context import TrialContext, replace
from pytest_taubench.engine.roles import RoleModel
from pytest_taubench.engine.shortcuts import caches
from pytest_taubench.llm.embeddings import embed, embed_documents
from pytest_taubench.llm.exchange import Defaults, Request
from pytest_taubench.llm.judgements import read_rating
from pytest_taubench.llm.trial_errors import TrialError

_RATING = {
    "name": "RelevanceScore",
    "strict": True,
    "schema": {
        "title": "RelevanceScore",
        "type": "object",
        "properties": {"relevance_score": {"title": "Relevance Score", "type": "integer"}},
        "required": ["relevance_score"],
        "additionalProperties": False,
    },
}


@functools.cache
def install() -> None:
    retrieval = sys.modules["tau2.domains.banking_knowledge.retrieval"]
    replace(retrieval, "get_cached_docs", lambda *_: None)  # it is not keyed by the data
    replace(retrieval, "set_cached_docs", lambda *_: None)
    sandbox.install()
    caches.install_for_banking()


@functools.cache
def install_search() -> None:
    def module(name: str) -> Any:
        return importlib.import_module(f"tau2.knowledge.{name}")

    try:
        sys.modules["tau2.knowledge"]._ensure_registered()
    except ImportError as error:
        raise Refusal(
            f"this retrieval variant needs tau2's `knowledge` extra ({error}). "
            "Run: pip install rank-bm25"
        ) from None
    for name in ("openai_embedder", "openrouter_embedder"):
        replace(module(f"embedders.{name}"), "OpenAI", _client)
    replace(module("postprocessors.pointwise_llm_reranker"), "OpenAI", _client)
    replace(module("postprocessors.pointwise_llm_reranker"), "ThreadPoolExecutor", _pool)
    # tau2's own caches ignore the endpoint and the model that really served.
    replace(module("document_preprocessors.embedding_indexer"), "get_embeddings_cache", _cache)
    for name in ("get_cached_query_embedding", "cache_query_embedding"):
        replace(module("input_preprocessors.embedding_encoder"), name, lambda *_: None)


def document_texts() -> list[str]:
    base = sys.modules["tau2.domains.banking_knowledge.environment"].get_knowledge_base()
    return list(base.get_document_texts())


def _client(trial: TrialContext, _original: Any, **_: Any) -> Any:
    """What tau2 uses of an OpenAI client. It holds the trial, as the reranker uses threads."""

    def create(*, input: list[str], **_: Any) -> Any:
        try:
            vectors = embed(trial.models["embedding"], input, trial.meter)
        except TrialError as fault:
            if fault.kind == "context_overflow":  # the agent's doing, so a tool error as in tau2
                raise ValueError("the query is too long") from None
            raise
        return SimpleNamespace(data=[SimpleNamespace(embedding=list(v)) for v in vectors])

    def parse(*, messages: list[Any], **_: Any) -> Any:
        reasons = trial.models["reranker"].endpoint.id.startswith("gpt-5")
        defaults = Defaults(json_schema=_RATING, reasoning_effort="low" if reasons else None)
        score = RoleModel(trial, "reranker").ask_until(
            Request(messages, defaults=defaults),
            lambda reply: read_rating(reply.text or ""),
            'Reply with only {"relevance_score": N}.',
        )
        message = SimpleNamespace(parsed=SimpleNamespace(relevance_score=score))
        return SimpleNamespace(choices=[SimpleNamespace(message=message)])

    chat = SimpleNamespace(completions=SimpleNamespace(parse=parse))
    return SimpleNamespace(
        embeddings=SimpleNamespace(create=create), chat=chat, beta=SimpleNamespace(chat=chat)
    )


def _pool(_trial: TrialContext, _original: Any, max_workers: int) -> Any:
    """Daemon threads: an executor's are waited for, even after Ctrl-C and with all retries."""

    def map_all(function: Callable[[Any], Any], inputs: list[Any]) -> list[Any]:
        results: list[Any] = [None] * len(inputs)
        raised: list[BaseException] = []
        waiting = iter(range(len(inputs)))

        def work() -> None:
            try:
                while not raised and (index := next(waiting, None)) is not None:
                    results[index] = function(inputs[index])
            except BaseException as error:
                raised.append(error)

        threads = [threading.Thread(target=work, daemon=True) for _ in inputs[:max_workers]]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if raised:
            raise raised[0]
        return results

    return contextlib.nullcontext(SimpleNamespace(map=map_all))


def _cache(trial: TrialContext, _original: Any) -> Any:
    def get(documents: list[Any], *_: Any) -> tuple[Any, list[str]]:
        import numpy

        texts = [document["text"] for document in documents]
        vectors = embed_documents(trial.models["embedding"], texts, trial.meter)
        return numpy.array(vectors), [document["id"] for document in documents]

    return SimpleNamespace(get=get)
