import pytest

from pytest_taubench.data.digests import task_digests
from tests.support.examples import DEAD_BATTERY, EDITS, edit_first_task
from tests.support.shared import read, write


@pytest.mark.parametrize("name", EDITS)
def test_whatever_poses_or_grades_a_task_is_in_its_digests(tmp_path, name):
    write(tmp_path / "tasks.json", [DEAD_BATTERY])
    edit_first_task(tmp_path / "tasks.json", name)
    assert task_digests(read(tmp_path / "tasks.json")[0]) != task_digests(DEAD_BATTERY)


def test_a_task_keeps_its_digests_when_tau2_stores_it(run):
    run(model="oracle", task="0")
    from tau2.data_model.tasks import Task

    for domain in ("airline", "retail", "telecom", "mock"):
        for task in list(run.definitions(domain).values())[:60]:
            stored = Task.model_validate(task).model_dump(mode="json")
            assert task_digests(stored | {"description": None}) == task_digests(task)
