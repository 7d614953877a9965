"""Parsing values as people write them, from a flag (always text) or a config file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import compact
from pytest_taubench.config.config_file import is_inline, parse_inline

NUMBER = r"(?:\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})(?:e-?\d{1,2})?"

Name = TypeVar("Name", bound=str)
_MOST_TAGS = 50
_LONGEST_TAG = 200
_TAG_KEY = r"[\w.-]{1,64}"
_COMMA_BEFORE_A_TAG = re.compile(rf",(?=\s*{_TAG_KEY}\s*=)")  # any other belongs to a value


@dataclass(frozen=True)
class Shard:
    part: int  # counted from 1
    total: int

    def __str__(self) -> str:
        return f"{self.part}/{self.total}"


def invalid(name: str, expected: str, value: Any) -> Refusal:
    shown = "an object or list" if isinstance(value, dict | list) else compact(value, 60)
    return Refusal(f"{name} must be {expected}, not {shown}.")


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise invalid(name, "text", value)
    return value.strip()


def host(name: str, value: Any) -> str:
    written = text(name, value).removeprefix("[").removesuffix("]")
    if not re.fullmatch(r"[\w.-]{1,253}|([0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{0,4}", written):
        raise invalid(name, "a host's name or IP address, with no port", value)
    return written


def integer(name: str, value: Any, low: int, high: int) -> int:
    found = re.fullmatch(r"([+-]?\d{1,18})(?:\.0+)?", str(value).strip())
    if not found or not low <= int(found[1]) <= high:
        raise invalid(name, f"a whole number from {low} to {high:,}", value)
    return int(found[1])


def number(name: str, value: Any) -> float:
    written = str(value).strip()
    if not re.fullmatch(NUMBER, written):
        raise invalid(name, "a number, 0 or more", value)
    return float(written)


def positive_number(name: str, value: Any) -> float:
    written = str(value).strip()
    if not re.fullmatch(NUMBER, written) or float(written) == 0:
        raise invalid(name, "a number above 0", value)
    return float(written)


def share(name: str, value: Any) -> float:
    found = re.fullmatch(rf"({NUMBER})\s*(%?)", str(value).strip())
    if not found or float(found[1]) > 100:
        raise invalid(name, "a share such as 0.8 or 80%", value)
    amount = float(found[1])
    if found[2]:
        return amount / 100
    if amount > 1:
        raise Refusal(f"{name} is a share from 0 to 1: write {amount / 100:g} or {amount:g}%.")
    return amount


def switch(name: str, value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise invalid(name, "true or false", value)
    return word == "true"


def choice(what: str, value: Any, valid: Sequence[Name]) -> Name:
    word = text(what, value).lower()
    for name in valid:
        if name == word:
            return name
    raise unknown(what, word, valid)


def shard(name: str, value: Any) -> Shard:
    found = re.fullmatch(r"\s*(\d{1,5})\s*/\s*(\d{1,5})\s*", str(value))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise invalid(name, "PART/TOTAL, counted from 1, such as 2/8", value)
    return Shard(int(found[1]), int(found[2]))


def words(name: str, value: Any, separators: str = r"[,\s]+") -> tuple[str, ...]:
    """Parse a list written with commas, spaces, repeated flags or all three, and drop repeats."""
    found: list[str] = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, bool) or not isinstance(entry, str | int | float):
            raise invalid(name, "a list of names", entry)
        found += filter(None, map(str.strip, re.split(separators, str(entry))))
    if not found:
        raise Refusal(f"{name} is empty. Name something, or leave the option out.")
    return tuple(dict.fromkeys(found))


def lower_case_words(name: str, value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word.lower() for word in words(name, value)))


def task_ids(name: str, value: Any) -> tuple[str, ...]:
    """Parse a list of task ids, which may hold spaces."""
    return words(name, value, r"[,\n]")


def table(name: str, value: Any, keys: Iterable[str] | None = None) -> Json:
    """Parse an object, given as one or as inline JSON. Refuse a key that is not among `keys`."""
    if isinstance(value, str) and is_inline(value):
        value = parse_inline(value, name)
    if not isinstance(value, dict):
        raise Refusal(f"{name} must be an object, written as {{...}}.")
    if keys is not None and (strange := [key for key in value if key not in keys]):
        raise unknown(f"{name} key", strange[0], keys)
    return value


def parse_tags(name: str, given: Any) -> dict[str, str]:
    """Parse KEY=VALUE, a table, or a list of those. Of two values for a key, the later stands."""
    tags = {}
    for key, value in _pairs(name, given):
        if not re.fullmatch(_TAG_KEY, key.strip()):
            raise invalid(f"a {name}'s key", "a word of up to 64 characters", key)
        written = str(value).lower() if isinstance(value, bool) else str(value).strip()
        if isinstance(value, dict | list | None) or not 0 < len(written) <= _LONGEST_TAG:
            expected = f"a number, or text of 1 to {_LONGEST_TAG} characters"
            raise invalid(f"{name} {key.strip()}", expected, value)
        tags[key.strip()] = written
        if len(tags) > _MOST_TAGS:
            raise Refusal(f"a run can have at most {_MOST_TAGS} tags.")
    return tags


def _pairs(name: str, given: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(given, list):
        for entry in given:
            yield from _pairs(name, entry)
    elif isinstance(given, dict):
        yield from given.items()
    else:
        for entry in _COMMA_BEFORE_A_TAG.split(str(given)):
            key, equals, value = entry.partition("=")
            if not equals:
                raise invalid(name, "KEY=VALUE, such as step=1200", entry)
            yield key, value
