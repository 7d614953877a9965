"""Reading a domain's task files, and checking each call against its tool."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from yaml import MappingNode, Node, ScalarNode

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.backends.references import Reference, resolved
from pytest_taubench.backends.script import Script
from pytest_taubench.backends.states.tables import spelt
from pytest_taubench.backends.tasks import nodes
from pytest_taubench.backends.tasks.nodes import TaskFileError
from pytest_taubench.backends.tasks.schema import CRITERIA, SPEAKERS, TASK_KEYS
from pytest_taubench.backends.tools import Tool, WrongArguments
from pytest_taubench.data.catalogue import checked
from pytest_taubench.schema.definition import criteria, initial_state

Tools = Mapping[str, Tool]

_SUFFIXES = (".yaml", ".yml", ".json")
_BASIS = {"actions": "DB", "says": "COMMUNICATE", "judge": "NL_ASSERTION"}
_EXAMPLES = {"date": "2027-01-04", "time": "09:30", "date-time": "2027-01-04T09:30"}
_A_TASK = "- {id: upgrade, customer: You want the annual plan., actions: []}"
_A_CALL = "- change_plan: {member_id: m1, plan: annual}"


@dataclass(frozen=True)
class WrittenTask:
    definition: Json  # in tau2's format; only a stand-in if the task has a mistake
    place: nodes.Position
    mistake: str | None = None
    draft: str | None = None  # what is still to be checked in it


def read_tasks(path: Path, tools: Tools) -> dict[str, WrittenTask]:
    """Read a file or a folder. One task's mistake is kept with it, so that all can be listed."""
    tasks: dict[str, WrittenTask] = {}
    for node in _task_nodes(path):
        keys = nodes.entries(node, _A_TASK)
        if "id" not in keys or not (task_id := nodes.text(keys["id"][1]).strip()):
            raise TaskFileError(node, "this task has no id. Give it a name, as in `id: upgrade`.")
        if task_id in tasks:
            raise TaskFileError(
                node, f"{task_id!r} is also the id at {tasks[task_id].place}. Rename one."
            )
        try:
            tasks[task_id] = _read_task(task_id, node, tools)
        except Refusal as mistake:
            stand_in = {"id": task_id, "user_scenario": {"instructions": str(mistake)}}
            tasks[task_id] = WrittenTask(stand_in, nodes.place_of(node), str(mistake))
    if not tasks:
        raise Refusal(f"{os.path.relpath(path)} holds no task. Write one, as in {_A_TASK}")
    return tasks


def _task_nodes(path: Path) -> Iterator[Node]:
    files = [path]
    if path.is_dir():
        inside = sorted(each.relative_to(path) for each in path.rglob("*") if each.is_file())
        files = [path / each for each in inside if _is_task_file(each)]
    for file in files:
        for document in nodes.read_documents(file, os.path.relpath(file)):
            keys = nodes.entries(document, "") if isinstance(document, MappingNode) else {}
            yield from nodes.items(keys["tasks"][1] if "tasks" in keys else document)


def _is_task_file(path: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix.lower() in _SUFFIXES and not (is_hidden or ".schema" in path.suffixes)


def _read_task(task_id: str, node: Node, tools: Tools) -> WrittenTask:
    keys = nodes.entries(node, _A_TASK)
    if "user_scenario" in keys:
        return WrittenTask(_in_tau2s_format(task_id, node, tools), nodes.place_of(node))
    for name, (key, value) in keys.items():
        if name not in TASK_KEYS:
            raise TaskFileError(key, unknown("key", name, TASK_KEYS))
        if nodes.is_null(value):
            nodes.text(value)  # which may find it cut off by a #
            fix = (
                "To say that nothing may change, write []." if name == "actions" else "Fill it in."
            )
            raise TaskFileError(key, f"{name} is empty. {fix}")
    given = {name: value for name, (_, value) in keys.items()}
    if "customer" not in given:
        raise TaskFileError(node, "this task has no `customer`. Say what they want and know.")
    lists = {name: nodes.items(given[name]) if name in given else [] for name in TASK_KEYS}
    basis = [
        _BASIS[name] for name in CRITERIA if lists[name] or (name == "actions" and name in given)
    ]
    if not basis:
        raise TaskFileError(
            node, "any conversation would pass this task. Give it actions, says or judge."
        )
    earlier: list[str] = []
    setup = [_read_call(each, tools, earlier) for each in lists["setup"]]
    actions = [_read_call(each, tools, earlier) for each in lists["actions"]]
    definition = {
        "id": task_id,
        "user_scenario": {"instructions": _filled(given["customer"])},
        "initial_state": {
            "initialization_actions": [
                {"env_type": "assistant", "func_name": name, "arguments": arguments}
                for name, arguments in setup
            ],
            "message_history": _read_history(lists["history"]),
        },
        "evaluation_criteria": {
            "actions": [
                {"action_id": str(n), "name": name, "arguments": arguments}
                for n, (name, arguments) in enumerate(actions, 1)
            ]
            if "actions" in given
            else None,
            # tau2 looks for these in replies from which it has removed the commas.
            "communicate_info": [_filled(each).replace(",", "") for each in lists["says"]],
            "nl_assertions": list(map(_filled, lists["judge"])),
            "reward_basis": basis,
        },
    }
    draft = nodes.text(given["draft"]) if "draft" in given else None
    return WrittenTask(definition, nodes.place_of(node), draft=draft)


def _filled(node: Node) -> str:
    if not (text := nodes.text(node).strip()).strip(", "):
        raise TaskFileError(node, "this text is empty. Fill it in, or remove it.")
    return text


def _read_history(turns: list[Node]) -> list[Json]:
    messages: list[Json] = []
    for turn in turns:
        for speaker, (key, said) in nodes.entries(turn, "- customer: Hello").items():
            if speaker not in SPEAKERS:
                raise TaskFileError(key, unknown("speaker", speaker, SPEAKERS))
            messages.append({"role": SPEAKERS[speaker], "content": _filled(said)})
    return messages


def _read_call(node: Node, tools: Tools, earlier: list[str]) -> tuple[str, Json]:
    """Read a call, and add its tool to the `earlier` ones that later calls may refer to."""
    keys = {nodes.text(node): (node, None)} if isinstance(node, ScalarNode) else None
    calls = keys or nodes.entries(node, _A_CALL)
    if len(calls) != 1:
        raise TaskFileError(
            node, f"a call is one tool, with its arguments inside it, as in {_A_CALL}"
        )
    [(name, (key, value))] = calls.items()
    if name not in tools:
        raise TaskFileError(key, unknown("tool", name, tools))
    schema = tools[name].parameters
    written = {} if value is None or nodes.is_null(value) else nodes.entries(value, _A_CALL)
    arguments = nodes.value_of(value, schema, schema) if value and written else {}
    if found := _wrong_argument(tools[name], arguments, earlier):
        argument, problem = found
        raise TaskFileError(
            written[argument][0] if argument in written else key, f"{name}: {problem}"
        )
    earlier.append(name)
    return name, arguments


def _wrong_argument(tool: Tool, arguments: Json, earlier: list[str]) -> tuple[str, str] | None:
    """Find the first argument that is wrong, and say how."""
    valid, referring = tool.parameters.get("properties", {}), set()
    for name, value in arguments.items():
        if name not in valid and not tool.parameters.get("additionalProperties"):
            return name, str(unknown("argument", name, valid))

        def note(reference: Reference, name: str = name) -> None:
            reference.place_among(earlier)
            referring.add(name)

        try:
            resolved({name: value}, note)
        except Refusal as refusal:
            return name, str(refusal)
    try:
        tool.typed(arguments)
    except WrongArguments as error:
        for path, problem in error.wrong:  # a reference's value is known only in play
            if not (path and path[0] in referring):
                name = spelt(path[:1])
                example = _EXAMPLES.get(valid.get(name, {}).get("format"))
                fix = f". Write it as {example}." if example and name in arguments else "."
                return name, ": ".join(filter(None, [spelt(path), problem + fix]))
    return None


def _in_tau2s_format(task_id: str, node: Node, tools: Tools) -> Json:
    definition: Json = nodes.value_of(node, {}, {}) | {"id": task_id}
    checked([definition], nodes.place_of(node))
    try:
        script = Script.of_gold(definition)
        has_more = initial_state(definition).get("initialization_data")
    except (AttributeError, KeyError, TypeError):
        raise TaskFileError(node, "this task's initial_state is not in tau2's format.") from None
    if has_more or criteria(definition).get("env_assertions"):
        raise TaskFileError(
            node,
            "initialization_data and env_assertions need tau2's classes. With a Backend, set the "
            "scene with calls, and grade by actions.",
        )
    earlier: list[str] = []
    for step in (*script.setup, *script.steps):
        if step.name not in tools:
            raise TaskFileError(node, unknown("tool", step.name, tools))
        if not step.recorded and (
            found := _wrong_argument(tools[step.name], step.arguments, earlier)
        ):
            raise TaskFileError(node, f"{step.name}: {found[1]}")
        earlier.append(step.name)
    return definition
