"""The same messages and reward_info with the shortcuts on and off, alone and in threads."""

import functools
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_taubench.engine.shortcuts import databases
from pytest_taubench.schema.domain import domain_named
from tests.support.needs import needs
from tests.support.playback import RECORDINGS, play_back, playable
from tests.support.protocols import Say
from tests.support.scenes import tamper
from tests.support.shared import IS_REFERENCE, read
from tests.support.trials import load_engine, play_task, telecom_task

FULL = needs("full")
WRONG = {
    "book_reservation": {"total_baggages": 1},
    "exchange_delivered_order_items": {"new_item_ids": ["6342039236", "7747408585"]},
}


def essence(messages, reward_info, explanation):
    kept = ("role", "content", "tool_calls", "error", "turn_idx")
    text = json.dumps(
        [[{key: m.get(key) for key in kept} for m in messages], reward_info, explanation]
    )
    assert reward_info
    return re.sub(r"\[Timing:.*?\]|B[0-9a-f]{8}\b", "", text)


def of_a_run(outcome):
    return {
        name: essence(
            read(each["simulation"])["messages"], each["reward_info"], each["explanation"]
        )
        for name, each in outcome.records.items()
    }


def require_the_same_on_and_off(play):
    """Whatever the first with shortcuts leaves in their caches, the later ones meet."""

    def once(no_shortcuts):
        played = play(no_shortcuts=no_shortcuts)
        assert played.trial.uses("tool_cache") != no_shortcuts
        explanation = played.explanation and played.explanation.model_dump(mode="json")
        return essence(played.messages, played.reward_info, explanation)

    plain = once(no_shortcuts=True)
    assert once(no_shortcuts=False) == plain
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(once, [False] * 4)) == {plain}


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
    ("domain", "task", "errs"),
    [
        ("airline", "8", False),
        ("airline", "8", True),
        ("retail", "2", False),
        ("retail", "0", True),
        ("telecom", None, False),
    ],
)
def test_base_tasks(server, few_records, domain, task, errs):
    server.data, server.domain = few_records, domain
    if errs:
        tamper(server, lambda name, arguments: (name, arguments | WRONG.get(name, {})))
    play = functools.partial(play_task, server, task or telecom_task(server))
    require_the_same_on_and_off(play)
    assert play().reward == (0 if errs else 1)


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
def test_whole_runs_against_an_engine_that_was_imported_without_shortcuts(
    run, server, domain, tasks
):
    server.domain = domain
    searching_and_erring(server)
    config = {"task": tasks, "retrieval_variant": "bm25"}
    plain = of_a_run(run(no_shortcuts=True, apart=True, **config))
    assert of_a_run(run(**config)) == plain
    assert of_a_run(run(concurrency=64, **config)) == plain
    if domain in ("telecom", "banking_knowledge"):
        assert of_a_run(run(no_shortcuts=True, concurrency=64, **config)) == plain


@needs("recordings", "tau3-data")
@pytest.mark.parametrize(
    ("path", "size"),
    [
        *((path, 1) for path in RECORDINGS[::5]),
        *(pytest.param(path, None, marks=FULL) for path in RECORDINGS),
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_recorded_conversations(server, path, size):
    info, simulations = playable(path)
    for simulation in simulations[:size]:
        require_the_same_on_and_off(functools.partial(play_back, server, info, simulation))


def test_shared_tables_still_serve_dumps_and_updates(server, few_records):
    server.data = few_records
    load_engine(server)
    constructor = sys.modules["tau2.registry"].registry.get_env_constructor("retail")
    fast, plain = constructor(**databases.fresh_databases(domain_named("retail"))), constructor()
    for environment in (fast, plain):
        environment.tools.db.orders["#W2378156"].status = "cancelled"
    assert fast.get_db_hash() == plain.get_db_hash()
    for environment in (fast, plain):
        environment.tools.update_db({"orders": {"#W2378156": {"status": "pending"}}})
    assert fast.tools.db.model_dump() == plain.tools.db.model_dump()
    assert (
        databases.fresh_databases(domain_named("retail"))["db"].orders["#W2378156"].status
        == "delivered"
    )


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


def test_a_forked_worker_sees_a_signature_that_a_conftest_edits(run, server, pytester):
    pytester.makeconftest("""
        import importlib.metadata
        from typing import Literal
        assert "pytest_taubench" not in importlib.metadata.distributions.__module__
        def pytest_taubench_register():
            from tau2.domains.retail.tools import RetailTools
            RetailTools.calculate.__annotations__["expression"] = Literal["ONLY THIS"]
    """)
    run("-n2", task="0", max_steps=3, apart=True)
    assert "ONLY THIS" in str(server.asked("agent")[0].body["tools"])


def test_many_threads_may_need_the_deferred_imports_at_once(run, pytester):
    pytester.makeconftest(f"""
        def pytest_taubench_agent(context):
            import httpx
            from {"tau2" if IS_REFERENCE else "tau2.agent.llm_agent"} import LLMAgent
            return LLMAgent(context.tau2_tools, context.policy, llm=context.tau2_llm)
    """)
    assert run.start(limit=8, concurrency=8).wait().counts() == (8, 0, 0)
