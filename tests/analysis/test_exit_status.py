import pytest

from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates
from tests.support.runs import TASKS, errored, failed, new_run, passed
from tests.support.server import error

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


@pytest.mark.parametrize("gate", [{"fail_under": 0.9}, {}])
def test_a_sound_shard_is_neutral_and_exits_0_only_if_asked(run, taubench, gate):
    config = {"model": "idle", "limit": 4, "shard": "1/2", **gate}
    for await_merge, status in ((False, 1), (True, 0)):
        outcome = run("--color=yes", await_merge=await_merge, **config)
        assert (outcome.status, taubench("report", outcome.folder).status) == (status, status)
        assert outcome.ours["run"]["awaits_merge"]
        assert (outcome.folder / "summary.md").read_text().startswith("## ⏳")
        assert "\x1b[1m\x1b[33mshard 1/2" in outcome.text
    assert run(await_merge=True, **config | {"shard": None}).status == 1


def test_a_broken_shard_is_red_whatever_was_asked(run, server, pytester):
    config = {"limit": 4, "shard": "1/2", "await_merge": True, "fail_under": 0}
    pytester.makepyfile(test_own="def test_own(): assert False")
    broken = [run("test_own.py", **config), run(budget="500-tokens", **config)]
    server.when("agent", lambda seen: error(400, "no") if "<<0>>" in str(seen.messages) else None)
    broken.append(run(**config))
    assert [outcome.status for outcome in broken] == [1, 2, 1]
    for outcome in broken:
        assert not outcome.ours["run"]["awaits_merge"]
        assert (outcome.folder / "summary.md").read_text().startswith("## ❌")
    assert run(allow_errors=1, **config).status == 0
