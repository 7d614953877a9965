"""`doctor` and `tasks` look at the set-up that pytest would use."""

import pytest

INI_FILES = {
    "pytest.ini": "[pytest]\ntaubench_config = ci/bench.toml",
    "pyproject.toml": '[tool.pytest.ini_options]\ntaubench_config = "ci/bench.toml"',
    "setup.cfg": "[tool:pytest]\ntaubench_config = ci/bench.toml",
}


@pytest.fixture
def config(run, pytester):
    text = f'category = "airline"\nmodel = "oracle"\nlimit = 2\ndata = "{run.data}"'
    (pytester.mkdir("ci") / "bench.toml").write_text(text)


@pytest.mark.parametrize("name", INI_FILES)
def test_the_ini_key_is_found_from_a_subfolder(config, taubench, pytester, monkeypatch, name):
    (pytester.path / name).write_text(INI_FILES[name])
    monkeypatch.chdir(pytester.mkdir("below"))
    assert [line[:9] for line in taubench("tasks").text.splitlines()] == ["airline-0", "airline-1"]
    doctor = taubench("doctor")
    assert (doctor.status, "2 tasks of airline" in doctor.text) == (0, True)
    assert "3 tasks of airline" in taubench("doctor", "--limit=3").text


def test_addopts_count_too(config, taubench, pytester, monkeypatch):
    pytester.makeini("[pytest]\naddopts = -n2 --taubench-config=ci/bench.toml")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--taubench-baseline=absent")
    doctor = taubench("doctor")
    assert (doctor.status, "PROBLEM options" in doctor.text) == (1, True)


def test_the_hooks_of_a_conftest_above_are_used(run, own_domain, taubench, pytester, monkeypatch):
    pytester.makeini("[pytest]")
    monkeypatch.chdir(pytester.mkdir("below"))
    listed = taubench("tasks", "--category=smart_lock", f"--data={run.data}")
    assert (listed.status, len(listed.text.splitlines())) == (0, 5)


def test_a_conftest_that_pytest_cannot_load_stops_only_the_doctor(run, taubench, pytester):
    pytester.makeconftest("import nothing_of_the_kind")
    taubench("doctor", "--model=oracle").refused("nothing_of_the_kind", "pytest cannot start")
    pytester.makeini("[pytest]\naddopts = --no-such-flag")
    listed = taubench("tasks", "--category=airline", f"--data={run.data}")
    assert (listed.status, "airline-49" in listed.text) == (0, True)
