import json
import re

import pytest

from tests.support.protocols import Say
from tests.support.server import error
from tests.support.shared import read

IDLE = {"model": "idle", "category": "airline"}
HALF = {**IDLE, "task": "0,1,3,7"}  # of which idle passes two


def unmet(outcome):
    return [check["name"] for check in outcome.ours["gate"]["checks"] if not check["met"]]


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
        ([], "pass@1=0.4", "[DOMAIN:][pass^K]=SHARE"),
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
    assert "names no user simulator" in run(task="0", user_model=None, fail_under=0).text
    assert "names no user simulator" not in run(task="0", fail_under=0).text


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


def test_merged_shards_give_the_unsharded_summary(run, taubench, pytester):
    config = {
        "model": "idle",
        "category": "airline,retail",
        "limit": 7,
        "trials": 2,
        "fail_under": 0.3,
    }
    whole = run("--tb=no", **config)
    shards = [run("--tb=no", shard=f"{n}/3", **config).folder for n in (3, 1, 2)]
    merged = taubench("merge", *shards, "--out=merged", report=pytester.path / "merged.json")
    assert (merged.status, list(merged.records)) == (0, list(whole.records))
    for key in ("summary", "domains", "gate", "causes"):
        assert without_seconds(merged.ours[key]) == without_seconds(whole.ours[key])
    assert taubench("report", "merged", "--fail-under=0.9").status == 1
    taubench("merge", *shards, "--out=merged").refused("already holds a run")
    taubench("merge", *shards[:2], "--out=other").refused("shard 2/3 is missing")
    taubench("merge", *shards, shards[0], "--out=other").refused("overlap")
    other = run("--tb=no", shard="2/3", max_steps=9, **config).folder
    taubench("merge", *shards[:2], other, "--out=other").refused("max_steps was 200")
    cut = run("--tb=no", "-x", shard="2/3", **config).folder
    assert taubench("merge", *shards[:2], cut, "--out=cut").status == 2


def without_seconds(value):
    if isinstance(value, dict):
        return {key: without_seconds(item) for key, item in value.items() if key != "seconds"}
    return value


def test_a_replay_of_part_of_a_run_meets_no_gate(run):
    shard = run(model="oracle", limit=4, trials=2, shard="1/2").folder
    results = shard / "tau2-results/retail.json"
    assert run(replay=str(results), judge_model=None, fail_under=1).status == 0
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


def test_a_baselines_errors_do_not_lower_the_bar(run, server):
    server.when("judge", error(400, "no"))
    baseline = str(run(task="0,19").folder)
    server.intercept = lambda seen: None
    run(task="0,19", baseline=baseline).refused("1 of its 2 trials errored")
    comparison = run(task="0,19", baseline=baseline, accept_baseline=True).ours["comparison"]
    assert (comparison["before"], comparison["not_compared"], comparison["fixed"]) == (1, 1, [])


def test_the_order_of_shards_cannot_decide_a_verdict(run, taubench):
    def shard(part, *flags, **config):
        return run("--tb=no", *flags, shard=f"{part}/2", limit=4, **IDLE, **config).folder

    lenient, strict = shard(1, fail_under=0.1), shard(2, fail_under=0.9)
    taubench("merge", lenient, strict, "--out=a").refused("other gates", "0.9")
    assert taubench("merge", strict, lenient, "--out=a", "--fail-under=0.1").status == 0
    based = shard(2, fail_under=0.1, baseline=str(run(limit=4, **IDLE).folder))
    taubench("merge", lenient, based, "--out=b").refused("other gates", "baseline was null")
    narrowed = shard(2, "-k", "airline-1", fail_under=0.1)
    taubench("merge", lenient, narrowed, "--out=b").refused("the selection was []")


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


def test_a_stored_run_of_last_failures_cannot_be_gated(run, taubench):
    run(limit=12, **IDLE)
    taubench("report", run("--lf", limit=12, **IDLE).folder, "--fail-under=0").refused("--lf")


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


def test_the_verdict_names_a_split_a_shard_and_an_idle_option(run):
    text = run(task_split="test", shard="1/2", baseline_tolerance=0.1, **IDLE).text
    assert re.search(r"shard 1/2: \d+ of 10 passed \(subset: split test\)", text)
    assert "baseline_tolerance has no effect" in text


def test_an_unwritable_job_summary_changes_no_verdict(run, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "no/such/folder.md")
    outcome = run(limit=1, fail_under=1, **IDLE)
    assert (outcome.status, "cannot write to GITHUB_STEP_SUMMARY" in outcome.text) == (0, True)
