"""Real tasks against llama.cpp, with a small model that fails them. Opt-in, and slow.

Set TAUBENCH_TEST_LLAMA to the path of llama-server, and TAUBENCH_TEST_GGUF to a chat model with
a context of 8,192 tokens, such as SmolLM2-135M-Instruct.
"""

import contextlib
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.shared import PROTOCOLS

LLAMA, GGUF = os.environ.get("TAUBENCH_TEST_LLAMA"), os.environ.get("TAUBENCH_TEST_GGUF")
pytestmark = needs("llama")
KEY = "sk-local-0123456789"


@contextlib.contextmanager
def serving(context, *options):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # The template shows two example calls, without which so small a model never makes one.
    template = Path(__file__).parent / "support/tools.jinja"
    command = [
        LLAMA,
        "-m",
        GGUF,
        "--alias",
        "small",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "-c",
        context,
        "-np",
        1,
        "--api-key",
        KEY,
        "--offline",
        "--chat-template-file",
        template,
        *options,
    ]
    root = f"http://127.0.0.1:{port}"

    def is_up():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{root}/health"):
            return True

    def model(protocol):
        limit = "max_output_tokens" if protocol == "openai-responses" else "max_tokens"
        url = root if protocol == "anthropic" else f"{root}/v1"
        return {
            "id": "small",
            "base_url": url,
            "api_protocol": protocol,
            "api_key": KEY,
            "params": {limit: 48},
        }

    with subprocess.Popen(
        map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            until(is_up)
            yield model
        finally:
            process.kill()


@pytest.fixture(scope="module")
def roomy():
    with serving(8192) as model:
        yield model


@pytest.fixture(scope="module")
def cramped():
    with serving(256) as model:
        yield model


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_model_fails_and_is_blamed(run, roomy, protocol, stream):
    model = roomy(protocol)
    model["params"]["stream"] = stream
    outcome = run(task="0", max_steps=6, model=model)
    assert (outcome.status, outcome.counts()) == (1, (0, 1, 0)), outcome.text
    assert outcome.record["usage"]["agent"]["input_tokens"] > 2000
    assert outcome.record["explanation"]["differences"]


def test_the_model_as_its_own_customer(run, roomy):
    assert run(task="0", max_steps=4, model=roomy("openai-chat"), user_model=None).counts() == (
        0,
        1,
        0,
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_context_too_small_blames_whoever_it_belongs_to(run, cramped, protocol):
    for key, role, status in (
        ("model", "agent", "failed"),
        ("user_model", "user", "error"),
        ("judge_model", "judge", "error"),
    ):
        record = run(task="19", **{key: cramped(protocol)}).record
        assert (record["status"], record["fault"]["role"], record["fault"]["kind"]) == (
            status,
            role,
            "context_overflow",
        )


def test_a_wrong_key_is_named(run, cramped):
    run(model=cramped("anthropic") | {"api_key": "sk-wrong-0123456789"}).refused(
        "HTTP 401", "MODEL_API_KEY"
    )


@needs("reference")
def test_its_embeddings_serve_a_dense_variant(run, server):
    """On a dozen of the documents: all 698 would take most of an hour on two cores."""
    server.domain = "banking_knowledge"
    data = run.copy_of_data("banking_knowledge")
    for path in sorted(data.glob("tau2/domains/banking_knowledge/documents/*.json"))[12:]:
        path.unlink()
    server.when(
        "agent",
        lambda seen: (
            Say(calls=[("KB_search", {"query": "fees"})]) if seen.own_turns == 1 else Say("Hmm.")
        ),
    )
    with serving(4096, "--embeddings", "--pooling", "mean", "-ub", 4096, "-b", 4096) as model:
        embedder = model("openai-chat") | {"params": {}}
        outcome = run(
            task="task_001",
            data=str(data),
            retrieval_variant="openai_embeddings",
            embedding_model=embedder,
        )
    assert outcome.counts() == (0, 1, 0), outcome.text
    assert outcome.messages[3]["content"].count("ID: doc_") == 10


def test_a_cache_that_other_conversations_fill_is_not_the_agents_overflow(run, pytester):
    pytester.makeconftest("""
        def pytest_taubench_agent(context):
            prompt = dict(role="system", content=context.task.name + context.policy[:1700])
            return lambda text: context.chat([prompt, dict(role="user", content=text)])["content"]
    """)
    with serving(1024, "-np", "4", "--kv-unified") as model:
        outcome = run(
            limit=4, concurrency=4, max_steps=2, model=model("openai-chat"), retry_seconds=120
        )
    assert outcome.summary["terminations"] == {"max_steps": 4}
    assert outcome.summary["usage"]["agent"]["retries"]
