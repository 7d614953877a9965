import pytest

from tests.support.runs import report_on, run_of


def check(name, run, baseline=None, **gates):
    [found] = [each for each in report_on(run, baseline, **gates).gate.checks if each.name == name]
    return found


@pytest.mark.parametrize(
    ("outcomes", "shard", "source_gap", "reason", "step"),
    [
        ("p f", None, None, "all 2 trials finished", None),
        ("", None, None, "no task was selected", "select some tasks"),
        ("p - -", None, None, "the run was cut short, with 1 of 3 finished", "--taubench-resume"),
        ("p", None, "lacks some", "the replayed run lacks some", "replay a whole run"),
        ("s s", None, None, "no task was measured", "run the tasks that were skipped"),
        ("e s", None, None, "no task was measured", "fix the cause of the errors"),
        ("p", "1/2", None, "this is only shard 1/2", "taubench merge"),
    ],
)
def test_only_a_whole_run_is_complete(outcomes, shard, source_gap, reason, step):
    run = run_of(outcomes, shard=shard)
    run.manifest.source_gap, run.manifest.subset = source_gap, ["split test"]
    found = check("complete", run, fail_under=0)
    assert (found.met, found.reason) == (not step, f"{reason}, of a subset: split test")
    assert step in found.settle if step else found.settle is None


@pytest.mark.parametrize(
    ("outcomes", "crashed", "reason", "step"),
    [
        ("p p p", [], "no trial had an error", None),
        ("p p e", [], "1 trial had an error, with 1 allowed; they count as failures", None),
        ("p e e", [], "2 trials had an error, with 1 allowed", "fix the cause"),
        ("p p e", ["shop-0"], "crashed before a resume in shop-0", "fix the cause"),
        ("p p p", ["shop-0", "shop-1"], "in shop-0, shop-1", "fix your agent's crashes"),
    ],
)
def test_errors_and_earlier_crashes_share_one_allowance(outcomes, crashed, reason, step):
    run = run_of(outcomes)
    run.manifest.crashed = crashed
    found = check("errors", run, fail_under=0, allow_errors=1)
    assert (found.met, found.reason.endswith(reason)) == (not step, True)
    assert step in found.settle if step else found.settle is None


@pytest.mark.parametrize(
    ("name", "threshold", "reason"),
    [
        ("pass_rate", "0.7", "75.0% is at least 70.0%"),
        ("pass_rate", "0.75", "75.0% is at least 75.0%"),
        ("pass_rate", "0.7500000001", "75.0% is at least 75.0%"),
        ("pass_rate", "0.7501", "75.0000% is under 75.0100%"),
        ("pass^2", "pass^2=0.7", "50.0% is under 70.0%"),
        ("shop-1:pass_rate", "shop-1=0.7", "50.0% is under 70.0%"),
        ("other:pass_rate", "other=0", "this run has no such score"),
    ],
)
def test_a_score_is_given_beside_its_threshold(name, threshold, reason):
    found = check(name, "pp pf", fail_under=threshold)
    assert (found.met, found.reason) == ("at least" in reason, reason)


@pytest.mark.parametrize(
    ("broken", "tasks", "gates", "verdict", "finding"),
    [
        (0, 2, {}, "met", "no drop; this run is too small to detect a drop reliably"),
        (0, 20, {}, "met", "no drop; this run could detect a drop of about"),
        (3, 10, {"baseline_tolerance": 0.3}, "met", "30.0 points, within the tolerance of 30;"),
        (3, 10, {"baseline_tolerance": 0.2999999999}, "met", "within the tolerance of 30;"),
        (2, 10, {}, "met", "20.0 points (tolerance 0), not significant (p = 0.25, limit 0.05)"),
        (3, 10, {}, "inconclusive", "limit 0.05); but the drop is too large to accept"),
        (5, 10, {}, "unmet", "(tolerance 0), significant (p = 0.031, limit 0.05)"),
        (1, 20, {"max_drop": 0.5}, "met", "more than 50 points is ruled out, at 95% confidence"),
        (10, 10, {"max_drop": 0.1}, "unmet", "more than 10 points is shown, at 95% confidence"),
    ],
)
def test_a_baselines_check_says_what_it_found(broken, tasks, gates, verdict, finding):
    found = check("baseline", "f " * broken + "p " * (tasks - broken), "p " * tasks, **gates)
    assert (found.verdict, finding in found.reason) == (verdict, True)
    assert ("; broke: shop-0" in found.reason) == (verdict != "met")
    assert bool(found.settle) == (verdict == "inconclusive")


@pytest.mark.parametrize(
    ("now", "gates", "ending"),
    [
        ("f f f p", {}, "need about 4 tasks with 3 trials each, if the change stays as it is"),
        ("p p p p", {"max_drop": 0.1}, "32 tasks with 1 trial each, if the change stays as it is"),
        ("f p p p", {"max_drop": 0.25}, "in this run, or change --taubench-max-drop"),
        ("f f f -", {}, "finish the run with --taubench-resume"),
    ],
)
def test_an_open_comparison_says_what_would_settle_it(now, gates, ending):
    assert check("baseline", now, "p p p p", **gates).settle.endswith(ending)


def test_an_outage_is_not_called_a_significant_drop():
    found = check("baseline", "e " * 15 + "p " * 5, "p " * 20)
    assert found.reason == "100.0% to 25.0% on 20 tasks: trials with no result may explain it"


def test_a_lost_domain_without_a_drop_has_no_size_that_settles_it():
    found = check("baseline", {"a/0": "fff", "b/0": "ppp"}, {"a/0": "ppp", "b/0": "fff"})
    assert found.settle == "play more tasks or more trials, in the baseline and in this run"
