def test_a_hook_that_loads_too_late_is_refused(run, pytester):
    pytester.makepyfile(
        **{
            "deep/er/conftest": "def pytest_taubench_agent(context): ...",
            "deep/er/test_a": "def test_a(): ...",
        }
    )
    run("deep", task="0").refused("loaded too late")
