"""Real tasks against llama.cpp, with a small model that fails them. Opt-in, and slow.

Set TAUBENCH_TEST_LLAMA to the path of llama-server, and TAUBENCH_TEST_GGUF to a chat model with
a context of 8,192 tokens, such as SmolLM2-135M-Instruct. For the tests through a gateway, install
`litellm[proxy]` in an environment of its own, and set TAUBENCH_TEST_LITELLM to its `litellm`.
"""

import contextlib
import json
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
# It shows two example calls, without which so small a model never makes one.
TEMPLATE = Path(__file__).parents[1] / "support/tools.jinja"


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextlib.contextmanager
def serving(context, *options):
    port = free_port()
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
        TEMPLATE,
        *options,
    ]
    with running(command, f"http://127.0.0.1:{port}", "/health") as model:
        yield model


@contextlib.contextmanager
def running(command, root, health, environment=None):
    """Yields a function that gives the model's fields for a protocol."""

    def is_up():
        with contextlib.suppress(OSError), urllib.request.urlopen(root + health):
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
        map(str, command), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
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


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_template_that_wants_the_user_first_gets_that(run, tmp_path, protocol):
    strict = tmp_path / "strict.jinja"
    check = """{%- for m in messages if m.role != 'system' %}{%- if loop.first and m.role != 'user' %}
        {{- raise_exception('Conversation roles must alternate user/assistant/user/assistant/...') }}
        {%- endif %}{%- endfor %}"""
    strict.write_text(check + TEMPLATE.read_text())
    with serving(8192, "--chat-template-file", strict) as model:
        outcome = run(task="0", max_steps=2, model=model(protocol))
    assert outcome.counts() == (0, 1, 0), outcome.text
    assert "user to speak first" in str(outcome.record["notes"])


@pytest.fixture(scope="module")
def gateway(roomy, cramped, tmp_path_factory):
    def entry(name, model):
        params = {
            "model": "openai/small",
            "api_base": model("openai-chat")["base_url"],
            "api_key": KEY,
        }
        return {"model_name": name, "litellm_params": params}

    config, port = tmp_path_factory.mktemp("litellm") / "config.yaml", free_port()
    settings = {
        "model_list": [entry("small", roomy), entry("cramped", cramped)],
        "router_settings": {"num_retries": 0},
        "general_settings": {"master_key": KEY},
    }
    config.write_text(json.dumps(settings))
    command = [
        os.environ["TAUBENCH_TEST_LITELLM"],
        "--config",
        config,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--telemetry",
        "False",
    ]
    environment = {
        "PATH": os.environ["PATH"],
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_BLOG_POSTS": "True",
    }
    with running(command, f"http://127.0.0.1:{port}", "/health/liveliness", environment) as model:
        yield model


@needs("litellm")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_through_a_gateway_the_blame_is_the_same(run, gateway, protocol, stream):
    model = gateway(protocol)
    model["params"]["stream"] = stream
    outcome = run(task="0", max_steps=6, model=model)
    assert (outcome.status, outcome.counts()) == (1, (0, 1, 0)), outcome.text
    assert outcome.record["usage"]["agent"]["input_tokens"] > 2000
    assert "OLLAMA" not in outcome.text
    cramped = run(task="0", model=model | {"id": "cramped"})
    assert cramped.record["termination_reason"] == "context_window_exceeded", cramped.text


@needs("litellm")
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_gateway_names_a_wrong_model_or_key(run, gateway, protocol):
    run(model=gateway(protocol) | {"id": "other"}).refused("a model named 'other'")
    run(model=gateway(protocol) | {"api_key": "sk-wrong-0123456789"}).refused("MODEL_API_KEY")
