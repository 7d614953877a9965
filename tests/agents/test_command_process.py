"""An agent's process and its environment, by themselves."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub
from pytest_taubench.agents.command import process
from pytest_taubench.agents.command.environment import environment_for
from pytest_taubench.agents.command.process import AgentProcess, require_runnable
from tests.support.conversations import conversation_of
from tests.support.needs import needs
from tests.support.settings import resolve

LOCAL = "http://127.0.0.1:9/v1"


def finished(command):
    started = AgentProcess(command, dict(os.environ))
    started.end(seconds_to_leave=60)
    return started


@needs("mcp")
def test_it_inherits_no_roles_key_but_keeps_its_own(shared, server, monkeypatch):
    ours = {
        "OPENAI_API_KEY": "sk-of-the-judge-1234",
        "MODEL_API_KEY": "sk-of-the-model-1234",
        "EMBEDDING_MODEL_API_KEY": "sk-of-an-idle-role",
        "ANTHROPIC_AUTH_TOKEN": "sk-beats-the-gateways",
        "HOOKS_API_KEY": "sk-from-the-hook-123",
        "INNOCENT": "the judge has sk-of-the-judge-1234",
        "PROXY_TOKEN": "tiny",
        "AWS_SECRET_ACCESS_KEY": "of-the-rerankers-cloud",
        "TAU2_DATA_DIR": "/the/solutions",
    }
    own = {"SEARCH_API_KEY": "sk-the-agents-own-1234", "SIZE": "tiny", "NO_PROXY": "example.org"}
    for name, value in (ours | own).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("no_proxy", raising=False)
    config = {
        "model": {"id": "m", "base_url": LOCAL},
        "user_model": {"id": "u", "headers": {"x-api-key": "tiny"}},
        "judge_model": "j",
        "reranker_model": {
            "id": "r",
            "provider": "bedrock",
            "region": "us-east-1",
            "base_url": LOCAL,
        },
    }
    conversation = conversation_of(shared, config, key_hook=lambda _: ours["HOOKS_API_KEY"])
    user = conversation.trial.models["user"]
    user.endpoint = replace(user.endpoint, has_key_hook=True)

    given = environment_for(conversation, "The policy.", seed=7)
    assert not ours.items() & given.items()
    assert (given["SEARCH_API_KEY"], given["SIZE"]) == (own["SEARCH_API_KEY"], "tiny")
    assert given["NO_PROXY"] == "example.org,127.0.0.1"
    assert given["OPENAI_API_KEY"] == given["ANTHROPIC_API_KEY"] == conversation.api_key()
    assert given["OPENAI_BASE_URL"] == f"{given['ANTHROPIC_BASE_URL']}/v1"
    assert [given[f"TAUBENCH_{name}"] for name in ("POLICY", "MODEL", "SEED")] == [
        "The policy.",
        "m",
        "7",
    ]


@needs("mcp")
def test_a_policy_that_is_too_long_for_a_variable_is_in_a_file_until_the_end(shared):
    conversation = conversation_of(shared, {})
    given = environment_for(conversation, "é" * 70_000, seed=7)
    path = Path(given["TAUBENCH_POLICY_FILE"])
    assert path.read_text("utf-8") == "é" * 70_000
    assert not {"TAUBENCH_POLICY", "OPENAI_BASE_URL"} & given.keys()
    conversation.close()
    assert not path.exists()


def test_only_the_end_of_a_long_output_is_kept(monkeypatch):
    monkeypatch.setattr(process, "MAX_OUTPUT_BYTES", 20)
    assert finished("seq 100000").output.splitlines()[1:] == ["99998", "99999", "100000"]


def test_a_process_that_is_left_behind_is_ended_and_the_status_is_the_commands():
    left = finished("setsid sleep 600 & echo $!; kill -9 $$")
    assert left.exit_status.result(0) == 137
    assert not Path("/proc", left.output.strip()).exists()


@pytest.mark.parametrize("line", ["cd x && ./agent", "A=1 ./agent", "$AGENT", "(true)", "~/agent"])
def test_what_only_running_can_tell_is_not_refused(line):
    assert require_runnable(line) is None


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"agent_command": "agent 'open"}, "no closing quotation"),
        ({"agent_command": "true &&"}, "not a command line"),
        ({"agent_command": "no-such-agent"}, "Install it, or give its path"),
        ({"agent_command": " "}, "must be text"),
        ({"listen": "0.0.0.0:80"}, "with no port"),
    ],
)
def test_bad_options_are_refused(config, phrase):
    with pytest.raises(Refusal, match=phrase):
        require_runnable(resolve(config).agent_command)


def test_a_key_in_the_command_line_is_remembered():
    line = "MY_TOKEN=abc123abc123 agent --api-key def456def456 --key=$KEY --model abc456abc456"
    resolve({"agent_command": line})
    assert scrub(line) == "MY_TOKEN=*** agent --api-key *** --key=$KEY --model abc456abc456"
