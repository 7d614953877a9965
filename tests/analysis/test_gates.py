"""A gate is met, unmet or inconclusive, and only the first is green."""

import re

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.analysis.gates import require_checkable, require_fair_selection
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.manifest import RandomOrder
from pytest_taubench.schema.task import TaskKey
from tests.support.protocols import Say
from tests.support.runs import report_on, run_of, store_run
from tests.support.scenes import HALF, IDLE, gate_and_status, unmet
from tests.support.server import error
from tests.support.settings import resolve
from tests.support.shared import RELEASED_RUN


def not_met(gate):
    return [check.name for check in gate.checks if not check.met]


@pytest.mark.parametrize(
    ("threshold", "expected"), [("0.5,airline-0=1", ("met", 0)), (0.501, ("unmet", 1))]
)
def test_the_gate_decides_the_exit_status(run, threshold, expected):
    outcome = run("--tb=no", fail_under=threshold, **HALF)
    assert gate_and_status(outcome) == expected
    assert "2 failed, 2 passed" in outcome.text
    assert "gate inconclusive" not in outcome.text


@pytest.mark.parametrize(
    ("threshold", "failing"),
    [
        ("0.5", []),
        ("50%", []),
        (0.501, ["pass_rate"]),
        ({"shop": 0.6, "pass^1": 0.4}, ["shop:pass_rate"]),
        (["Shop:pass^1=51%"], ["shop:pass^1"]),
        ("0.5,shop-0=1", []),
        ({"Shop-3": 1}, ["shop-3:pass_rate"]),
    ],
)
def test_each_threshold_is_a_check(threshold, failing):
    assert not_met(report_on("p p f f", fail_under=threshold).gate) == failing


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"fail_under": 80}, "write 0.8 or 80%"),
        ({"fail_under": "0,8"}, "write 0.8"),
        ({"fail_under": "pass@1=0.4"}, "[DOMAIN or TASK:][pass^K]=SHARE"),
        ({"fail_under": "pass^2=0.5"}, "--taubench-trials=2"),
        ({"fail_under": "airlin=0.5"}, "Did you mean 'airline'?"),
        ({"fail_under": "airline-00=1"}, "Did you mean 'airline-0'?"),
        ({"baseline_tolerance": 1}, "write 1%"),
        ({"max_drop": 5}, "write 0.05 or 5%"),
        ({"max_drop": "5%", "baseline_tolerance": 0}, "max_drop or baseline_tolerance, not both"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(options, phrase):
    with pytest.raises(Refusal, match=re.escape(phrase)):
        require_checkable(Gates.parse(options), ["airline"], [TaskKey("airline", "0")], trials=1)


def test_a_gate_on_all_the_trials_of_a_planned_task_can_work():
    require_checkable(Gates.parse({"fail_under": "a-0:pass^2=1"}), ["a"], [TaskKey("a", "0")], 2)


def test_a_shard_knows_the_domains_of_the_others_and_not_their_tasks():
    require_checkable(Gates.parse({"fail_under": "a=1,a-8=1"}), ["a"], None, 1)
    with pytest.raises(Refusal, match="'b-8'"):
        require_checkable(Gates.parse({"fail_under": "b-8=1"}), ["a"], None, 1)


def test_only_a_gate_minds_a_selection_by_earlier_outcomes():
    require_fair_selection(Gates.parse({}), "--lf", "the run")
    with pytest.raises(Refusal, match="cannot judge the run: --lf"):
        require_fair_selection(Gates.parse({"fail_under": 0}), "--lf", "the run")


@pytest.mark.parametrize(("shard", "source_gap"), [("1/2", None), (None, "lacks some")])
def test_a_part_of_a_run_decides_nothing(shard, source_gap):
    run = run_of("f " * 6, shard=shard)
    run.manifest.source_gap = source_gap
    complete, _, *others = report_on(run, "p " * 6, fail_under=0.5).gate.checks
    assert [(check.met, check.settle) for check in others] == [(False, complete.settle)] * 2


def test_a_score_that_the_run_lacks_is_open():
    steps = [report_on(run, fail_under="other=0").gate.settle for run in ("p", "p -")]
    assert steps == [
        ["run the tasks and trials that this score needs"],
        ["finish the run with --taubench-resume"],
    ]


def test_a_check_that_is_met_needs_no_settling():
    assert report_on("p -", fail_under=0.5).gate.checks[-1].settle is None


def test_a_gate_on_an_unknown_task_is_refused_before_spending(run, server):
    run(task="0", fail_under="retail-00=1").refused("Did you mean 'retail-0'?")
    assert not server.seen


def test_a_stored_run_is_gated_on_a_task_that_it_or_another_shard_has(taubench, tmp_path):
    whole = store_run(tmp_path / "whole", "p f").path
    again = taubench("report", whole, "--fail-under=shop-1:pass^1=1")
    assert (again.status, "[NOT met] Threshold for the pass^1 of shop-1" in again.text) == (1, True)
    taubench("report", whole, "--fail-under=shop-8=1").refused("'shop-8'")
    shards = [
        store_run(
            tmp_path / f"{n}/shard", {n: letter}, shard=f"{n}/2", fail_under=["shop-2=1"]
        ).path
        for n, letter in ((1, "p"), (2, "f"))
    ]
    assert "gate inconclusive" in taubench("report", shards[0]).text
    merged = taubench("merge", *shards, f"--out={tmp_path / 'merged'}")
    assert "[NOT met] Threshold for the pass rate of shop-2" in merged.text


@pytest.mark.parametrize(
    ("outcomes", "shard", "gates", "verdict", "failing"),
    [
        ("p p f f", None, {"fail_under": 0.6}, "unmet", ["pass_rate"]),
        ("p p f -", None, {"fail_under": 0}, "inconclusive", ["complete"]),
        ("p p f -", None, {"fail_under": 0.75}, "inconclusive", ["complete", "pass_rate"]),
        ("p p f -", None, {"fail_under": 0.8}, "unmet", ["complete", "pass_rate"]),
        ("p f", "1/2", {"fail_under": 0.1}, "inconclusive", ["complete"]),
        ("p f", "1/2", {"fail_under": 0.6}, "inconclusive", ["complete", "pass_rate"]),
        ("s s", None, {"fail_under": 0.5}, "inconclusive", ["complete", "pass_rate"]),
        ("p e", None, {"fail_under": 0.5}, "inconclusive", ["errors"]),
        ("p e", None, {"fail_under": 1}, "inconclusive", ["errors", "pass_rate"]),
        ("p e f", None, {"fail_under": 1}, "unmet", ["errors", "pass_rate"]),
        ("p e", None, {"fail_under": 0.5, "allow_errors": 1}, "met", []),
        ("p e", None, {"fail_under": 0.6, "allow_errors": "50%"}, "unmet", ["pass_rate"]),
    ],
)
def test_a_threshold_is_unmet_only_if_nothing_open_could_meet_it(
    outcomes, shard, gates, verdict, failing
):
    gate = report_on(run_of(outcomes, shard=shard), **gates).gate
    assert (gate.verdict, gate.met, not_met(gate)) == (verdict, verdict == "met", failing)
    assert bool(gate.settle) == (verdict == "inconclusive")


@pytest.mark.parametrize(
    ("flags", "step"),
    [
        (["-x"], "--taubench-resume"),
        (["--taubench-shard=1/2"], "taubench merge"),
        (["-k", "nothing"], "select some tasks"),
        (["-n1", "-k", "nothing"], "select some tasks"),
    ],
)
def test_a_gate_is_never_green_on_a_partial_run(run, flags, step):
    outcome = run(*flags, fail_under=0, **HALF)
    assert (gate_and_status(outcome), unmet(outcome)) == (("inconclusive", 1), ["complete"])
    assert "gate inconclusive" in outcome.text
    assert step in outcome.text.partition("to settle the gate:")[2]


def test_an_error_that_is_allowed_leaves_a_run_green(run, server):
    server.when("judge", error(400, "no"))
    outcome = run(task="0,19", fail_under=0.5, allow_errors=1)
    assert (outcome.status, outcome.counts()) == (0, (1, 0, 1))


@pytest.mark.parametrize("flag", ["--lf", "--sw", "--sw-skip", "--sw-reset", "--testmon"])
def test_a_gate_refuses_a_selection_by_earlier_outcomes(run, pytester, flag):
    pytester.makeconftest(
        "def pytest_addoption(parser): parser.addoption('--testmon', action='store_true')"
    )
    run(flag, fail_under=0.6, **HALF).refused(flag, "earlier results")


def test_a_run_that_was_picked_by_outcomes_is_gated_by_no_route(run, taubench):
    config = IDLE | {"task": "0,3"}
    run(**config)
    picked = run("--lf", out="picked", **config)
    assert picked.summary["planned"] == 1
    exported = picked.folder / "tau2-results/airline.json"
    taubench("report", picked.folder, "--fail-under=0").refused("--lf")
    run("-k", "airline-3", out="picked", resume=True, fail_under=0, **config).refused("--lf")
    run(replay=str(exported), category=None, judge_model=None, fail_under=0).refused("--lf")
    for source in (picked.folder, exported, picked.report_path):
        taubench("compare", source, RELEASED_RUN, "--accept-baseline").refused("--lf")


def test_a_stepwise_run_is_picked_by_outcomes_too(run):
    config = IDLE | {"task": "0,3"}
    run("--sw", **config)
    picked = run("--sw-skip", **config)
    assert (picked.summary["planned"], picked.ours["run"]["picked_by"]) == (1, "--sw-skip")


@pytest.mark.parametrize("flag", ["--setup-only", "--setup-plan"])
def test_a_gate_refuses_a_run_that_only_sets_up(run, flag):
    run(flag, fail_under=0.5, **HALF).refused(flag)
    run(flag, baseline="anything", **HALF).refused(flag)


def test_listing_the_tests_says_that_the_gate_is_not_judged(run):
    outcome = run("--collect-only", fail_under=0.5, **HALF)
    assert (outcome.status, "the gate is not judged" in outcome.text) == (0, True)


def test_a_gate_names_its_subset(run):
    outcome = run("-k", "airline-1", fail_under=0, limit=12, **IDLE)
    assert outcome.status == 0
    assert (
        "gate met: 2 of 3 passed (subset: the first 12 of each domain; -k 'airline-1')"
        in outcome.text
    )


@pytest.mark.parametrize("source", ["def test_own(): assert False", "import nothing_of_the_kind"])
def test_a_met_gate_does_not_excuse_own_tests(run, pytester, taubench, source):
    pytester.makepyfile(test_own=source)
    outcome = run("test_own.py", "--continue-on-collection-errors", fail_under=0, limit=1, **IDLE)
    assert (outcome.ours["gate"]["met"], outcome.status) == (True, 1)
    assert taubench("report", outcome.folder).status == 1


def test_an_unnamed_simulator_gets_a_warning(run, server):
    server.when("agent", Say("###STOP###"))
    assert "names no simulator" in run(task="0", user_model=None, fail_under=0).text
    assert "names no simulator" not in run(task="0", fail_under=0).text


def test_a_resume_that_leaves_out_a_failed_own_test_stays_red(run, pytester):
    config = {"model": "oracle", "limit": 1, "out": "run", "resume": True, "fail_under": 1}
    pytester.makepyfile(test_own="import os\ndef test_own(): assert os.path.exists('mended')")
    assert [run("test_own.py", **config).status, run(**config).status] == [1, 1]
    (pytester.path / "mended").touch()
    assert run("test_own.py", **config).status == 0


@pytest.mark.parametrize("key", ["fail_under", "baseline", "max_drop", "budget"])
def test_a_null_does_not_remove_a_gate_or_a_budget(key):
    with pytest.raises(Refusal, match=f"{key} is null"):
        resolve({key: None})


def test_a_flag_fills_a_null():
    assert resolve({"fail_under": None}, fail_under=["0.5"]).gates


def test_a_flag_for_a_baseline_needs_one_but_a_config_key_does_not(run, taubench):
    config = {"model": "oracle", "limit": 1}
    run("--taubench-max-drop=5%", **config).refused("Give --taubench-baseline")
    recorded = run(max_drop="5%", **config)
    assert recorded.status == 0
    taubench("report", recorded.folder, "--max-drop=5%").refused("Give --taubench-baseline")


def test_a_page_that_cannot_be_written_is_refused_before_spending(run, server, pytester):
    (pytester.path / "file").touch()
    run(html="file/page.html").refused("not a writable folder")
    assert not server.seen


def test_a_gate_of_zero_is_not_met_when_every_task_was_skipped(run, pytester):
    pytester.makeconftest("import pytest\ndef pytest_runtest_setup(): pytest.skip('not today')")
    assert unmet(run(fail_under=0, limit=2, **IDLE)) == ["complete"]


def test_the_verdict_names_a_split_a_shard_and_an_idle_option(run):
    text = run(task_split="test", shard="1/10", baseline_tolerance=0.1, **IDLE).text
    assert re.search(r"shard 1/10: \d+ of 2 passed \(subset: split test\)", text)
    assert "baseline_tolerance has no effect" in text


def test_an_unwritable_job_summary_changes_no_verdict(run, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "no/such/folder.md")
    outcome = run(limit=1, fail_under=1, **IDLE)
    assert (outcome.status, "cannot write to GITHUB_STEP_SUMMARY" in outcome.text) == (0, True)


def test_a_refusal_after_the_workers_started_is_still_a_usage_error(run, server):
    server.intercept = lambda seen: error(401, "bad key")
    run("-n2", limit=4, fail_under=0).refused("MODEL_API_KEY")
    run("-n2", "taubench::test_task[retail-1140]").refused("Did you mean")


def test_a_domain_that_an_early_stop_never_came_to_has_no_estimate():
    run = run_of({"shop/0": "f", "shop/1": "f", "bank/0": "-"}, stop_early=True)
    run.manifest.order, run.manifest.was_sure = RandomOrder(seed=0, by_task=False), True
    *_, shop, bank = report_on(run, fail_under=["shop=0.5", "bank=0.5"]).gate.checks
    assert (shop.value, bank.value) == (0, None)
    assert bank.reason.startswith("no estimate yet")
