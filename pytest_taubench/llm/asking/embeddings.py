"""Embedding texts in batches, and the cache of document vectors."""

import array
import base64
import json
from pathlib import Path
from typing import TypeAlias

from pytest_taubench._util.documents import Json, digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import atomic, cache_folder, locked, remove_partials
from pytest_taubench.llm.asking.chat_model import ChatModel, ModelError
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import (
    EMBEDDINGS,
    HttpRequest,
    NotAReply,
    Reply,
    parse_tokens,
    without_nones,
)
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.servers import Adaptations

# OpenAI allows 2,048 inputs and 300,000 tokens. A server that allows fewer gets halves.
_BATCH_TEXTS = 64
_BATCH_CHARACTERS = 200_000
_DEFAULTS = {"encoding_format": "float"}  # which Voyage rejects

Vector: TypeAlias = "array.array[float]"


def embed(model: ChatModel, texts: list[str], meter: Meter) -> list[Vector]:
    vectors: list[Vector] = []
    size = _BATCH_TEXTS
    while batch := texts[len(vectors) : len(vectors) + size]:
        while len(batch) > 1 and sum(map(len, batch)) > _BATCH_CHARACTERS:
            batch.pop()
        try:
            vectors += _embed_batch(model, batch, meter)
        except ModelError as error:
            if len(batch) == 1 or error.kind not in ("bad_request", "context_overflow"):
                raise
            size = len(batch) // 2
    if set(map(len, vectors)) != {model.traits.dimensions or len(vectors[0])}:
        raise TrialError(
            "embedding", "bad_reply", "the embedder returned vectors of different sizes"
        )
    return vectors


def _embed_batch(model: ChatModel, texts: list[str], meter: Meter) -> list[Vector]:
    def parse(text: str) -> Reply:
        payload = json.loads(text, parse_constant=str)
        if payload.get("error"):
            raise RequestError.from_body(200, text, {})
        entries = sorted(payload["data"], key=lambda entry: entry.get("index") or 0)
        vectors = [_vector(entry["embedding"]) for entry in entries]
        if len(vectors) != len(texts) or not all(vectors):
            raise NotAReply(f"{len(texts)} texts did not each get a vector")
        return Reply(native=vectors, tokens=parse_tokens(payload, "prompt_tokens", ""))

    def ask(defaults: Json) -> list[Vector]:
        params = without_nones(defaults | model.endpoint.params)
        body = {"model": model.endpoint.id, "input": texts, **params}
        reply = model.send(HttpRequest(EMBEDDINGS, body), parse, meter)
        if reply.fault:
            raise TrialError("embedding", reply.fault, f"{model.endpoint}: {reply.why}")
        return list(reply.native)

    if not model.traits.adaptations.dropped:
        try:
            return ask(_DEFAULTS)
        except ModelError as error:
            ours = _DEFAULTS.keys() - model.endpoint.params.keys()
            if error.kind != "bad_request" or not error.last_error.named(ours):
                raise
    vectors = ask({})
    model.adopt(Adaptations(dropped=list(_DEFAULTS)), meter)
    return vectors


def _vector(given: str | list[float]) -> Vector:
    if isinstance(given, str):
        return array.array("d", array.array("f", base64.b64decode(given)))
    return array.array("d", given)


def embeddings_folder() -> Path:
    return cache_folder("embeddings")


def cache_path(model: ChatModel, texts: list[str]) -> Path:
    endpoint = model.endpoint
    key = [endpoint.base_url, endpoint.id, endpoint.public()["params"], sorted(set(texts))]
    key += filter(None, [endpoint.version])
    return embeddings_folder() / f"{digest(key)[:32]}.f64"


def embed_documents(model: ChatModel, texts: list[str], meter: Meter) -> list[Vector]:
    """Embed once for all processes and later runs. The file is a header line, then doubles."""
    path, distinct = cache_path(model, texts), sorted(set(texts))
    try:
        with locked(path):
            remove_partials(path)
            vectors = _read_cache(path, len(distinct))
            # Another width means that the server now has another model under the same id.
            if vectors is None or model.traits.dimensions not in (None, len(vectors[0])):
                vectors = embed(model, distinct, meter)
                with atomic(path) as file:
                    file.write(f"{len(vectors)} {len(vectors[0])}\n".encode())
                    file.writelines(vector.tobytes() for vector in vectors)
    except OSError as error:
        raise Refusal(
            f"cannot use the embedding cache {path}: {error.strerror}. "
            "Set TAUBENCH_CACHE_DIR to a writable folder."
        ) from None
    by_text = dict(zip(distinct, vectors, strict=True))
    return [by_text[text] for text in texts]


def _read_cache(path: Path, rows: int) -> list[Vector] | None:
    if not path.is_file():
        return None
    header, _, data = path.read_bytes().partition(b"\n")
    width = len(data) // rows
    if not width or len(data) % (8 * rows) or header != f"{rows} {width // 8}".encode():
        return None
    return [array.array("d", data[start : start + width]) for start in range(0, len(data), width)]
