"""Banking's embedder and reranker, through our model layer."""

import contextlib
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench._util.threads import in_thread
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.playing.roles import RoleModel
from pytest_taubench.llm.asking.embeddings import embed, embed_documents
from pytest_taubench.llm.asking.judgements import read_rating
from pytest_taubench.llm.exchange import Defaults, Request, Tokens
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.reuse.log import Ranking
from pytest_taubench.schema.usage import RoleUsage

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


def register_components() -> None:
    sys.modules["tau2.knowledge"]._ensure_registered()


def document_texts() -> list[str]:
    base = sys.modules["tau2.domains.banking_knowledge.environment"].get_knowledge_base()
    return list(base.get_document_texts())


def openai_client(trial: TrialContext, _original: Any, **_: Any) -> Any:
    """Stand in for an OpenAI client. It holds the trial, since the reranker uses threads."""

    def create(*, input: list[str], **_: Any) -> Any:
        vectors = embed(trial.models["embedding"], input, trial.meter)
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


def daemon_pool(_trial: TrialContext, _original: Any, max_workers: int) -> Any:
    """Map on daemon threads. An executor's are waited for, even after Ctrl-C and with retries."""

    def map_all(function: Callable[[Any], Any], inputs: list[Any]) -> list[Any]:
        results: list[Any] = [None] * len(inputs)
        waiting = iter(range(len(inputs)))

        def work() -> None:
            try:
                for index in waiting:
                    results[index] = function(inputs[index])
            finally:
                list(waiting)  # after an error, the other threads begin no more

        threads = [in_thread(work) for _ in inputs[:max_workers]]
        for error in filter(None, [thread.exception() for thread in threads]):
            raise error
        return results

    return contextlib.nullcontext(SimpleNamespace(map=map_all))


# A dense search is put off until the retriever, where it is one request that may be reused.


class _Documents:
    """Stands for the documents' vectors."""

    def __init__(self, documents: list[Json]) -> None:
        self.digest = short_digest(documents)
        self._texts = [document["text"] for document in documents]
        self._matrix: Any = None

    def matrix(self, trial: TrialContext) -> Any:
        import numpy

        if self._matrix is None:
            vectors = embed_documents(trial.models["embedding"], self._texts, trial.meter)
            self._matrix = numpy.array(vectors)
        return self._matrix


class _Query(NamedTuple):
    """Stands for a query's vector."""

    asked: Json
    vector: Callable[[], Any]


def embeddings_cache(_trial: TrialContext, _original: Any) -> Any:
    def get(documents: list[Json], *_: Any) -> tuple[_Documents, list[str]]:
        return _Documents(documents), [document["id"] for document in documents]

    return SimpleNamespace(get=get)


def encode_query(_: TrialContext, original: Any, encoder: Any, given: Json, state: Json) -> Any:
    text = given.get(encoder.input_key)
    if not (isinstance(text, str) and text.strip()):
        return original(encoder, given, state)  # which refuses it
    asked = {"query": text, "embedder": [encoder.embedder_type, encoder.embedder_params]}
    query = _Query(asked, lambda: original(encoder, dict(given), state)[encoder.output_key])
    return given | {encoder.output_key: query}


def retrieve(trial: TrialContext, original: Any, retriever: Any, given: Json, state: Json) -> Any:
    query, documents = given[retriever.embedding_key], state[retriever.index_key]

    def used() -> int:
        return trial.meter.usage.get("embedding", RoleUsage()).input_tokens

    def rank() -> tuple[Ranking, Tokens]:
        indexed, before = state | {retriever.index_key: documents.matrix(trial)}, used()
        ranking = original(retriever, given | {retriever.embedding_key: query.vector()}, indexed)
        return ranking, Tokens(used() - before, 0)

    search = query.asked | {"documents": documents.digest, "top_k": retriever.top_k}
    try:
        return trial.log.search(trial.models["embedding"], search, rank)
    except TrialError as error:
        if error.kind == "context_overflow":  # the agent's doing, so a tool error as in tau2
            raise ValueError("the query is too long") from None
        raise
