"""The commands that a run ends with work as they are printed."""

import shlex
import shutil

import pytest

from tests.support.forks import forked_pytest
from tests.support.runs import store_run


def steps_of(outcome):
    return {step["kind"]: step for step in outcome.ours["next_steps"]}


def follow(step, folder):
    status, text = forked_pytest(shlex.split(step["command"])[1:], folder)
    assert status == 0, text
    return text


@pytest.mark.parametrize("form", ["folder", "committed"])
def test_the_advice_settles_an_open_gate_for_what_it_said(run, server, taubench, pytester, form):
    prices = {"input": 2, "output": 8}
    config = run.models("openai-chat", prices=prices, version="1") | {"limit": 2}
    run(out="before", **config)
    if form == "committed":
        assert taubench("baseline", "before", form).status == 0
    baseline = "before" if form == "folder" else form
    open_gate = run(out="now", baseline=baseline, max_drop=0.45, **config)
    assert open_gate.ours["gate"]["verdict"] == "inconclusive"
    steps = steps_of(open_gate)
    assert list(steps) == ["grow_baseline", "grow", "allow_more"]
    for kind in ("grow_baseline", "grow"):
        step, asked = steps[kind], len(server.started())
        assert f"({step['trials']} more trials, for about" in step["text"]
        assert f"{step['text']}:\n  {step['command']}" in open_gate.text
        text = follow(step, pytester.path)
        assert len(server.started()) - asked == step["trials"]
    assert "gate met" in text
    assert step["cost"] == pytest.approx(step["trials"] / 2 * open_gate.summary["cost"])


def test_a_larger_baseline_is_never_recorded_with_todays_agent(run, pytester):
    before = run(limit=2)
    shutil.rmtree(before.folder)
    (pytester.path / "new.txt").write_text("Be brief.\n{policy}")
    gates = {"limit": 2, "baseline": str(before.report_path), "max_drop": 0.45}
    unchanged, changed = (
        steps_of(run(*flags, **gates))["grow_baseline"]
        for flags in ([], ["--taubench-system-prompt=new.txt"])
    )
    assert "6 of 6 passed" in follow(unchanged, pytester.path)
    assert "new.txt" not in changed["command"]
    assert changed["command"].endswith("# and the options that made the baseline")


@pytest.mark.parametrize(
    ("flags", "config"),
    [
        ([], {"category": "retail,airline", "limit": 3}),
        (["-k", "retail-0 or retail-1 or retail-2"], {"limit": 8}),
    ],
)
def test_a_baseline_grows_until_it_has_this_runs_tasks(run, pytester, flags, config):
    run(*flags, model="oracle", out="before", **config)
    steps = steps_of(run(model="oracle", limit=3, baseline="before", max_drop=0.45))
    follow(steps["grow_baseline"], pytester.path)
    assert "gate met" in follow(steps["grow"], pytester.path)


def test_the_commands_have_a_budget_that_covers_them(run, pytester):
    tokens = sum(role["tokens"] for role in run(limit=2, out="before").summary["usage"].values())
    steps = steps_of(run(limit=2, baseline="before", max_drop=0.45, budget=f"{tokens * 2}-tokens"))
    follow(steps["grow_baseline"], pytester.path)
    assert "gate met" in follow(steps["grow"], pytester.path)
    spent = run(limit=3, budget=f"{tokens // 3}-tokens")
    assert (spent.status, run.resume(spent).status) == (2, 0)


def test_the_wider_limit_that_is_offered_is_met(taubench, tmp_path):
    before, now = (store_run(tmp_path / name, "p " * 8).path for name in ("before", "now"))
    gates = ("--max-drop=5%", "--fail-under=0.5,shop:pass^1=0.2")
    gated = taubench("compare", before, now, *gates, report=tmp_path / "report.json")
    command = shlex.split(steps_of(gated)["allow_more"]["command"])
    followed = taubench(*command[1:])
    assert (followed.status, followed.text.count("[met] ")) == (0, 5)


def test_gates_that_compare_gave_go_into_the_commands(run, taubench, pytester):
    before, now = (run(limit=2).folder for _ in range(2))
    gated = taubench("compare", before, now, "--max-drop=45%", report=pytester.path / "report.json")
    follow(steps_of(gated)["grow_baseline"], pytester.path)
    assert "45 points is ruled out" in follow(steps_of(gated)["grow"], pytester.path)


def test_a_run_that_stopped_early_for_other_gates_says_how_to_play_the_rest(
    run, taubench, pytester
):
    stopped = run("--taubench-stop-early", model="oracle", fail_under=0.1, limit=20)
    stricter = taubench("report", stopped.folder, "--fail-under=1", report=pytester.path / "r.json")
    assert "20 of 20 passed" in follow(steps_of(stricter)["play_the_rest"], pytester.path)
