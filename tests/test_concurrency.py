import socket
import subprocess
import sys
import threading
import time

import execnet.script
import pytest

from pytest_taubench._plugin import terminal
from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.server import Http
from tests.support.shared import read


def meet(server, size):
    """Hold the first conversations until `size` of them are in flight together."""
    barrier = threading.Barrier(size, timeout=60)

    def wait(seen):
        if not seen.own_turns and len(server.started()) <= size:
            barrier.wait()

    server.when("user", wait)
    return barrier


@pytest.mark.parametrize(("workers", "in_flight"), [("-n0", 6), ("-n2", 12)])
def test_simulations_run_together_and_each_once(run, server, workers, in_flight):
    barrier = meet(server, in_flight)
    outcome = run(workers, limit=30, concurrency=6)
    assert (outcome.counts(), len(server.started()), barrier.broken) == ((30, 0, 0), 30, False)


def test_a_slow_task_holds_up_no_other(run, server):
    def last_to_end(seen):
        if len(server.started()) == 1 and not seen.own_turns:
            until(lambda: len(server.started()) == 20)

    server.when("user", last_to_end)
    assert run("-n1", limit=20, concurrency=3).counts() == (20, 0, 0)


def test_nothing_deselected_or_skipped_is_paid_for(run, server, pytester):
    pytester.makeconftest("""
        import pytest
        def pytest_collection_modifyitems(items):
            items[1].add_marker(pytest.mark.skipif("1 > 0", reason="no"))
            items[2].add_marker(pytest.mark.xfail(run=False))
    """)
    outcome = run("-k", "not retail-5", limit=6, concurrency=8)
    assert (outcome.counts(), outcome.summary["skipped"], len(server.started())) == (
        (3, 0, 0),
        2,
        3,
    )


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_exit_first_stops_promptly(run, server, workers):
    server.when("agent", Say("Hmm."))
    outcome = run("-x", workers, concurrency=3)
    assert outcome.status in (1, 2)
    assert len(server.started()) <= 9


@pytest.mark.parametrize(
    ("name", "source"),
    [
        (
            "picky",
            "@pytest.fixture(autouse=True)\ndef picky(taubench_task):\n    if taubench_task.task_id == '3': pytest.skip()",
        ),
        (
            "pytest_runtest_setup",
            "def pytest_runtest_setup(item):\n    if '-3' in item.name: pytest.skip()",
        ),
    ],
)
def test_a_fixture_or_hook_that_could_interfere_is_honoured(run, server, pytester, name, source):
    pytester.makeconftest(f"import pytest\n{source}")
    outcome = run(limit=5, concurrency=5)
    assert (outcome.summary["skipped"], len(server.started())) == (1, 4)
    assert f"--taubench-concurrency-safe={name}" in outcome.text


def test_a_session_fixture_and_one_declared_safe_allow_running_ahead(run, server, pytester):
    pytester.makeconftest("""
        import pytest
        @pytest.fixture(autouse=True)
        def harmless(): ...
        @pytest.fixture(autouse=True, scope="session")
        def shorter_prompt():
            from tau2.agent import llm_agent
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(llm_agent, "AGENT_INSTRUCTION", "Be brief.")
                yield
    """)
    barrier = meet(server, 4)
    assert run(limit=8, concurrency=4, concurrency_safe="harmless").status == 0
    assert not barrier.broken
    assert all("Be brief." in seen.messages[0]["content"] for seen in server.asked("agent"))


def test_a_rate_limit_slows_the_whole_run_down(run, server):
    capacity, refused = threading.Semaphore(4), []

    def limited(seen):
        if not capacity.acquire(blocking=False):
            refused.append(seen)
            return Http(429, "slow down")
        time.sleep(0.02)
        return capacity.release()

    server.when("agent", limited)
    outcome = run(limit=48, concurrency=32, retry_seconds=10)
    assert outcome.counts() == (48, 0, 0)
    assert 0 < len(refused) < outcome.summary["usage"]["agent"]["requests"] / 2


@pytest.mark.parametrize("flag", ["-n0", "-n2", "--taubench-concurrency=3"])
def test_a_spent_budget_starts_nothing_new_and_can_be_resumed(run, server, flag):
    config = {"limit": 12, "out": "run", "fail_under": 0.1}
    outcome = run(flag, budget="2k-tokens", **config)
    played = len(server.started())
    assert (outcome.status, outcome.counts(), outcome.ours["gate"]["met"]) == (
        2,
        (played, 0, 0),
        False,
    )
    assert 2 <= played <= 5
    assert run(budget="2k-tokens", resume=True, **config).summary["passed"] == played
    assert run(budget="1M tokens", resume=True, **config).status == 0
    assert len(server.started()) == 12


def test_a_budget_in_money_needs_prices(run, server):
    run(budget="$1").refused("needs prices for model")
    priced = run.models("openai-chat", prices={"input": 1000, "output": 0})
    assert run(budget="1usd", limit=3, **priced).summary["missing"] == 2


def test_long_tasks_are_spread_over_the_workers(run, server, pytester):
    pytester.makeconftest("""
        def pytest_runtest_logreport(report):
            if report.when == "call" and hasattr(report, "node"):
                open("workers.txt", "a").write(f"{report.nodeid} {report.node.gateway.id}\\n")
    """)
    assert run("-n2", model="oracle", task="2,3,4,5,6,7,8,9,10,11,12,13").status == 0
    where = dict(line.split() for line in (pytester.path / "workers.txt").read_text().splitlines())
    assert where["taubench::test_task[retail-3]"] != where["taubench::test_task[retail-4]"]


def test_other_schedulers_work_or_are_refused(run):
    assert run("-n2", "--dist=worksteal", model="oracle", limit=4).counts() == (4, 0, 0)
    run("-n2", "--dist=each").refused("--dist=load")


def test_remote_workers_need_no_shared_disk(run, pytester, monkeypatch):
    script = f"{execnet.script.__path__[0]}/socketserver.py"
    homes, workers, specs = [pytester.mkdir(f"machine{n}") for n in range(2)], [], []
    try:
        for home in homes:
            with socket.socket() as free:
                free.bind(("127.0.0.1", 0))
                address = f"127.0.0.1:{free.getsockname()[1]}"
            with monkeypatch.context() as patch:
                patch.setenv("TAUBENCH_CACHE_DIR", str(home / "cache"))
                command = [sys.executable, "-u", script, address]
                workers.append(subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE))
            workers[-1].stdout.readline()
            specs.append(f"--tx=socket={address}")
        outcome = run(*specs, "--dist=load", limit=8, concurrency=2)
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    assert outcome.counts() == (8, 0, 0), outcome.text
    assert all(read(record["simulation"])["messages"] for record in outcome.records.values())
    for home in homes:
        assert list(home.glob("cache/data/*/tau2/domains/retail/db.json"))
        assert not list(home.rglob("records"))


def test_progress_is_plain_lines(run, monkeypatch):
    monkeypatch.setattr(terminal, "PROGRESS_SECONDS", 0)
    text = run(limit=2).text
    assert "\ntaubench: 1/2 done, 100.0% passed, 880 tokens, about 0:00:" in text
    assert "\r" not in text


def test_a_skipped_own_test_cannot_hide_that_the_budget_cut_the_run(run, pytester):
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.skip\n@pytest.mark.taubench\ndef test_it(taubench_result): ..."
    )
    outcome = run("test_own.py", limit=4, budget="500-tokens")
    assert (outcome.status, outcome.summary["passed"]) == (2, 1)
    assert "raise --taubench-budget" in outcome.text


def test_a_budget_that_can_no_longer_be_counted_stops_the_run(run, server):
    server.when("agent", Http(200, {"choices": [{"message": {"content": "Hmm."}}]}))
    assert "no usage" in run(limit=3, budget="1M-tokens").ours["run"]["stopped"]


def test_a_tool_that_raises_past_tau2_does_not_hang_the_threads(run, monkeypatch):
    run(model="oracle", limit=5)
    monkeypatch.setattr(
        "tau2.domains.retail.tools.RetailTools._get_order", lambda *_: pytest.fail("no")
    )
    assert run(model="oracle", limit=5, concurrency=2).counts() == (0, 0, 5)


def test_a_class_fixture_outside_a_class_is_honoured(run, server, pytester):
    pytester.makeconftest("""
        import pytest
        @pytest.fixture(scope="class", autouse=True)
        def picky(request):
            if "retail-1" in request.node.name: pytest.skip()
    """)
    assert (run(limit=3, concurrency=3).summary["skipped"], len(server.started())) == (1, 2)


def test_exit_first_ignores_a_reward_that_no_test_asserts_on(run, server, pytester):
    server.when("agent", Say("Hmm."))
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.taubench\ndef test_it(taubench_result): assert taubench_result.messages"
    )
    flags = ("test_own.py", "--deselect=taubench::", "-x")
    assert run(*flags, limit=6, concurrency=2, fail_under=0).status == 0


@pytest.mark.parametrize(("workers", "concurrency"), [("-n2", 1), ("-n2", 3), ("-n0", 3)])
def test_the_first_test_of_a_task_plays_it_with_its_fixtures(run, pytester, workers, concurrency):
    pytester.makeconftest("""
        import os
        def pytest_taubench_agent(context):
            mode = os.environ.get("MODE", "unset")
            return lambda text: mode
    """)
    pytester.makepyfile(
        test_own="""
        import pytest, time
        @pytest.fixture
        def strict(monkeypatch):
            time.sleep(0.5)
            monkeypatch.setenv("MODE", "strict")
        @pytest.mark.skip
        @pytest.mark.taubench
        def test_skipped(taubench_result): ...
        @pytest.mark.taubench(tasks=["0"])
        def test_plain(taubench_result):
            assert taubench_result.messages[2]["content"] == "unset"
        @pytest.mark.taubench(tasks=["1"])
        def test_strict(strict, taubench_result):
            assert taubench_result.messages[2]["content"] == "strict"
        @pytest.mark.taubench
        def test_all(taubench_result):
            assert taubench_result.messages
    """
    )
    outcome = run("test_own.py", workers, limit=2, concurrency=concurrency, fail_under=0)
    assert outcome.status == 0, outcome.text


def test_a_task_that_kills_its_worker_takes_no_other_with_it(run, pytester):
    pytester.makeconftest("""
        import os, time
        def pytest_taubench_agent(context):
            time.sleep(0.3 if context.task.task_id == "1" else 0.6)
            if context.task.task_id == "1": os._exit(1)
            return lambda text: "No."
    """)
    outcome = run("-n1", task="1,2,3,4,5", concurrency=5)
    assert (outcome.outcomes["retail-1"], outcome.summary["missing"]) == ("error", 0)
    assert (outcome.counts(), outcome.ours["run"]["failed_tests"]) == ((0, 4, 1), [])
    assert "a worker died during retail-" in outcome.text


@pytest.mark.parametrize("concurrency", [1, 2])
def test_no_order_of_a_tasks_tests_makes_workers_wait_for_each_other(run, pytester, concurrency):
    pytester.makeconftest("""
        import random
        def pytest_collection_modifyitems(items): random.Random(1).shuffle(items)
    """)
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.taubench\ndef test_it(taubench_result): ..."
    )
    flags = ("test_own.py", "-n2", "--timeout=60")
    assert run(*flags, model="oracle", limit=10, concurrency=concurrency).status == 0


@pytest.mark.parametrize(
    ("package", "is_known"),
    [("pytest_randomly", True), ("allure_pytest", True), ("pytest_other", False)],
)
def test_a_plugin_with_a_hook_is_known_to_be_safe_or_named(run, pytester, package, is_known):
    pytester.makepyfile(
        **{
            f"{package}/__init__": "",
            f"{package}/listener": "class Listener:\n    def pytest_runtest_setup(self): ...",
            f"{package}/plugin": """
                from .listener import Listener
                def pytest_configure(config): config.pluginmanager.register(Listener())
            """,
        }
    )
    pytester.syspathinsert()
    config = {"model": "oracle", "limit": 2, "concurrency": 2}
    text = run(f"-p{package}.plugin", **config).text
    assert ("one at a time" in text) != is_known
    if not is_known:
        assert f"the plugin {package} (its hook pytest_runtest_setup)" in text
        assert f"--taubench-concurrency-safe={package}" in text
        safe = run(f"-p{package}.plugin", concurrency_safe="pytest-other", **config)
        assert "one at a time" not in safe.text
