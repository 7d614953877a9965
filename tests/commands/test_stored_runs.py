import sys
from importlib.metadata import version

import pytest


def test_stored_runs_need_no_engine(run, pytester):
    stored = run(model="idle", category="airline", task="0,1,3,4").folder
    blocked = "import sys; sys.modules.update(tau2=None, openai=None, anthropic=None, pytest=None)"
    program = f"{blocked}; from pytest_taubench.cli import main; sys.exit(main())"
    result = pytester.run(
        sys.executable, "-c", program, "report", stored, "--fail-under=75%", "--html=page.html"
    )
    assert (result.ret, result.outlines[-1][:8]) == (0, "gate met")


def test_a_runs_manifest_summary_or_report_stands_for_its_folder(run, taubench):
    played = run(model="oracle", task="0", out="run")
    for path in ("run/run.json", "run/summary.json", played.report_path):
        assert "1 of 1 passed" in taubench("report", path).text
        taubench("report", path, "--html=run/tasks.json").refused("would overwrite")
    assert run(replay="run/summary.json", category=None, judge_model=None).counts() == (1, 0, 0)


def test_compare_takes_one_baseline(taubench):
    taubench("compare", "before", "after", "--baseline=other").refused("two baselines")


def test_the_version(taubench, capsys):
    with pytest.raises(SystemExit, match="0"):
        taubench("--version")
    assert capsys.readouterr().out == f"pytest-taubench {version('pytest-taubench')}\n"
