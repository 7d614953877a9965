"""Which of a task's criteria count towards its reward."""

from pytest_taubench._util.documents import Json
from pytest_taubench.lint.findings import Finding
from pytest_taubench.schema.definition import criteria, reward_basis
from pytest_taubench.schema.task import TaskKey

# Each list of criteria, and the kinds of reward under which it counts.
_COUNTS_UNDER = {
    "actions": ("DB", "ACTION"),
    "env_assertions": ("ENV_ASSERTION",),
    "communicate_info": ("COMMUNICATE",),
    "nl_assertions": ("NL_ASSERTION",),
}


def check_criteria(task: TaskKey, definition: Json) -> Finding | None:
    given, basis = criteria(definition), reward_basis(definition)
    stated = [name for name in _COUNTS_UNDER if given.get(name)]
    if given.get("actions") == [] and "DB" in basis:
        stated.append("actions")  # which says that the database must not change
    if not stated:
        text = (
            f"it has no criteria, so any conversation passes. Give it {' or '.join(_COUNTS_UNDER)}."
        )
        return Finding(task, "no-criteria", text)
    uncounted = [name for name in stated if not set(_COUNTS_UNDER[name]) & set(basis)]
    if uncounted == stated:
        return Finding(
            task, "nothing-counts", f"none of its criteria count: {_why(uncounted, basis)}"
        )
    if "actions" in uncounted and "env_assertions" in set(stated) - set(uncounted):
        uncounted.remove("actions")  # they are the way to the state that is asserted
    if uncounted:
        return Finding(task, "uncounted-criteria", _why(uncounted, basis))
    return None


def _why(uncounted: list[str], basis: list[str]) -> str:
    wanted = ", ".join(_COUNTS_UNDER[name][0] for name in uncounted)
    return (
        f"its {' and '.join(uncounted)} do not count towards its reward. "
        f"Add {wanted} to its reward_basis, which is [{', '.join(basis)}]."
    )
