import pytest

from pytest_taubench.runner.session import if_fit_to_store
from tests.support.scenes import everything_written
from tests.support.shared import read


@pytest.mark.parametrize(
    "arguments",
    [
        ["--db-login=hunter2"],
        ["--login", "hunter2"],
        ["-o", "login=hunter2"],
        ['--taubench-model={"id": "m", "api_key": "overridden by a later flag"}'],
        ['--taubench-model={"id": "m", "headers": {"X-Team": "a"}}'],
        ["--taubench-base-url=https://me:pw@a.example/"],
        ["--taubench-agent-command=API_KEY='a$b' run"],
    ],
)
def test_arguments_that_might_hold_a_key_are_not_fit_to_store(arguments):
    assert if_fit_to_store(["--taubench", *arguments]) is None


def test_ordinary_arguments_are():
    arguments = [
        "-n",
        "4",
        "-qx",
        "-k=a",
        "tests/a.py",
        '--taubench-model={"params": {"max_tokens": 9}}',
    ]
    assert if_fit_to_store(arguments) == arguments


def test_arguments_that_hold_another_plugins_key_are_not_stored(run, pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--db-password')")
    outcome = run("--db-password=hunter2", task="0", model="oracle", html="page.html")
    assert read(outcome.folder / "run.json")["arguments"] is None
    assert "hunter2" not in "".join(everything_written(pytester.path))
