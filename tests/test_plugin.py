import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.shared import ROOT


def test_unasked_it_imports_nothing_heavy_and_changes_nothing(pytester, monkeypatch):
    monkeypatch.setenv("MODEL_NAME", "oracle")
    pytester.makeini("[pytest]\ntaubench_config = missing.toml")
    pytester.makepyfile("""
        import sys, pytest
        def test_light():
            assert not {"tau2", "openai", "anthropic", "pydantic", "pytest_taubench._plugin"} & set(sys.modules)
        @pytest.mark.taubench("retail")
        def test_marked(taubench_result): ...
    """)
    result = pytester.runpytest_subprocess("--strict-markers")
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.no_fnmatch_line("taubench *")


def test_a_gate_alone_cannot_pass_by_not_running(pytester):
    result = pytester.runpytest("--taubench-fail-under=0.8")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["*does nothing alone*"])


def test_the_ini_key_supplies_the_config(run, pytester):
    pytester.makeini("[pytest]\ntaubench_config = bench.toml")
    pytester.makefile(
        ".toml", bench=f'category = "airline"\nmodel = "oracle"\nlimit = 2\ndata = "{run.data}"'
    )
    pytester.runpytest("--taubench").assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("package", "pinned"),
    [("openai", "2.20.0"), ("openai", "2.54.0"), ("anthropic", "0.73.0"), ("mcp", "2.3.0")],
)
def test_we_install_beside_what_upstream_crewai_and_strands_pin(package, pinned):
    """`.ci/run` runs tests on the lowest of these."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = map(Requirement, project["dependencies"] + project["optional-dependencies"]["mcp"])
    assert pinned in next(each for each in wanted if each.name == package).specifier
