import errno
import os
import signal

from pytest_taubench.store import writer
from tests.support.runner import until
from tests.support.scenes import hold_after


def test_two_runs_cannot_share_a_folder(run, server):
    released = hold_after(server, 0)
    first = run.start(task="0", out="run")
    until(server.started)
    run(task="0", out="run", resume=True).refused("another run is writing")
    released.set()
    assert first.wait().status == 0


def test_a_full_disk_stops_the_run(run, server, monkeypatch):
    write = writer.write_json

    def until_full(path, value):
        if len(server.started()) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, value)

    monkeypatch.setattr(writer, "write_json", until_full)
    outcome = run(limit=5)
    assert (outcome.status, len(server.started())) == (2, 2)
    assert "No space left on device" in outcome.ours["run"]["stopped"]


def test_a_conversation_is_saved_before_it_is_graded(run, server, pytester):
    server.when("judge", lambda seen: os.kill(started.process.pid, signal.SIGKILL))
    started = run.start(task="19", out="run")
    assert started.wait().status == -signal.SIGKILL
    server.intercept, server.seen = lambda seen: None, []
    assert run(task="19", out="run", resume=True).status == 0
    assert {seen.model for seen in server.seen} == {"judge"}


def test_a_damaged_or_newer_folder_is_named(run, taubench):
    stored = run(model="oracle", task="0").folder
    (stored / "records/retail/0.json").write_text('{"domain": "retail"}')
    taubench("report", stored).refused("0.json cannot be read")
    (stored / "run.json").write_text('{"format_version": 99}')
    taubench("report", stored).refused("Upgrade pytest-taubench")
