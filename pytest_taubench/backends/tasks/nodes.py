"""YAML that keeps its lines, and whose values are typed by a schema, not by their looks."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from pytest_taubench._util.documents import MAX_DEPTH, MEGABYTE, Json, read_text, too_deep
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.backends.tools import named_by

MAX_FILE_BYTES = 2 * MEGABYTE
_MOST_VALUES = 500_000  # with aliases spelt out
_NULL = ("", "~", "null", "Null", "NULL")
_BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(
    ("false", "no", "off"), False
)
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][+-]?\d{1,2})?")
_CUT_BY_A_HASH = re.compile(r" +#[^\s#]")
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class TaskFileError(Refusal):
    def __init__(self, node: Node, problem: object) -> None:
        super().__init__(f"{place_of(node)}: {problem}")


class Position(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def place_of(node: Node) -> Position:
    return Position(node.start_mark.name, node.start_mark.line + 1)


def read_documents(path: Path, shown_as: str) -> list[Node]:
    text = read_text(path, MAX_FILE_BYTES)
    if path.suffix == ".json":
        text = text.replace("\t", " ")  # which JSON may be indented with, unlike YAML
    documents = []
    try:
        loader = yaml.BaseLoader(text)
        loader.name = shown_as
        while loader.check_node():
            documents.append(loader.get_node())
    except yaml.MarkedYAMLError as error:
        marks = filter(None, (error.context_mark, error.problem_mark))
        lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
        raise Refusal(
            f"{shown_as}, line {lines}: not valid YAML ({error.problem}). Indent with spaces, and "
            "put a text in quotes if it holds a colon, a # or a bracket."
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Refusal(
            f"{shown_as}, line {line}: it holds a control character. Remove it."
        ) from None
    except RecursionError:
        raise too_deep(shown_as) from None
    found = [each for each in documents if each and not is_null(each)]
    _require_within_limits(found, shown_as)
    return found


def _require_within_limits(nodes: list[Node], shown_as: str) -> None:
    waiting, count = [(node, 0) for node in nodes], 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise too_deep(shown_as)
        if (count := count + 1) > _MOST_VALUES:
            raise Refusal(f"{shown_as} is over the limit of {_MOST_VALUES:,} values. Split it.")
        if isinstance(node, SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, MappingNode):
            waiting += [(item, depth + 1) for _, item in node.value]


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in _NULL


def entries(node: Node, example: str) -> dict[str, tuple[Node, Node]]:
    """Read a mapping, and give each key's node and its value's. Merge keys (`<<`) are followed."""
    if not isinstance(node, MappingNode):
        raise TaskFileError(node, f"this must be keys with values, as in {example}.")
    merged: dict[str, tuple[Node, Node]] = {}
    own: dict[str, tuple[Node, Node]] = {}
    for key, value in node.value:
        if (name := text(key)) == "<<":
            for source in items(value):
                merged = entries(source, example) | merged
        elif name in own:
            raise TaskFileError(
                key, f"the key {name!r} appears twice. Keep one, or begin a new item with `- `."
            )
        else:
            own[name] = key, value
    return merged | own


def items(node: Node) -> list[Node]:
    """Read a list. One item may stand for a list of it."""
    return list(node.value) if isinstance(node, SequenceNode) else [node]


def text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        raise TaskFileError(node, "this must be a text. Put it in quotes if it holds a colon.")
    end = node.end_mark
    if not node.style and _CUT_BY_A_HASH.match(end.buffer or "", end.pointer or 0):
        raise TaskFileError(
            node, "a # begins a comment. Put the text in quotes, or a space after the #."
        )
    # JSON writes an emoji as two escapes.
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def value_of(node: Node, schema: Json, root: Json) -> Any:
    """Read a value as its JSON Schema has it. `root` is the schema that references point into."""
    options = list(_options(schema, root, MAX_DEPTH))
    if isinstance(node, MappingNode):
        _require_known_keys(node, options)
        return {
            name: value_of(value, _any_of([_property(each, name) for each in options]), root)
            for name, (_, value) in entries(node, "").items()
        }
    if isinstance(node, SequenceNode):
        return [
            value_of(item, _any_of([_item(each, place) for each in options]), root)
            for place, item in enumerate(node.value)
        ]
    written = text(node)
    if isinstance(node, ScalarNode) and node.style:
        return written
    return _single(written, {kind for each in options for kind in _types(each)})


def _require_known_keys(node: Node, options: list[Json]) -> None:
    """Refuse a key that no option has, which a model with defaults would quietly drop."""
    objects = [each for each in options if each.get("type") == "object"]
    if objects and all("properties" in o and not o.get("additionalProperties") for o in objects):
        valid = dict.fromkeys(name for each in objects for name in each["properties"])
        for name, (key, value) in entries(node, "").items():
            if name not in valid and is_null(value):
                raise TaskFileError(
                    key, f"{name!r} is no argument. Put a text with a comma in quotes."
                )
            if name not in valid:
                raise TaskFileError(key, unknown("argument", name, valid))


def _single(written: str, types: set[str]) -> Any:
    may_be_text, may_be_number = not types or "string" in types, types & {"integer", "number"}
    if written in _NULL and (not types or "null" in types):
        return None
    is_boolean = written.lower() in (("true", "false") if may_be_text else _BOOLEANS)
    if is_boolean and (not types or "boolean" in types):
        return _BOOLEANS[written.lower()]
    if _JSON_NUMBER.fullmatch(written) and (not types or may_be_number):
        number = json.loads(written)
        if not may_be_text or Decimal(repr(number)) == Decimal(written):
            return number
    for kind in (int, float) if may_be_number and not may_be_text else ():
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(written)):
                return number
    return written


def _options(schema: Any, root: Json, room: int) -> Iterator[Json]:
    if not (isinstance(schema, dict) and room):
        return
    yield schema
    if isinstance(reference := schema.get("$ref"), str):
        yield from _options(named_by(reference, root), root, room - 1)
    for key in ("anyOf", "oneOf", "allOf"):
        for option in schema.get(key, ()):
            yield from _options(option, root, room - 1)


def _types(schema: Json) -> list[str]:
    stated = schema.get("type", [])
    listed = [_JSON_TYPES.get(type(each), "") for each in schema.get("enum", ())]
    return [*([stated] if isinstance(stated, str) else stated), *listed]


def _any_of(schemas: list[Any]) -> Json:
    return {"anyOf": schemas}


def _property(schema: Json, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties"))


def _item(schema: Json, place: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[place] if place < len(first) else schema.get("items")
