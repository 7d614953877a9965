import errno
import os
import signal

from pytest_taubench._util.errors import Refusal
from pytest_taubench.store import writer
from pytest_taubench.store.writer import lock_folder
from tests.support.runs import store_run
from tests.support.shared import read


def test_two_runs_cannot_share_a_folder(run, server, pytester):
    def try_to_lock(_):
        try:
            lock_folder(pytester.path / "run").close()
        except Refusal as refusal:
            refusals.append(str(refusal))

    with lock_folder(pytester.path / "run"):
        run(task="0", out="run", resume=True).refused("another run is writing")
    refusals = []
    server.when("user", try_to_lock)
    assert run(task="0", out="run").status == 0
    assert len(refusals) == len(server.asked("user"))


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
    pytester.makeconftest("import os, pathlib; pathlib.Path('pid').write_text(str(os.getpid()))")
    server.when("judge", lambda seen: os.kill(read("pid"), signal.SIGKILL))
    assert run(task="19", out="run", apart=True).status == -signal.SIGKILL
    server.intercept, server.seen = lambda seen: None, []
    assert run(task="19", out="run", resume=True).status == 0
    assert {seen.model for seen in server.seen} == {"judge"}


def test_a_damaged_or_newer_folder_is_named(taubench, tmp_path):
    stored = store_run(tmp_path / "run", "p").path
    (stored / "records/shop/0.json").write_text('{"domain": "shop"}')
    taubench("report", stored).refused("0.json cannot be read")
    (stored / "run.json").write_text('{"format_version": 99}')
    taubench("report", stored).refused("Upgrade pytest-taubench")
