import json

import pytest

from tests.support.scenes import IDLE, unmet
from tests.support.server import error
from tests.support.shared import read


def test_a_weak_model_is_green_against_itself_and_red_against_a_better_one(run, taubench):
    weak, strong = (
        run("--tb=no", model=run.model(name), limit=13) for name in ("agent-idle", "agent")
    )

    def against(baseline, **config):
        return run(
            "--tb=no", model=run.model("agent-idle"), limit=13, baseline=str(baseline), **config
        )

    assert against(weak.folder).status == 0
    for baseline in (strong.folder, strong.report_path, strong.folder / "tau2-results/retail.json"):
        outcome = against(baseline)
        comparison = outcome.ours["comparison"]
        assert (outcome.status, unmet(outcome), len(comparison["broke"])) == (1, ["baseline"], 11)
        assert comparison["p_value"] == pytest.approx(2**-11)
    assert "could detect a drop of about" in outcome.text
    assert against(strong.folder, baseline_tolerance="85%").status == 0
    assert taubench("compare", strong.folder, weak.folder).status == 1
    fixed = taubench("compare", weak.folder, strong.folder)
    assert (fixed.status, "fixed since the baseline (11): retail-0" in fixed.text) == (0, True)


def test_too_few_tasks_for_a_test_cannot_hide_a_drop(run):
    strong = run(task="0,1")
    assert run(task="0,1", model=run.model("agent-idle"), baseline=str(strong.folder)).status == 1


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"user_model": "other-user"}, "user_model.id"),
        ({"judge_model": "other"}, "judge_model.id"),
        ({"max_errors": 3}, "max_errors"),
        ({"data": "copied-data"}, "data (retail)"),
        ({"limit": 2}, "lacks 1 of this run's tasks"),
    ],
)
def test_an_unlike_baseline_is_refused_before_spending(run, server, change, phrase):
    (run.copy_of_data("retail") / "tau2/domains/retail/policy.md").write_text("Be kind.")
    config = {"limit": 1, "baseline": str(run(limit=1).folder)} | change
    server.seen = []
    run(**config).refused(phrase, "--taubench-accept-baseline")
    assert not server.seen
    assert run(accept_baseline=True, **config).ours["comparison"]["accepted_differences"]


def test_a_baseline_that_holds_a_trial_twice_is_refused(run):
    first = run(limit=1)
    for path, key in (
        (first.report_path, "tests"),
        (first.folder / "tau2-results/retail.json", "simulations"),
    ):
        document = read(path)
        path.write_text(json.dumps(document | {key: document[key] * 2}))
        run(limit=1, baseline=str(path), accept_baseline=True).refused("twice")


def test_a_baselines_errors_do_not_lower_the_bar(run, server):
    server.when("judge", error(400, "no"))
    baseline = str(run(task="0,19").folder)
    server.intercept = lambda seen: None
    run(task="0,19", baseline=baseline).refused("1 of its 2 trials errored")
    comparison = run(task="0,19", baseline=baseline, accept_baseline=True).ours["comparison"]
    assert (comparison["before"], comparison["not_compared"], comparison["fixed"]) == (1, 1, [])


def test_a_baseline_of_skips_is_refused_and_accepting_it_accepts_no_other(run, pytester, taubench):
    other = run(limit=3, max_steps=9, **IDLE).folder
    flag = "--taubench-limit=3"
    pytester.makepyfile(
        test_own="import pytest\n@pytest.mark.taubench(skip=[1, 2])\ndef test_it(): ..."
    )
    skips = str(run("test_own.py", flag, **IDLE).folder)
    run(flag, baseline=skips, **IDLE).refused("2 of its 3 trials")
    accepted = run(flag, baseline=skips, accept_baseline=True, **IDLE).folder
    assert taubench("report", accepted).status == 0
    taubench("compare", other, accepted).refused("max_steps was 9")


def test_the_json_report_never_overwrites_the_baseline(run):
    path = run(limit=1, **IDLE).report_path
    before = path.read_bytes()
    run(f"--json-report-file={path}", limit=1, baseline=str(path), **IDLE).refused("overwrite")
    assert path.read_bytes() == before


def test_our_own_export_is_a_baseline_and_a_lone_summary_is_not(run, taubench):
    folder = run(limit=2, **IDLE).folder
    assert taubench("compare", folder / "tau2-results/airline.json", folder).status == 0
    copied = (folder / "summary.json").rename("copied.json")
    taubench("compare", copied, folder).refused("only a summary")


def test_a_run_that_lost_the_baselines_own_agent_is_refused(run, server, pytester, example):
    stock = run(task="0").report_path
    example("own_agent")
    own = run(task="0", baseline=str(stock))
    assert (own.status, own.ours["agent"]) == (0, "own")
    (pytester.path / "conftest.py").unlink()
    server.seen = []
    run(task="0", baseline=str(own.report_path)).refused("it tested your own agent", "conftest.py")
    assert not server.seen
    assert run(task="0", baseline=str(own.report_path), accept_baseline=True).status == 0
