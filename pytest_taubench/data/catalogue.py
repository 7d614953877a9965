"""Reading the standard domains' task definitions straight from the data, without tau2."""

from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.data.fingerprint import files_read, folder_of
from pytest_taubench.schema.domain import Domain

Splits = dict[str, list[Any]]  # the task ids of each
TRAIN = "train"


def read_definitions(root: Path, domain: Domain, split: str) -> list[Json]:
    """Read a split's tasks, in the order that tau2 gives them."""
    folder = folder_of(root, domain.folder)
    files = files_read(root, domain.folder)
    if domain.has_knowledge_base:
        match_split(domain.name, split, ["base"])
        paths = [path for path in files if path.parent.name == "tasks"]
        return checked([_definition(read_json(path), path) for path in paths], folder / "tasks")
    splits = read_splits(root, domain)
    wanted = set(map(str, splits[match_split(domain.name, split, list(splits))]))
    listed = read_json(folder / "tasks.json")
    listed = listed.get("tasks") if isinstance(listed, dict) else listed
    found = [task for task in checked(listed, folder / "tasks.json") if task["id"] in wanted]
    if absent := wanted - {task["id"] for task in found}:
        raise Refusal(
            f"{folder / 'tasks.json'} lacks task {min(absent)!r}, which split {split!r} lists. "
            "Restore the file, or correct split_tasks.json."
        )
    return found


def read_splits(root: Path, domain: Domain) -> Splits:
    if domain.has_knowledge_base:
        return {}
    path = folder_of(root, domain.folder) / "split_tasks.json"
    splits = read_json(path)
    if not isinstance(splits, dict) or not all(isinstance(ids, list) for ids in splits.values()):
        raise Refusal(f"{path} must map each split to a list of task ids.")
    return splits


def train_ids(splits: Splits) -> set[str] | None:
    """Return the ids of the tasks that are meant for training, or None if none are set apart."""
    return next((set(map(str, ids)) for name, ids in splits.items() if name.lower() == TRAIN), None)


def match_split(domain: str, split: str, valid: list[str]) -> str:
    for name in valid:
        if name.lower() == split.lower():
            return name
    if valid == ["base"]:
        raise Refusal(
            f"{domain} has only the split 'base', not {split!r}. "
            "Use base, or leave it out of --taubench-category."
        )
    raise unknown(f"{domain} split", split, valid)


def checked(listed: Any, source: object) -> list[Json]:
    if not isinstance(listed, list):
        raise Refusal(f"{source} must hold a list of tasks.")
    seen: set[str] = set()
    for task in listed:
        if _definition(task, source)["id"] in seen:
            raise Refusal(f"{source} holds task {task['id']!r} twice. Give each its own id.")
        seen.add(task["id"])
    return listed


def _definition(task: Any, source: object) -> Json:
    if not isinstance(task, dict) or not isinstance(task.get("id"), str):
        raise Refusal(f"{source} holds a task that is not an object with a text id.")
    graded = task.get("evaluation_criteria") or {}
    actions = (graded.get("actions") or []) if isinstance(graded, dict) else None
    if not isinstance(actions, list) or not all(
        isinstance(action, dict) and {"name", "arguments"} <= action.keys() for action in actions
    ):
        raise Refusal(f"{source}: task {task['id']!r} has malformed evaluation_criteria.")
    return task
