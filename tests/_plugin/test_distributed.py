import shlex
import socket
import subprocess
import sys

import execnet.script
import pytest

from tests.support.needs import needs
from tests.support.shared import ROOT, read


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


SOLVES = f"""
exec(open({str(ROOT / "tests/support/command_agent.py")!r}).read())
call("send_message_to_user", message=solve())
"""


@pytest.mark.parametrize(
    "command",
    [None, pytest.param(shlex.join([sys.executable, "-Sc", SOLVES]), marks=needs("mcp"))],
    ids=["stock", "command"],
)
@pytest.mark.slow
def test_remote_workers_need_no_shared_disk(run, pytester, monkeypatch, command):
    script = f"{execnet.script.__path__[0]}/socketserver.py"
    homes, workers, specs = [pytester.mkdir(f"machine{n}") for n in range(2)], [], []
    try:
        for home in homes:
            with socket.socket() as free:
                free.bind(("127.0.0.1", 0))
                address = f"127.0.0.1:{free.getsockname()[1]}"
            with monkeypatch.context() as patch:
                patch.setenv("TAUBENCH_CACHE_DIR", str(home / "cache"))
                worker = [sys.executable, "-u", script, address]
                workers.append(subprocess.Popen(worker, cwd=home, stdout=subprocess.PIPE))
            workers[-1].stdout.readline()
            specs.append(f"--tx=socket={address}")
        outcome = run(
            *specs, "--dist=load", limit=8, concurrency=2, agent_command=command, apart=True
        )
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    assert outcome.counts() == (8, 0, 0), outcome.text
    assert all(read(record["simulation"])["messages"] for record in outcome.records.values())
    assert len(list(outcome.folder.glob("simulations/*/*.log"))) == (8 if command else 0)
    assert list(outcome.folder.glob("prompts/system-*"))
    for home in homes:
        assert list(home.glob("cache/data/*/tau2/domains/retail/db.json"))
        assert not list(home.rglob("records"))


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


@pytest.mark.slow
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
