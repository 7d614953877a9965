import pytest

from pytest_taubench.analysis.exit_status import SessionEnd, exit_status, is_green
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates
from tests.support.runs import TASKS, errored, failed, new_run, passed, report_on, run_of

OUTCOMES = {"p": passed, "f": failed, "e": errored}


@pytest.mark.parametrize(
    ("outcomes", "fail_under", "session", "status"),
    [
        ("pppp", None, None, 0),
        ("pppf", None, None, 1),
        ("pppe", None, None, 1),
        ("ppp", None, None, 2),
        ("pppp", None, SessionEnd(status=1), 1),
        ("pppf", 0.75, SessionEnd(status=1), 0),
        ("ppff", 0.75, SessionEnd(status=1), 1),
        ("pppe", 0.75, SessionEnd(status=1), 1),
        ("ppp", 0.75, SessionEnd(status=0), 2),
        ("pf", None, SessionEnd(status=1, reached_maxfail=True), 1),
        ("pppp", 0.75, SessionEnd(status=2), 2),
        ("pppp", 0.75, SessionEnd(status=3), 3),
        ("e", None, SessionEnd(status=1, met_bad_parameter=True), 4),
    ],
)
def test_the_status(tmp_path, outcomes, fail_under, session, status):
    run = new_run(tmp_path)
    run.records = {
        task: OUTCOMES[letter](task) for task, letter in zip(TASKS, outcomes, strict=False)
    }
    report = build_report(run, Gates.parse({"fail_under": fail_under}), None)
    assert exit_status(report, session) == status


@pytest.mark.parametrize(("pytests", "ours"), [(0, 1), (2, 2), (4, 4)])
def test_a_run_that_was_never_opened_is_never_green(pytests, ours):
    assert exit_status(None, SessionEnd(pytests)) == ours


def test_a_sound_shard_is_neutral_and_exits_0_if_asked(run, taubench):
    outcome = run("--color=yes", model="idle", limit=2, shard="1/2", await_merge=True)
    assert (outcome.status, taubench("report", outcome.folder).status) == (0, 0)
    assert outcome.ours["run"]["awaits_merge"]
    assert (outcome.folder / "summary.md").read_text().startswith("## ⏳")
    assert "\x1b[1m\x1b[33mshard 1/2" in outcome.text


@pytest.mark.parametrize("gate", [{"fail_under": 0.9}, {}])
@pytest.mark.parametrize(
    ("outcomes", "shard", "allow_errors", "is_sound", "statuses"),
    [
        ("p f", "1/2", 0, True, [1, 0]),
        ("p f", None, 0, False, [1, 1]),
        ("p -", "1/2", 0, False, [2, 2]),
        ("p e", "1/2", 0, False, [1, 1]),
        ("p e", "1/2", 1, True, [1, 0]),
    ],
)
def test_only_a_sound_shard_may_await_the_merge(
    gate, outcomes, shard, allow_errors, is_sound, statuses
):
    for await_merge, status in zip((False, True), statuses, strict=True):
        run = run_of(outcomes, shard=shard, await_merge=await_merge)
        report = report_on(run, allow_errors=allow_errors, **gate)
        assert report.run.awaits_merge == is_sound
        assert [exit_status(report), exit_status(report, SessionEnd(status=1))] == [status] * 2


def test_a_broken_shard_is_red_whatever_was_asked(run, pytester):
    pytester.makepyfile(test_own="def test_own(): assert False")
    outcome = run(
        "test_own.py", model="oracle", limit=2, shard="1/2", await_merge=True, fail_under=0
    )
    assert (outcome.status, outcome.ours["run"]["awaits_merge"]) == (1, False)
    assert (outcome.folder / "summary.md").read_text().startswith("## ❌")


@pytest.mark.parametrize("field", ["other_failures", "failed_checks"])
def test_a_failure_of_the_users_is_red_whatever_the_gate_and_however_much_is_missing(field):
    whole, cut = (report_on(outcomes, fail_under=0) for outcomes in ("p p", "p -"))
    for report in (whole, cut):
        setattr(report.run, field, 1)
    assert [exit_status(whole), exit_status(whole, SessionEnd()), exit_status(cut)] == [1, 1, 1]
    assert exit_status(cut, SessionEnd(status=2)) == 2


def test_without_a_gate_something_must_pass_and_only_known_failures_may_fail():
    run = run_of("p f s")
    run.measured[1].known_bad = "its gold solution is wrong"
    assert [is_green(report_on(each)) for each in (run, "p f s", "s s")] == [True, False, False]
