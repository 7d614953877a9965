from pathlib import Path

import pytest

AGENT = "def pytest_taubench_agent(context): return lambda text: 'No.'"


def arguments_with_config_in(run, folder):
    (config, *rest), _ = run.arguments(task="0", max_steps=4)
    Path(folder, "taubench.json").write_text(config.partition("=")[2])
    return [f"--taubench-config={folder}/taubench.json", *rest]


@pytest.mark.parametrize("source", [AGENT, "from shop import pytest_taubench_check"])
def test_a_hook_beside_the_config_is_loaded_or_the_run_is_refused(run, server, pytester, source):
    pytester.makepyfile(
        **{"evals/conftest": source, "evals/shop": "def pytest_taubench_check(): pass"}
    )
    arguments = arguments_with_config_in(run, "evals")
    refused = pytester.runpytest_inprocess(*arguments)
    assert (refused.ret, server.seen) == (4, [])
    assert "evals/conftest.py has pytest_taubench_" in refused.stderr.str()
    loaded = pytester.runpytest_inprocess(*arguments, "evals").stdout.str()
    agent = "your own, from evals/conftest.py" if source == AGENT else "the stock one, on agent"
    assert f"; agent: {agent}" in loaded


def test_a_hook_under_testpaths_is_not_passed_over(run, pytester):
    pytester.makeini("[pytest]\ntestpaths = checks")
    pytester.makepyfile(**{"checks/support/conftest": AGENT})
    run(task="0").refused("checks/support/conftest.py has pytest_taubench_agent")
    assert run(task="0", model="oracle").status == 0
    assert run("--noconftest", task="0").ours["agent"] == "model"
    pytester.makeconftest(AGENT)  # so that one is for another run
    assert run(task="0", max_steps=4).ours["agent"] == "own"


@pytest.mark.parametrize(
    ("source", "folder", "flags"),
    [
        ("from hooks import *", "evals", []),
        ("pytest_plugins = ['hooks']", "evals", []),
        (AGENT, "evals/configs", []),
        (AGENT, "evals", [".", "--ignore=evals"]),
    ],
)
def test_other_ways_to_go_without_the_hook_are_refused(run, pytester, source, folder, flags):
    pytester.makepyfile(**{"evals/conftest": source, "evals/hooks": AGENT, "evals/configs/x": ""})
    refused = pytester.runpytest_inprocess(*arguments_with_config_in(run, folder), *flags)
    assert (refused.ret, "pytest has not loaded it" in refused.stderr.str()) == (4, True)
