import signal
import threading

import pytest

from pytest_taubench.config.retrieval import VARIANTS
from tests.support.banking import QUERY, outputs
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.server import Http, error
from tests.support.shared import PROTOCOLS

pytestmark = needs("reference")


def embedded(server):
    return [text for seen in server.seen if seen.model == "embedder" for text in seen.body["input"]]


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param(v, marks=needs("sandbox")) if v.startswith(("terminal", "alltools")) else v
        for v in VARIANTS
    ],
)
def test_every_tool_of_every_variant_returns_documents(bank, server, pytester, variant):
    outcome = bank(variant)
    assert outcome.record["status"] == "failed", outcome.text
    tools = (
        3
        if "alltools" in variant
        else 0
        if variant in VARIANTS[:3]
        else 1 + variant.endswith("_grep")
    )
    assert ["doc_" in text for text in outputs(outcome)] == [True] * tools
    usage = outcome.record["usage"]
    assert ("reranker" in usage, "embedding" in usage) == (
        "reranker" in variant,
        "embed" in variant or "alltools" in variant,
    )
    assert any(text.startswith("Instruct:") for text in embedded(server)) == ("qwen" in variant)
    policy = server.asked("agent")[0].messages[0]["content"]
    assert ("Gold Rewards Card" in policy) == (variant in ("full_kb", "golden_retrieval"))
    assert not list((pytester.path / "tmp").iterdir())


def test_the_variants_are_tau2s(bank):
    bank("no_knowledge")
    from tau2.domains.banking_knowledge.retrieval import RETRIEVAL_VARIANTS

    assert set(VARIANTS) == set(RETRIEVAL_VARIANTS)


def test_retrieval_kwargs_reach_the_tools(bank):
    search, grep = outputs(bank("bm25_grep", retrieval_kwargs={"top_k": 2, "grep_top_k": 3}))
    assert (search.count("ID: doc_"), grep.count("ID: doc_")) == (2, 3)
    assert (
        "No relevant documents"
        in outputs(bank("bm25_reranker", retrieval_kwargs={"reranker_min_score": 9}))[0]
    )


def test_documents_are_embedded_once_in_batches_that_the_server_takes(
    bank, server, run, monkeypatch, tmp_path
):
    monkeypatch.setenv("TAUBENCH_CACHE_DIR", str(tmp_path))
    accepted = []

    def small_batches(seen):
        texts = seen.body.get("input", [])
        return error(400, "batch too large") if len(texts) > 20 else accepted.extend(texts)

    server.intercept = small_batches
    assert bank("openai_embeddings", "-n3", task=None, limit=6).summary["errors"] == 0
    bank("qwen_embeddings")
    documents = [text for text in accepted if len(text) > 200]
    assert len(documents) == len(set(documents)) > 600
    bank("openai_embeddings", embedding_model=run.model("another"))
    assert len(list(tmp_path.glob("embeddings/*.f64"))) == 2


def test_a_dense_variant_needs_its_own_embedder(bank, server):
    bank("openai_embeddings", embedding_model=None).refused("needs an embedding model")
    assert not server.seen


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_reranker_speaks_any_protocol_and_its_failure_is_an_error(bank, run, server, protocol):
    reranker = run.model("reranker", protocol)
    assert "Score: 8.0000" in outputs(bank("bm25_reranker", reranker_model=reranker))[0]
    server.intercept = lambda seen: (
        error(500, "down") if "Rate the" in str(seen.messages[:1]) else None
    )
    record = bank("bm25_reranker", reranker_model=reranker).record
    assert (record["status"], record["fault"]["role"]) == ("error", "reranker")


def test_a_failing_query_embedding_is_an_error(bank, server):
    server.intercept = lambda seen: (
        error(500, "down") if seen.body.get("input") == [QUERY["query"]] else None
    )
    record = bank("openai_embeddings").record
    assert (record["status"], record["fault"]["role"]) == ("error", "embedding")


def test_skipping_a_required_read_fails(run, server):
    """Only the read allowlist tells this from a pass."""
    server.domain = "banking_knowledge"

    def skipping(seen):
        reply = server.gold(seen)
        if (
            reply.calls
            and reply.calls[0][0] == "call_discoverable_agent_tool"
            and reply.calls[0][1]["agent_tool_name"].startswith("get_")
        ):
            return Say(calls=[("get_current_time", {})])
        return reply

    assert run(task="task_051", retrieval_variant="no_knowledge").status == 0
    server.when("agent", skipping)
    assert run(task="task_051", retrieval_variant="no_knowledge").record["status"] == "failed"


@pytest.mark.parametrize("flag", ["-n0", "--taubench-concurrency=2"])
def test_an_interrupt_does_not_wait_for_the_reranker(bank, server, flag):
    released, asked = threading.Event(), threading.Event()

    def hold(seen):
        if "Rate the" in str(seen.messages[:1]):
            asked.set()
            released.wait(120)

    server.intercept = hold
    started = bank("bm25_reranker", flag, start=True)
    until(asked.is_set)
    started.process.send_signal(signal.SIGTERM)
    try:
        until(lambda: started.process.poll() is not None, seconds=60)
    finally:
        released.set()
    assert started.wait().status == 2


def test_vectors_of_another_size_are_never_the_agents_failure(bank, server, monkeypatch, tmp_path):
    monkeypatch.setenv("TAUBENCH_CACHE_DIR", str(tmp_path))

    def narrow(seen):
        texts = seen.body.get("input", ())
        return Http(200, {"data": [{"embedding": [1, 2, 3]} for _ in texts]}) if texts else None

    server.intercept = lambda seen: (
        narrow(seen) if QUERY["query"] in seen.body.get("input", ()) else None
    )
    assert bank("openai_embeddings", apart=True).record["fault"]["role"] == "embedding"
    server.intercept = narrow
    assert "ID: doc_" in outputs(bank("openai_embeddings", apart=True))[0]


def test_a_query_too_long_to_embed_is_a_tool_error(bank, server):
    refusal = error(400, "This model's maximum context length is 8192 tokens")
    server.intercept = lambda seen: refusal if seen.body.get("input") == [QUERY["query"]] else None
    outcome = bank("openai_embeddings")
    assert (outcome.record["status"], outputs(outcome)) == (
        "failed",
        ["Error: the query is too long"],
    )
