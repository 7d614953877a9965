import pytest

from tests.support.server import error


def test_xfail_does_not_excuse_an_error(run, server, example):
    example("own_tests")
    server.when("agent", error(400, "no"))
    outcome = run("test_retail.py", task="105")
    assert (outcome.status, set(outcome.outcomes.values())) == (1, {"error"})


@pytest.mark.parametrize(
    ("folder", "check", "failed"),
    [
        (".", "async def pytest_taubench_check(result): assert 0, 'no'", ["no"]),
        (".", "def pytest_taubench_check(result): return False", ["a check returned False"]),
        (".", "def pytest_taubench_check(result): return True", []),
        ("tests", "def pytest_taubench_check(result): assert 0, 'no'", ["no"]),
    ],
)
def test_no_check_passes_unheard(run, pytester, folder, check, failed):
    (pytester.path / folder).mkdir(exist_ok=True)
    (pytester.path / folder / "conftest.py").write_text(check)
    outcome = run(folder, model="oracle", task="0", fail_under=0)
    assert (outcome.record["failed_checks"], outcome.status) == (failed, len(failed))


@pytest.mark.parametrize(
    "slip", ["result.nope", "__import__('pytest').skip()", "__import__('time').sleep(60)"]
)
def test_a_check_that_crashes_gives_no_verdict_until_it_is_mended(run, server, pytester, slip):
    pytester.makeconftest(f"def pytest_taubench_check(result): {slip}")
    config = {"task": "0", "out": "run", "resume": True}
    time_limit = ["-o", "timeout_func_only=true", "--timeout=1"] if "sleep" in slip else []
    outcome = run(*time_limit, apart=bool(time_limit), **config)
    assert (outcome.status, outcome.counts(), outcome.outcomes) == (
        2,
        (0, 0, 0),
        {"retail-0": "failed"},
    )
    assert ("conftest.py:1" in outcome.text, "task_test.py" in outcome.text) == (True, False)
    pytester.makeconftest("def pytest_taubench_check(result): assert result.correct")
    assert (run(**config).status, len(server.started())) == (0, 1)


@pytest.mark.parametrize(("check", "status", "missing"), [("pass", 1, 0), ("{}['nope']", 2, 1)])
def test_xfail_neither_keeps_a_check_pending_nor_hides_its_crash(
    run, pytester, check, status, missing
):
    pytester.makeconftest(f"""
        import pytest
        def pytest_collection_modifyitems(items): items[0].add_marker(pytest.mark.xfail(strict=True))
        def pytest_taubench_check(result): {check}
    """)
    outcome = run(model="oracle", task="0")
    assert (outcome.status, outcome.summary["missing"]) == (status, missing)
    assert ("KeyError" in outcome.text) == bool(missing)
