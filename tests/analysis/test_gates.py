import json
import re
import shutil

import pytest

from pytest_taubench._util.errors import Refusal
from tests.support.protocols import Say
from tests.support.scenes import IDLE, unmet
from tests.support.server import error
from tests.support.settings import resolve
from tests.support.shared import read, write

HALF = {**IDLE, "task": "0,1,3,7"}  # of which idle passes two


@pytest.mark.parametrize(
    ("threshold", "failing"),
    [
        ("0.5", []),
        ("50%", []),
        (0.501, ["pass_rate"]),
        ({"airline": 0.6, "pass^1": 0.4}, ["airline:pass_rate"]),
        (["Airline:pass^1=51%"], ["airline:pass^1"]),
    ],
)
def test_the_gate_decides_the_exit_status(run, threshold, failing):
    outcome = run("--tb=no", fail_under=threshold, **HALF)
    assert (unmet(outcome), outcome.status) == (failing, int(bool(failing)))
    assert "2 failed, 2 passed" in outcome.text


@pytest.mark.parametrize(
    ("flags", "threshold", "phrase"),
    [
        ([], 80, "write 0.8 or 80%"),
        ([], "pass^2=0.5", "--taubench-trials=2"),
        ([], "airlin=0.5", "Did you mean"),
        (["--lf"], 0.5, "--lf"),
        ([], "0,8", "write 0.8"),
        ([], "pass@1=0.4", "[DOMAIN or TASK:][pass^K]=SHARE"),
        (["--taubench-baseline-tolerance=1"], 0.5, "write 1%"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(run, flags, threshold, phrase):
    run(*flags, fail_under=threshold, **IDLE).refused(phrase)


@pytest.mark.parametrize(
    "flags", [["-k", "nothing"], ["-x"], ["--taubench-shard=1/2"], ["-n2", "-k", "nothing"]]
)
def test_a_gate_is_never_green_on_a_partial_run(run, flags):
    outcome = run(*flags, fail_under=0, **IDLE)
    assert (outcome.status, unmet(outcome)) == (1, ["complete"])


def test_a_gate_names_its_subset(run):
    outcome = run("-k", "airline-1", fail_under=0, limit=12, **IDLE)
    assert outcome.status == 0
    assert (
        "gate met: 2 of 3 passed (subset: the first 12 of each domain; -k 'airline-1')"
        in outcome.text
    )


def test_errors_fail_a_gate_unless_allowed_and_then_count_as_failures(run, server):
    server.when("judge", error(400, "no"))
    assert unmet(run(task="0,19", fail_under=0.5)) == ["errors"]
    assert run(task="0,19", fail_under=0.5, allow_errors=1).status == 0
    assert unmet(run(task="0,19", fail_under=0.6, allow_errors="50%")) == ["pass_rate"]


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


def test_a_replay_of_part_of_a_run_meets_no_gate(run):
    shard = run(model="oracle", limit=4, trials=2, shard="1/2").folder
    results = shard / "tau2-results/retail.json"
    moved = shutil.copy(results, "moved.json")
    write(results, {key: value for key, value in read(results).items() if key != "taubench"})
    for source in (moved, results):  # the second is as release 0.2 wrote it
        assert unmet(run(replay=str(source), judge_model=None, fail_under=1)) == ["complete"]
    results.write_text(
        json.dumps(read(results) | {"simulations": read(results)["simulations"][1:]})
    )
    for source in (shard, results):
        assert unmet(run(replay=str(source), judge_model=None, fail_under=0.5)) == ["complete"]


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


def test_a_refusal_after_the_workers_started_is_still_a_usage_error(run, server):
    server.intercept = lambda seen: error(401, "bad key")
    run("-n2", limit=4, fail_under=0).refused("MODEL_API_KEY")
    run("-n2", "taubench::test_task[retail-1140]").refused("Did you mean")


def test_a_gate_of_zero_is_not_met_when_every_task_was_skipped(run, pytester):
    pytester.makeconftest("import pytest\ndef pytest_runtest_setup(): pytest.skip('not today')")
    assert unmet(run(fail_under=0, limit=2, **IDLE)) == ["complete"]


def test_a_stored_run_with_an_error_is_red_without_a_gate(run, server, taubench):
    server.when("judge", error(400, "no"))
    assert taubench("report", run(task="0,19").folder).status == 1


def test_a_stored_run_of_last_failures_cannot_be_gated(run, taubench):
    run(limit=12, **IDLE)
    taubench("report", run("--lf", limit=12, **IDLE).folder, "--fail-under=0").refused("--lf")


def test_the_verdict_names_a_split_a_shard_and_an_idle_option(run):
    text = run(task_split="test", shard="1/2", baseline_tolerance=0.1, **IDLE).text
    assert re.search(r"shard 1/2: \d+ of 10 passed \(subset: split test\)", text)
    assert "baseline_tolerance has no effect" in text


def test_an_unwritable_job_summary_changes_no_verdict(run, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "no/such/folder.md")
    outcome = run(limit=1, fail_under=1, **IDLE)
    assert (outcome.status, "cannot write to GITHUB_STEP_SUMMARY" in outcome.text) == (0, True)
