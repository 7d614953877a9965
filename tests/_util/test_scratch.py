import signal

from pytest_taubench._util.scratch import ScratchFolder, remove_abandoned
from tests.support.scenes import RUN
from tests.support.shared import read


def test_the_next_run_removes_what_a_killed_one_left(run, pytester, monkeypatch, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")  # short enough for a socket's path
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr("tempfile.tempdir", None)
    killer = pytester.makeconftest("""
        import os, signal
        def pytest_runtest_call():
            os.killpg(0, signal.SIGKILL)  # a run apart has a process group of its own
    """)
    assert run("-n2", model="oracle", apart=True, **RUN).status == -signal.SIGKILL
    killer.unlink()
    assert "forked_workers" not in read("run/run.json")["shortcuts"]["not_applied"]
    (pytester.path / "run/records/retail").mkdir(parents=True, exist_ok=True)
    for name in ("run/.run.json", "run/records/retail/.1.json", ".page.html"):
        (pytester.path / f"{name}.0a1b2c3d.partial").touch()
    assert list(temporary.iterdir())
    assert run(model="oracle", html="page.html", **RUN).status == 0
    assert not [*temporary.iterdir(), *pytester.path.rglob("*.partial")]


def test_a_folder_in_use_is_not_taken_for_abandoned(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = ScratchFolder("shell")
    (tmp_path / "taubench-runs").mkdir()
    remove_abandoned()
    assert set(tmp_path.iterdir()) == {folder.path, tmp_path / "taubench-runs"}
    folder.remove()
    assert not folder.path.exists()
