"""The examples, and edits of their tasks."""

from tests.support.shared import ROOT, read, write

EXAMPLES = ROOT / "conftest_examples"


[DEAD_BATTERY, *_] = read(ROOT / "conftest_examples/tau2_classes/tasks.json")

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
