"""Whatever a user's code does to tau2, the shortcuts change no reward and share no state."""

import contextlib
import functools
import gc
import itertools
import pkgutil
import sys
from unittest import mock

import pytest

from pytest_taubench._util.documents import digest
from pytest_taubench.engine.inspection.user_patches import user_patches
from tests.support.shared import read, write
from tests.support.trials import hook_in, load_engine, play_task

IDLE = {"model": "idle", "task": "0,1,5"}
GET_ORDER = "tau2.domains.retail.tools.RetailTools._get_order"
PATCH = """
    from tau2.domains.retail.tools import RetailTools
    RetailTools._get_order = lambda self, id: self.db.orders.get(id)
"""


@pytest.fixture
def data(few_records):
    return few_records


@contextlib.contextmanager
def restoring(server, target):
    """For a patch that the user's code never takes back."""
    load_engine(server)
    with mock.patch(target, pkgutil.resolve_name(target)):
        yield


def test_a_patched_tool_passes_no_idle_agent_and_spoils_no_floor(
    run, server, pytester, monkeypatch
):
    monkeypatch.setenv("TAUBENCH_CACHE_DIR", str(pytester.path / "cache"))
    pytester.makeconftest(PATCH)
    with restoring(server, GET_ORDER):
        outcome = run(out="run", **IDLE)
    assert (outcome.counts(), outcome.summary["floor"]) == ((0, 3, 0), 0)
    assert list(outcome.ours["engine"]["patches"]) == [GET_ORDER]
    assert "your code has patched tau2" in outcome.ours["leaderboard"]["reasons"]
    assert not list(pytester.path.glob("cache/floors/*.json"))
    pytester.makeconftest("")
    run(out="run", resume=True, **IDLE).refused("RetailTools._get_order")


def test_an_installed_plugins_patch_is_seen(run, server, pytester):
    baseline = str(run(**IDLE | {"model": "oracle"}).folder)
    generous = """
        from tau2.data_model.simulation import RewardInfo
        from tau2.evaluator import evaluator
        evaluator.evaluate_simulation = lambda **_: RewardInfo(reward=1)
    """
    pytester.makepyfile(**{"site-packages/generous": generous})
    pytester.makeconftest("import sys; sys.path.append('site-packages'); import generous")
    with restoring(server, "tau2.evaluator.evaluator.evaluate_simulation"):
        run(baseline=baseline, **IDLE).refused("evaluator.evaluate_simulation")


def test_a_floor_of_release_0_1_is_not_trusted(run, pytester, monkeypatch):
    monkeypatch.setenv("TAUBENCH_CACHE_DIR", str(pytester.path / "cache"))
    first = run(out="run", **IDLE)
    [path] = pytester.path.glob("cache/floors/*.json")
    engine = {key: first.ours["engine"][key] for key in ("name", "version")}
    old_name = digest([[engine, first.ours["dataset"]["fingerprint"]], False])[:32]
    spoilt = dict.fromkeys(read(path), True)
    path.unlink()
    write(path.with_stem(old_name), spoilt)
    manifest = read("run/run.json")
    plan = [entry | {"idle_passes": True} for entry in manifest["plan"]]
    write("run/run.json", manifest | {"plan": plan, "engine": engine})
    assert run(out="run", resume=True, **IDLE).summary["floor"] == 0


def test_a_patched_hash_decides_as_it_does_without_shortcuts(run, pytester):
    pytester.makeconftest("""
        import pytest
        @pytest.fixture(autouse=True)
        def lenient(monkeypatch, taubench_task):
            if taubench_task.task_id == "1":
                monkeypatch.setattr("tau2.environment.toolkit.get_dict_hash", lambda _: "same")
    """)
    outcome = run(**IDLE)
    assert list(outcome.outcomes.values()) == ["failed", "passed", "failed"]
    assert [bool(record["notes"]) for record in outcome.records.values()] == [False, True, False]
    assert "retail_database" in outcome.ours["run"]["shortcuts"]["not_applied"]


def test_each_way_to_patch_is_seen(server, monkeypatch):
    load_engine(server)
    from tau2.domains.retail.tools import RetailTools

    original = RetailTools._get_order
    for replacement in (
        functools.wraps(original)(lambda *arguments: original(*arguments)),
        functools.partialmethod(lambda *_: None),
        staticmethod(lambda _: None),
        property(lambda _: None),
        mock.Mock(),
    ):
        assert user_patches() == {}
        with monkeypatch.context() as patch:
            patch.setattr(RetailTools, "_get_order", replacement)
            assert list(user_patches()) == [GET_ORDER]


def test_an_own_agents_changes_to_its_tools_stay_in_its_conversation(server):
    hook = hook_in("""
        def pytest_taubench_agent(context):
            from tau2.agent.llm_agent import LLMAgent
            if context.task.task_id == "0":
                context.tau2_tools[0].short_desc = "Reworded."
                for order in context.tau2_tools[0]._func.__self__.db.orders.values():
                    order.user_id += ""
                    order.address.country = order.address.country.lower()
            return LLMAgent(context.tau2_tools, context.policy, llm=context.tau2_llm)
    """)
    _, second = (play_task(server, task, hook) for task in "01")
    firsts = [seen for seen in server.asked("agent") if seen.own_turns == 1]
    assert ["Reworded." in str(seen.body["tools"]) for seen in firsts] == [True, False]
    assert second.reward == 1
    assert '"usa"' not in str(server.asked("agent")[-1].messages)


@pytest.mark.parametrize("what", ["path", "constructor"])
def test_other_data_or_another_constructor_spoils_no_floor(run, pytester, monkeypatch, what):
    load_engine(run.server)
    from tau2.domains.retail import environment
    from tau2.registry import registry

    monkeypatch.setenv("TAUBENCH_CACHE_DIR", str(pytester.path / "cache"))
    no_orders = read(run.data / "tau2/domains/retail/db.json") | {"orders": {}}
    write("db.json", no_orders)
    with monkeypatch.context() as patch:
        if what == "path":
            patch.setattr(environment, "RETAIL_DB_PATH", pytester.path / "db.json")
        else:
            load = environment.RetailDB.model_validate
            patch.setitem(
                registry._domains, "retail", lambda: environment.get_environment(load(no_orders))
            )
        assert run(**IDLE).summary["floor"] == 1
    assert run(**IDLE).summary["floor"] == 0


def patching_fixture(target, value):
    return f"""
        import pytest
        @pytest.fixture(autouse=True)
        def patch(monkeypatch): monkeypatch.setattr("{target}", {value})
    """


@pytest.mark.parametrize(
    "then",
    ["", patching_fixture(GET_ORDER, "lambda s, id: s.db.orders[id]")],
    ids=["removed", "edited"],
)
def test_a_pass_under_a_fixtures_patch_does_not_outlive_it(run, pytester, then):
    config = {"model": "idle", "task": "0", "out": "run", "resume": True, "fail_under": 1}
    pytester.makeconftest(patching_fixture(GET_ORDER, "lambda *_: None"))
    assert [run(**config).status, run(**config).status] == [0, 0]
    pytester.makeconftest(then)
    resumed = run(**config)
    assert (resumed.status, "the stored result cannot stand" in resumed.text) == (1, True)
    config = {"model": "oracle", "task": "0", "baseline": "run"}
    assert run(**config).ours["gate"]["verdict"] == "inconclusive"
    assert run(accept_baseline=True, **config).status == 0


def test_a_patched_prompt_is_under_test_and_a_patched_simulator_is_not(run, monkeypatch):
    config = {"task": "0", "out": "run", "resume": True}
    run(**config)
    monkeypatch.setattr("tau2.agent.llm_agent.AGENT_INSTRUCTION", "Be brief.")
    run(**config).refused("AGENT_INSTRUCTION")
    candidate = run(task="0", baseline="run")
    assert (candidate.status, "no shortcut" in candidate.text) == (0, False)
    assert "your code has patched tau2" in candidate.ours["leaderboard"]["reasons"]
    monkeypatch.setattr("tau2.user.user_simulator.UserSimulator.is_stop", lambda *_: True)
    run(task="0", baseline="run").refused("UserSimulator.is_stop")


def test_a_patch_by_the_register_hook_rules_the_shortcuts_out_in_the_header(run, pytester):
    pytester.makeconftest(f"def pytest_taubench_register(registry):{PATCH}")
    with restoring(run.server, GET_ORDER):
        outcome = run(**IDLE)
    assert (
        "taubench warning: shortcut not applied (tool_cache, message_copies, retail_database)"
        in outcome.text
    )


def test_a_scan_survives_imports_by_other_threads(server):
    load_engine(server)
    names = (f"late_import_{number}" for number in itertools.count())

    def import_one(*_):  # Python 3.11 may collect, and so switch threads, at any allocation
        sys.modules[next(names)] = sys

    thresholds = gc.get_threshold()
    _pairs = [(number, number) for number in range(5000)]  # uses up those kept for reuse
    import_one()
    gc.callbacks.append(import_one)
    gc.set_threshold(100)
    try:
        assert user_patches() == {}
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(import_one)
        for name in sys.modules.copy():
            if name.startswith("late_import_"):
                del sys.modules[name]
