import xml.etree.ElementTree as ET

import pytest

from benchmarks.dependable_suites import broken_suite, unmet_share_of_halves
from benchmarks.early_stop import published_runs
from benchmarks.simulated_runs import SimulatedRun
from pytest_taubench.analysis import paired
from pytest_taubench.analysis.comparison import compare
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.task import TrialKey
from tests.support.needs import needs
from tests.support.runs import report_on, run_of, store_run
from tests.support.scenes import gate_and_status
from tests.support.shared import OUTCOMES, read, write


def names(changes):
    return [change.name for change in changes]


def test_four_of_six_to_none_is_inconclusive_in_every_report(run, taubench, pytester):
    config = {"model": "idle", "task": "0,1,5,6,7,8"}  # each needs a write
    baseline = run(**config).folder
    for path in sorted(baseline.glob("records/retail/*.json"))[:4]:
        write(path, read(path) | {"status": "passed", "correct": True, "reward": 1})
    reports = ("--junitxml=junit.xml", "--html=pytest.html", "--taubench-html=page.html")
    outcome = run(*reports, baseline=str(baseline), **config)
    assert gate_and_status(outcome) == ("inconclusive", 1)
    again = taubench("compare", baseline, outcome.folder)
    assert again.status == 1
    files = (outcome.folder / "summary.md", "pytest.html", "page.html")
    for text in (outcome.text, again.text, *((pytester.path / name).read_text() for name in files)):
        assert "gate inconclusive" in text
        assert "both runs need about 6 tasks with 2 trials each" in text
    found = ET.parse(pytester.path / "junit.xml").findall("testsuite/properties/property")
    properties = {each.get("name"): each.get("value") for each in found}
    assert properties["taubench_gate"] == "inconclusive"
    assert "6 tasks with 2 trials" in properties["taubench_gate_settle"]


def test_a_weak_model_is_green_against_itself_and_red_against_a_better_one(taubench, tmp_path):
    weak = store_run(tmp_path / "weak", "f " * 11 + "p p").path
    strong = store_run(tmp_path / "strong", "p " * 13).path
    assert taubench("compare", weak, weak).status == 0
    worse = taubench("compare", strong, weak, report=tmp_path / "worse.json")
    assert (worse.status, len(worse.ours["comparison"]["broke"])) == (1, 11)
    assert worse.ours["comparison"]["p_value"] == pytest.approx(2**-11)
    assert "which is more than chance explains" in worse.text
    assert taubench("compare", strong, weak, "--baseline-tolerance=85%").status == 0
    fixed = taubench("compare", weak, strong)
    assert (fixed.status, "fixed since the baseline (11): shop-0" in fixed.text) == (0, True)


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ("p p", "f f", "inconclusive"),
        ("p p p p p p", "f f f f f f", "unmet"),
        ("p p p p p p", "e e e e e e", "inconclusive"),
        ("p p p p p p", "f f f f - -", "inconclusive"),
        ("p p p p p p", "f f f f f -", "unmet"),
    ],
)
def test_a_drop_is_unmet_only_if_it_is_shown_whatever_is_open(before, now, verdict):
    assert report_on(now, before).gate.verdict == verdict


def test_a_task_that_only_errored_did_not_break(taubench, tmp_path):
    before, now = store_run(tmp_path / "a", "p p p"), store_run(tmp_path / "b", "p f e")
    comparison = report_on(now, before).comparison
    assert (names(comparison.broke), names(comparison.not_measured)) == (["shop-1"], ["shop-2"])
    assert "not measured in this run (1): shop-2" in taubench("compare", before.path, now.path).text
    assert report_on("e e e", before).comparison.broke == []


def test_a_baselines_errors_do_not_lower_the_bar():
    comparison = report_on("p p", "p e").comparison
    assert (comparison.before, comparison.not_compared, comparison.fixed) == (1, 1, [])


def test_a_large_domain_does_not_hide_the_loss_of_a_small_one():
    large = {f"large/{number}": "p" for number in range(20)}
    before, now = (large | {f"small/{n}": letter for n in range(3)} for letter in "pf")
    gate = report_on(now, before).gate
    assert (gate.met, "nothing in small passed" in gate.checks[-1].reason) == (False, True)


@pytest.mark.parametrize(("tasks", "broken"), [(15, 2), (50, 4)])
def test_a_few_dependable_tasks_that_break_are_red_and_named(tasks, broken):
    for seed in range(4):
        simulated, names = broken_suite(tasks, broken, seed)
        for report in (simulated.whole(), simulated.stopped_early()):
            assert report.gate.verdict == "unmet"
            assert {task.name for task in report.comparison.broke} == names
            assert all(name in report.gate.checks[-1].reason for name in names)


@needs("outcomes")
def test_halves_of_a_published_run_are_seldom_unmet_against_each_other():
    assert max(unmet_share_of_halves(run, 200) for run in published_runs(OUTCOMES)) <= 0.05


@pytest.mark.parametrize(("tolerance", "expected"), [(0, "unmet"), (0.15, "met")])
def test_tasks_that_were_fixed_do_not_hide_a_dependable_suites_broken_ones(tolerance, expected):
    def outcomes(*failing):
        return {TrialKey("gym", str(n), k): n not in failing for n in range(15) for k in range(4)}

    for seed in range(4):
        simulated = SimulatedRun(
            outcomes(0, 1), {"baseline_tolerance": tolerance}, outcomes(2, 3), seed
        )
        assert {simulated.whole().gate.verdict, simulated.stopped_early().gate.verdict} == {
            expected
        }


def test_each_change_is_listed_once_with_a_trial_that_shows_it():
    before, now = "fpp ppp fff ppp ffp fff ffe", "ffp fff pff ppe ffp ffe fpp"
    comparison = report_on(now, before).comparison
    lists = (comparison.broke, comparison.fixed, comparison.not_measured)
    assert [[change.test for change in each] for each in lists] == [
        ["shop-1", "shop-0-trial1"],
        ["shop-6-trial1", "shop-2"],
        ["shop-3-trial2"],
    ]
    assert comparison.change == pytest.approx(comparison.now - comparison.before)


def test_a_trial_that_the_baseline_lacks_may_show_the_change():
    assert report_on("pf", "p").comparison.broke[0].test == "shop-0-trial1"


def test_a_run_with_none_of_the_baselines_tasks_compares_nothing():
    comparison = report_on("p", {"other/0": "p"}).comparison
    assert (comparison.tasks, comparison.not_compared) == (0, 1)


def test_lost_tasks_are_named_as_the_reason_only_if_the_mean_shows_no_drop():
    before = "pppp " * 13 + "ffff " * 2
    hidden = report_on("ffff " * 2 + "pppp " * 13, before)
    assert (hidden.gate.verdict, hidden.comparison.lost_tasks) == ("unmet", 2)
    assert "2 tasks that always passed now fail every trial" in hidden.gate.checks[-1].reason
    plain = report_on("ffff " * 2 + "pppp " * 11 + "ffff " * 2, before)
    assert (plain.gate.verdict, plain.comparison.lost_tasks) == ("unmet", 0)


@pytest.mark.parametrize(("before", "now"), [("pp", "ff"), ("pppp", "pfff")])
def test_a_small_domain_is_lost_only_with_several_trials_and_every_pass(before, now):
    large = {f"large/{number}": "p" for number in range(20)}
    assert report_on(large | {"small/0": now}, large | {"small/0": before}).gate.met


def test_losing_every_pass_is_not_green_although_the_drop_is_ruled_out():
    report = report_on("f " * 30, "p " + "f " * 29, max_drop=0.5)
    assert (report.gate.met, report.comparison.doubt) == (False, paired.NOTHING_PASSED)


@pytest.mark.parametrize(
    ("before", "now", "accepted", "verdict"),
    [
        ({}, {"tau2.user.User": "1"}, False, "inconclusive"),
        ({}, {"tau2.user.User": "1"}, True, "met"),
        (None, {"tau2.user.User": "1"}, False, "met"),
        ({"tau2.user.User": "1"}, None, False, "met"),
    ],
)
def test_patches_that_are_known_to_differ_leave_the_gate_open(before, now, accepted, verdict):
    baseline, run = run_of("p"), run_of("p")
    baseline.measured[0].patches, run.measured[0].patches = before, now
    assert report_on(run, baseline, accept_baseline=accepted).gate.verdict == verdict


def test_what_an_early_stop_left_out_is_not_called_unmeasured():
    baseline, run = run_of("ppp"), run_of("pe-")
    assert compare(baseline, run, Gates.parse({}), {run.plan[-1]}).not_measured == []
