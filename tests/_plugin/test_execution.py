import os
from unittest import mock

import pytest

from pytest_taubench.engine.engine import Engine
from pytest_taubench.runner.planning import scripted_trials
from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.scenes import meet
from tests.support.trials import load_engine


@pytest.mark.parametrize(("workers", "in_flight"), [("-n0", 3), ("-n2", 6)])
def test_simulations_run_together_and_each_once(run, server, workers, in_flight):
    barrier = meet(server, in_flight)
    outcome = run(workers, limit=10, concurrency=3)
    assert (outcome.counts(), len(server.started()), barrier.broken) == ((10, 0, 0), 10, False)


def test_a_slow_task_holds_up_no_other(run, server):
    def last_to_end(seen):
        if len(server.started()) == 1 and not seen.own_turns:
            until(lambda: len(server.started()) == 20)
        return Say("###STOP###")

    server.when("user", last_to_end)
    summary = run("-n1", limit=20, concurrency=3).summary
    assert (summary["passed"] + summary["failed"], len(server.started())) == (20, 20)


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
    outcome = run("-x", workers, limit=20, concurrency=3)
    assert outcome.status in (1, 2)
    assert len(server.started()) <= 9


def test_a_tool_that_raises_past_tau2_does_not_hang_the_threads(run, monkeypatch):
    load_engine(run.server)
    monkeypatch.setattr(
        "tau2.domains.retail.tools.RetailTools._get_order", lambda *_: pytest.fail("no")
    )
    assert run(model="oracle", limit=3, concurrency=2).counts() == (0, 0, 3)


def test_exit_first_ignores_a_reward_that_no_test_asserts_on(run, server, pytester):
    server.when("agent", Say("Hmm."))
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.taubench\ndef test_it(taubench_result): assert taubench_result.messages"
    )
    flags = ("test_own.py", "--deselect=taubench::", "-x")
    assert run(*flags, limit=6, concurrency=2, fail_under=0).status == 0


def test_a_simulation_can_read_the_environment_while_pytest_ends_a_test(run, pytester):
    # What building an HTTP client or starting a process does, with a test's end in its middle.
    pytester.makeconftest("""
        import os, threading
        listed, between_tests, read = threading.Event(), threading.Event(), threading.Event()

        def pytest_taubench_agent(context):
            if context.task.task_id == "0":
                assert listed.wait(60)
            else:
                names = list(os.environ)
                listed.set()
                assert between_tests.wait(60)
                try:
                    values = [os.environ[name] for name in names]
                finally:
                    read.set()
            return lambda text: "Hmm."

        def pytest_runtest_logfinish():
            between_tests.set()
            assert read.wait(60)
    """)
    assert run(task="0,1", concurrency=2).counts() == (0, 2, 0)
    assert "test_task" not in os.environ.get("PYTEST_CURRENT_TEST", "")


@pytest.mark.parametrize(("holds", "status"), [(True, 0), (False, 1)])
def test_checks_run_although_our_tests_are_deselected(run, pytester, holds, status):
    pytester.makeconftest(f"def pytest_taubench_check(result): assert {holds}, 'too long'")
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.taubench\ndef test_it(taubench_result): ..."
    )
    outcome = run("test_own.py", "--deselect=taubench::", model="oracle", limit=2, fail_under=0)
    assert (outcome.status, outcome.ours["run"]["failed_checks"]) == (status, 2 * status)


def test_an_exception_of_ours_is_not_blamed_on_the_users_tests(run, monkeypatch):
    monkeypatch.setattr(Engine, "new_trial", mock.Mock(side_effect=KeyError("a slip")))
    monkeypatch.setattr(scripted_trials, "idle_passes", lambda _, tasks, __: dict.fromkeys(tasks))
    outcome = run(model="oracle", limit=1, fail_under=0, allow_errors=1)
    assert (outcome.status, outcome.counts(), "your own" in outcome.text) == (2, (0, 0, 1), False)
    assert "pytest-taubench met an error of its own: KeyError: 'a slip'" in outcome.text
