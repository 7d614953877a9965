import pytest

from pytest_taubench.data.digests import task_digests
from tests.support.shared import ROOT, read, write

[DEAD_BATTERY, *_] = read(ROOT / "conftest_examples/own_domain/tasks.json")
EDITS = {
    "env_assertions": lambda task: task["evaluation_criteria"]["env_assertions"][0].update(
        assert_value=False
    ),
    "initial_state": lambda task: task.pop("initial_state"),
    "ticket": lambda task: task.update(ticket="Mend the lock."),
    "user_tools": lambda task: task.update(user_tools=[]),
    "required_documents": lambda task: task.update(required_documents=["a"]),
    "compare_args": lambda task: task["evaluation_criteria"]["actions"][0].update(compare_args=[]),
    "requestor": lambda task: task["evaluation_criteria"]["actions"][0].pop("requestor"),
    "history": lambda task: task["initial_state"].update(
        message_history=[{"role": "user", "content": "Hi"}]
    ),
    "data": lambda task: task["initial_state"].update(
        initialization_data={"agent_data": {"code": "1111"}}
    ),
}


def edit_first_task(path, name):
    tasks = read(path)
    EDITS[name](tasks[0])
    write(path, tasks)


@pytest.mark.parametrize("name", EDITS)
def test_whatever_poses_or_grades_a_task_is_in_its_digests(tmp_path, name):
    write(tmp_path / "tasks.json", [DEAD_BATTERY])
    edit_first_task(tmp_path / "tasks.json", name)
    assert task_digests(read(tmp_path / "tasks.json")[0]) != task_digests(DEAD_BATTERY)


@pytest.mark.parametrize("domain", ["airline", "retail", "telecom", "mock"])
def test_a_task_keeps_its_digests_when_tau2_stores_it(run, domain):
    run(model="oracle", task="0")
    from tau2.data_model.tasks import Task

    for task in list(run.definitions(domain).values())[:60]:
        stored = Task.model_validate(task).model_dump(mode="json")
        assert task_digests(stored | {"description": None}) == task_digests(task)
