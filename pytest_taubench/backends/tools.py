"""A team's function as a tool: its schema from its hints and docstring, and its typed arguments."""

import copy
import dataclasses
import functools
import inspect
import json
import re
import typing
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

import docstring_parser
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from pytest_taubench._util.documents import Json
from pytest_taubench.backends.interface import BackendError
from pytest_taubench.backends.states.tables import Path, plain, spelt

_READING_VERB = re.compile(
    r"(?i:get|list|find|search|look_?up|fetch|read|show|view|query|describe|calculate|think"
    r"|check(?!_?(?:in|out)(?![a-z])))(?![a-z])"
)


class WrongArgument(NamedTuple):
    path: Path
    problem: str


class WrongArguments(ValueError):
    def __init__(self, wrong: list[WrongArgument]) -> None:
        self.wrong = wrong
        super().__init__("; ".join(f"{spelt(path)}: {problem}" for path, problem in wrong))


class Tool(Protocol):
    """A function of the team's, or a tool of its MCP server."""

    name: str
    description: str
    parameters: Json  # their JSON Schema
    function: Callable[..., Any]

    def typed(self, arguments: Json) -> Json:
        """Return the arguments as the function takes them, or raise `WrongArguments`."""

    def call(self, arguments: Json) -> Any:
        """Call it with typed arguments. The result may have to be awaited."""


def sounds_like_a_read(name: str) -> bool:
    return bool(_READING_VERB.match(name))


def named_by(reference: str, root: Json) -> Json:
    """Find the part of a JSON Schema that a `$ref` names."""
    return functools.reduce(lambda part, step: part.get(step, {}), reference.split("/")[1:], root)


def name_of(function: Any) -> str:
    name = getattr(
        function.func if isinstance(function, functools.partial) else function, "__name__", ""
    )
    if not (callable(function) and re.fullmatch(r"[\w.-]+", name)):
        raise BackendError(
            f"{name or type(function).__name__} cannot be a tool. Give a plain function or method "
            "that has a name; of a framework's tool, give the function inside it."
        )
    return name


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return what a caller gives, which is not what a `partial` has filled in."""
    signature = inspect.signature(function)
    filled = function.keywords if isinstance(function, functools.partial) else {}
    kept = [each for name, each in signature.parameters.items() if name not in filled]
    return signature.replace(parameters=kept)


class FunctionTool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name, self.function = name_of(function), function
        inner = function.func if isinstance(function, functools.partial) else function
        self._signature = signature_of(function)
        hints = [each.annotation for each in self._signature.parameters.values()]
        # Each conversation has its own bound methods and closures, which all describe alike.
        identity = (self.name, inner.__doc__, str(self._signature), inner.__module__)
        classes = tuple(hint for hint in hints if isinstance(hint, type))
        self._described = _describe(_Function((*identity, classes), inner, self._signature))
        self.description = self._described.description or self.name
        self.parameters = self._described.parameters

    def typed(self, arguments: Json) -> Json:
        try:
            return dict(_evened(self._described.adapter.validate_json(json.dumps(arguments))))
        except ValidationError as error:
            wrong = [WrongArgument(each["loc"], each["msg"]) for each in error.errors()]
            raise WrongArguments(wrong) from None

    def call(self, arguments: Json) -> Any:
        parameters = self._signature.parameters.values()
        by_place = [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]
        by_name = {name: value for name, value in arguments.items() if name not in by_place}
        return self.function(*(arguments[name] for name in by_place), **by_name)


def in_one_form(tool: Tool, arguments: Json) -> Json:
    """Write arguments so that those which mean the same are equal. Wrong ones stay as they are."""
    try:
        return dict(plain(tool.typed(arguments), str))
    except WrongArguments:
        return arguments


@dataclasses.dataclass(frozen=True)
class _Function:
    identity: tuple[object, ...]
    function: Callable[..., Any] = dataclasses.field(compare=False)
    signature: inspect.Signature = dataclasses.field(compare=False)


class _Described(NamedTuple):
    description: str
    parameters: Json
    adapter: TypeAdapter[Json]


@functools.lru_cache(maxsize=256)
def _describe(given: _Function) -> _Described:
    def arguments(**typed: Any) -> Json:
        return typed

    parameters = [
        each if each.kind is each.VAR_KEYWORD else each.replace(kind=each.KEYWORD_ONLY)
        for each in given.signature.parameters.values()
        if each.kind is not each.VAR_POSITIONAL
    ]
    vars(arguments)["__signature__"] = inspect.Signature(parameters)
    arguments.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation != p.empty
    }
    try:
        names = getattr(inspect.unwrap(given.function), "__globals__", None)
        arguments.__annotations__ = typing.get_type_hints(arguments, names, include_extras=True)
        adapter: TypeAdapter[Json] = TypeAdapter(arguments)  # type: ignore[arg-type]
        schema = copy.deepcopy(adapter.json_schema())
    except (NameError, PydanticUserError) as error:
        raise BackendError(
            f"the hints of {given.identity[0]} give no schema: {str(error).partition('. ')[0]}. "
            "Fill in what the agent cannot give, such as a connection, with functools.partial."
        ) from None
    docstring = docstring_parser.parse(inspect.cleandoc(given.function.__doc__ or ""))
    for each in docstring.params:
        if each.description and each.arg_name in schema.setdefault("properties", {}):
            schema["properties"][each.arg_name].setdefault("description", each.description)
    return _Described((docstring.description or "").strip(), schema, adapter)


def _evened(value: Any) -> Any:
    """Write each Decimal in one way, or a backend would store 49.90 and 49.9 as unlike."""
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
        digits = f"{value:f}"
        return Decimal(digits.rstrip("0").rstrip(".") if "." in digits else digits)
    if type(value) is dict:
        return {key: _evened(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_evened, value))
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value)):
        fields = getattr(value, "__dict__", {})
        fields.update(_evened(dict(fields)))
    return value
