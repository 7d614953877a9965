import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.store import hiding
from pytest_taubench.store.formats.folder import read_folder
from pytest_taubench.store.hiding import solutions_hidden
from pytest_taubench.store.writer import lock_folder
from tests.support.runs import TASKS, passed, store_run
from tests.support.shared import read

REPORT = {"taubench": {}, "action_checks": ['shop "é"\n\\u0041', 1.5e3, None]}


def files_in(folder):
    """As a search finds them, which follows no link."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path: path.read_bytes() for path in paths if not path.is_symlink()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    folder = tmp_path / "project"
    store_run(folder / "runs/earlier", {"0": "p"})
    (folder / "records").mkdir()
    (folder / "records/tasks.json").write_text("the user's shop")
    (folder / "baseline.json").write_text(json.dumps(REPORT, indent=2))
    (folder / "junit.xml").write_text("<taubench_reward_info>action_checks shop")
    return folder


@pytest.fixture
def own(project):
    return store_run(project / "own", {"0": "-"})


def kill_after_a_result(project, own):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hiding._Hiding, "put_back", lambda _: None)
        with solutions_hidden(project, own.path):
            own.save_record(passed(TASKS[0]))


@pytest.mark.parametrize("disks", [1, 2])
def test_every_path_works_while_hidden_and_is_put_back(project, own, monkeypatch, disks):
    def on_one_disk(source, target, rename=os.rename):
        if Path(source).is_relative_to(project) != Path(target).is_relative_to(project):
            raise OSError(errno.EXDEV, "another disk")
        rename(source, target)

    if disks == 2:
        monkeypatch.setattr(os, "rename", on_one_disk)
    before = files_in(project)
    with solutions_hidden(project, own.path):
        own.save_record(passed(TASKS[0]))
        found = {path.name for path, content in files_in(project).items() if b'shop"' in content}
        assert (found, project / "junit.xml" in files_in(project)) == ({"run.json"}, False)
        assert read_folder(project / "runs/earlier").definitions()
        assert read(project / "baseline.json") == REPORT
        assert files_in(project)[project / "records/tasks.json"] == b"the user's shop"
    after = files_in(project)
    assert (after.pop(own.path / "records/shop/0.json") != b"", after) == (True, before)


@given(st.recursive(st.text() | st.integers() | st.none(), st.lists, max_leaves=5), st.booleans())
def test_escaped_json_means_the_same_and_comes_back_as_it_was(value, ensure_ascii):
    document = json.dumps({"key": value}, ensure_ascii=ensure_ascii)
    assert json.loads(hiding._escaped(document)) == {"key": value}
    assert hiding._unescaped(hiding._escaped(document)) == document


def test_the_last_run_to_leave_puts_back_even_a_killed_runs_renamed_folder(project, own):
    kill_after_a_result(project, own)
    killed = own.path.rename(project / "killed")
    new = store_run(project / "own", {"0": "-"})
    with solutions_hidden(project, new.path):
        with solutions_hidden(project, new.path):
            pass
        assert (killed / "records").is_symlink()
    assert not (killed / "records").is_symlink()
    assert [len(read_folder(folder).records) for folder in (killed, new.path)] == [1, 0]


def test_a_killed_runs_results_outlive_the_state_folder(project, own, tmp_path):
    kill_after_a_result(project, own)
    shutil.rmtree(tmp_path / "state")
    assert read_folder(own.path).is_measured(TASKS[0])
    assert not (own.path / ".spare").exists()


def test_a_folder_that_another_run_is_writing_is_left_alone(project, own):
    with lock_folder(project / "runs/earlier"), solutions_hidden(project, own.path):
        assert not (project / "runs/earlier/records").is_symlink()
