"""The same messages and reward_info with the shortcuts on and off, alone and in threads."""

import json
import re
import sys

import pytest

from pytest_taubench.engine.shortcuts import databases
from tests.support.needs import needs
from tests.support.playback import RECORDINGS, play_back, playable
from tests.support.protocols import Say
from tests.support.shared import IS_REFERENCE, read

FULL = needs("full")


def essence(outcome):
    found = {}
    for name, record in outcome.records.items():
        kept = ("role", "content", "tool_calls", "error", "turn_idx")
        messages = [
            {key: m.get(key) for key in kept} for m in read(record["simulation"])["messages"]
        ]
        text = json.dumps([messages, record["reward_info"], record["explanation"]])
        found[name] = re.sub(r"\[Timing:.*?\]|B[0-9a-f]{8}\b", "", text)
    assert not outcome.summary["errors"]
    return found


def searching_and_erring(server):
    """A banking agent searches first, and every third conversation leaves out its last call."""

    def reply(seen):
        if server.domain == "banking_knowledge" and seen.own_turns == 1:
            return Say(calls=[("KB_search", {"query": "credit card annual fee"})])
        if server.domain == "banking_knowledge":
            del seen.messages[3:5]
        if sum(map(ord, seen.messages[2]["content"])) % 3 == 0 and seen.own_turns == 4:
            return Say("Hmm.")
        return server.gold(seen)

    server.when("agent", reply)


@pytest.mark.parametrize(
    ("domain", "tasks"),
    [
        ("airline", "7,8"),
        ("retail", "2,20,64"),
        ("telecom", "bf9cd8d0"),
        pytest.param("banking_knowledge", "task_001,task_026,task_051", marks=needs("reference")),
        *(pytest.param(domain, None, marks=FULL) for domain in ("airline", "retail", "telecom")),
        pytest.param("banking_knowledge", None, marks=[FULL, needs("reference")]),
    ],
)
@pytest.mark.slow
def test_base_tasks(run, server, domain, tasks):
    server.domain = domain
    searching_and_erring(server)
    config = {"task": tasks, "retrieval_variant": "bm25"}
    plain = essence(run(no_shortcuts=True, apart=True, **config))
    assert essence(run(**config)) == plain
    assert essence(run(concurrency=64, **config)) == plain
    if domain in ("telecom", "banking_knowledge"):
        assert essence(run(no_shortcuts=True, concurrency=64, **config)) == plain


@needs("recordings", "tau3-data")
@pytest.mark.parametrize(
    ("path", "size"),
    [
        *((path, 1) for path in RECORDINGS[::5]),
        *(pytest.param(path, None, marks=FULL) for path in RECORDINGS),
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_recorded_conversations(run, path, size):
    info, simulations = playable(path)
    for simulation in simulations[:size]:
        plain = essence(play_back(run, info, simulation, no_shortcuts=True))
        assert essence(play_back(run, info, simulation)) == plain
        together = essence(play_back(run, info, simulation, trials=8, concurrency=64))
        assert set(together.values()) == set(plain.values())


def test_shared_tables_still_serve_dumps_and_updates(run):
    run(model="oracle", task="0")
    constructor = sys.modules["tau2.registry"].registry.get_env_constructor("retail")
    fast, plain = constructor(**databases.fresh_databases("retail")), constructor()
    for environment in (fast, plain):
        environment.tools.db.orders["#W2378156"].status = "cancelled"
    assert fast.get_db_hash() == plain.get_db_hash()
    for environment in (fast, plain):
        environment.tools.update_db({"orders": {"#W2378156": {"status": "pending"}}})
    assert fast.tools.db.model_dump() == plain.tools.db.model_dump()
    assert databases.fresh_databases("retail")["db"].orders["#W2378156"].status == "delivered"


@pytest.mark.slow
def test_deferred_imports_are_real_when_the_users_code_needs_them(
    run, pytester, server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    pytester.makefile("", **{".env": "FROM_DOTENV=1"})
    pytester.makepyfile(
        test_own=f"""
        import os, sys
        def test_engine():
            assert not {{"litellm", "pandas", "deepdiff", "anthropic"}} & set(sys.modules)
            assert "FROM_DOTENV" not in os.environ
            import dotenv
            assert dotenv.load_dotenv(".env") and os.environ["FROM_DOTENV"] == "1"
            from tau2.data_model.message import UserMessage
            from tau2.utils import DATA_DIR, show_dict_diff
            from tau2.utils.llm_utils import generate
            assert str(DATA_DIR) == {str(run.data.resolve())!r}
            assert "values_changed" in show_dict_diff({{"a": 1}}, {{"a": 2}})
            assert generate("openai/any", [UserMessage(role="user", content="Hi")]).content == "OK"
            assert sys.modules["litellm"].drop_params
    """
    )
    outcome = run.start("test_own.py", model="oracle", task="0").wait()
    assert outcome.status == 0, outcome.text


def test_many_threads_may_need_the_deferred_imports_at_once(run, pytester):
    pytester.makeconftest(f"""
        def pytest_taubench_agent(context):
            import httpx
            from {"tau2" if IS_REFERENCE else "tau2.agent.llm_agent"} import LLMAgent
            return LLMAgent(context.tau2_tools, context.policy, llm=context.tau2_llm)
    """)
    assert run.start(limit=8, concurrency=8).wait().counts() == (8, 0, 0)
