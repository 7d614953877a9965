"""A task's use of what an earlier call returned, such as `$book_class.id`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import compact
from pytest_taubench.backends.states.words import time_in, words_in

_REFERENCE = re.compile(
    r"\$(?P<tool>[A-Za-z_][\w-]*)(?:@(?P<number>\d{1,6}))?(?P<path>(?:\.[\w-]+)*)"
)
_TOKEN = re.compile(r"\w(?:[\w-]*\w)?")


class Returned(NamedTuple):
    tool: str
    arguments: Json
    data: Any


@dataclass(frozen=True)
class Reference:
    tool: str
    number: int | None  # among that tool's calls, from 1; None for the latest
    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join([f"${self.tool}{f'@{self.number}' if self.number else ''}", *self.path])

    def place_among(self, earlier_tools: Sequence[str]) -> int:
        places = [place for place, tool in enumerate(earlier_tools) if tool == self.tool]
        if not places:
            problem = unknown("earlier call", self.tool, dict.fromkeys(earlier_tools))
            raise Refusal(f"{self}: {problem} For a text that begins with $, write $$.")
        if self.number is not None and not 1 <= self.number <= len(places):
            raise Refusal(f"{self}: the earlier calls of {self.tool} are @1 to @{len(places)}.")
        return places[(self.number or 0) - 1]

    def value_in(self, earlier: Sequence[Returned]) -> Any:
        call = earlier[self.place_among([each.tool for each in earlier])]
        value = call.data
        for step in self.path:
            if isinstance(value, list):
                value = {str(place): item for place, item in enumerate(value)}
            elif isinstance(value, str) and (found := id_in_prose(value, call.arguments)):
                value = {"id": found}
            if not isinstance(value, dict):
                raise Refusal(f"{self}: {self.tool} returned {compact(value)}, with no {step}.")
            if step not in value:
                raise Refusal(f"{self}: {unknown('field', step, value)}")
            value = value[step]
        return value


def id_in_prose(text: str, arguments: Json) -> str | None:
    """Find the id in a sentence: its longest word with a digit that the call was not given."""
    given = words_in(arguments)
    found = (word for word in _TOKEN.findall(text) if re.search(r"\d", word))
    new = [word for word in found if not (words_in(word) <= given or time_in(word))]
    return max(new, key=len, default=None)


def reference_in(value: Any) -> Reference | None:
    if not (isinstance(value, str) and (found := _REFERENCE.fullmatch(value))):
        return None
    number = int(found["number"]) if found["number"] else None
    return Reference(found["tool"], number, tuple(found["path"].split(".")[1:]))


def resolved(arguments: Json, value_of: Callable[[Reference], Any]) -> Json:
    def resolve(value: Any) -> Any:
        if reference := reference_in(value):
            return value_of(reference)
        return value[1:] if isinstance(value, str) and value.startswith("$$") else value

    return dict(with_each_value(arguments, lambda _, value: resolve(value)))


def as_literal(value: Any) -> Any:
    """Write a value so that a task takes it as it is."""
    is_special = reference_in(value) or (isinstance(value, str) and value.startswith("$$"))
    return f"${value}" if is_special else value


def with_each_value(node: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    """Copy JSON, changing each single value. `change` also gets the name that it stands under."""
    if isinstance(node, dict):
        return {key: with_each_value(item, change, key) for key, item in node.items()}
    if isinstance(node, list):
        return [with_each_value(item, change, name) for item in node]
    return change(name, node)
