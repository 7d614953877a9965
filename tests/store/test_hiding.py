import errno
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from pytest_taubench.store import hiding
from pytest_taubench.store.hiding import solutions_hidden
from pytest_taubench.store.reader import RunReader
from pytest_taubench.store.writer import lock_folder
from tests.support.runs import TASKS, passed, store_run


def files_in(folder):
    """As a search finds them, which follows no link."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path.relative_to(folder).as_posix() for path in paths if not path.is_symlink()}


@pytest.fixture
def own(tmp_path):
    store_run(tmp_path / "runs/earlier", {"0": "p"})
    (tmp_path / "records").mkdir()
    (tmp_path / "records/tasks.json").write_text("the user's")
    return store_run(tmp_path / "own", {"0": "-"})


@pytest.mark.parametrize("disks", [1, 2])
def test_every_path_works_while_hidden_and_is_put_back(tmp_path, own, monkeypatch, disks):
    rename = Path.rename

    def on_one_disk(path, target):
        if path.is_relative_to(tmp_path) != target.is_relative_to(tmp_path):
            raise OSError(errno.EXDEV, "another disk")
        return rename(path, target)

    if disks == 2:
        monkeypatch.setattr(Path, "rename", on_one_disk)
    before = files_in(tmp_path)
    with solutions_hidden(tmp_path, own.folder):
        own.save_record(passed(TASKS[0]))
        found = {name for name in files_in(tmp_path) if not name.endswith(".tar.gz")}
        assert found == {"own/run.json", "runs/earlier/run.json", "records/tasks.json"}
        assert RunReader.open(tmp_path / "runs/earlier").records
        if disks == 2:
            with tarfile.open(tmp_path / "runs/earlier/records.hidden.tar.gz") as archive:
                assert "records/shop/0.json" in archive.getnames()
    assert files_in(tmp_path) == before | {"own/records/shop/0.json"}


def test_the_last_run_to_leave_puts_it_back_even_after_a_kill(tmp_path, own, monkeypatch):
    tasks = tmp_path / "runs/earlier/tasks.json"
    with monkeypatch.context() as killed:
        killed.setattr(hiding, "_put_back_all", lambda *_: None)
        with solutions_hidden(tmp_path, own.folder):
            pass
    with solutions_hidden(tmp_path, own.folder):
        with solutions_hidden(tmp_path, own.folder):
            pass
        assert tasks.is_symlink()
    assert (tasks.is_symlink(), tasks.is_file()) == (False, True)


def test_what_the_user_does_meanwhile_stands(tmp_path, own):
    with solutions_hidden(tmp_path, own.folder):
        shutil.rmtree(tmp_path / "runs")
        (own.folder / "tasks.json").unlink()
        (own.folder / "tasks.json").write_text("from git")
    assert not (tmp_path / "runs").exists()
    assert (own.folder / "tasks.json").read_text() == "from git"


def test_a_folder_that_another_run_is_writing_is_left_alone(tmp_path, own):
    with lock_folder(tmp_path / "runs/earlier"), solutions_hidden(tmp_path, own.folder):
        assert not (tmp_path / "runs/earlier/records").is_symlink()
