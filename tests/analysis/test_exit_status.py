import pytest

from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates
from tests.support.runs import TASKS, errored, failed, new_run, passed

OUTCOMES = {"p": passed, "f": failed, "e": errored}


@pytest.mark.parametrize(
    ("outcomes", "fail_under", "session", "status"),
    [
        ("pppp", None, None, 0),
        ("pppf", None, None, 1),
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
