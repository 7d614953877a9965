"""Single values as people write them, from a flag (always text) or a config file."""

import re
from collections.abc import Iterable
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import compact
from pytest_taubench.config.config_file import is_inline, parse_inline

NUMBER = r"(?:\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})(?:e-?\d{1,2})?"


def invalid(name: str, expected: str, value: Any) -> Refusal:
    shown = "an object or list" if isinstance(value, dict | list) else compact(value, 60)
    return Refusal(f"{name} must be {expected}, not {shown}.")


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise invalid(name, "text", value)
    return value.strip()


def integer(name: str, value: Any, low: int, high: int) -> int:
    found = re.fullmatch(r"([+-]?\d{1,18})(?:\.0+)?", str(value).strip())
    if not found or not low <= int(found[1]) <= high:
        raise invalid(name, f"a whole number from {low} to {high:,}", value)
    return int(found[1])


def number(name: str, value: Any, *, zero: bool = True) -> float:
    written = str(value).strip()
    if not re.fullmatch(NUMBER, written) or not (zero or float(written)):
        raise invalid(name, "a number, 0 or more" if zero else "a number above 0", value)
    return float(written)


def share(name: str, value: Any) -> float:
    found = re.fullmatch(rf"({NUMBER})\s*(%?)", str(value).strip())
    if found and not found[2] and 1 < (bare := float(found[1])) <= 100:
        raise Refusal(f"{name} is a share from 0 to 1: write {bare / 100:g} or {bare:g}%.")
    if not found or (result := float(found[1]) / (100 if found[2] else 1)) > 1:
        raise invalid(name, "a share such as 0.8 or 80%", value)
    return result


def switch(name: str, value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise invalid(name, "true or false", value)
    return word == "true"


def choice(what: str, value: Any, valid: Iterable[str]) -> str:
    names = list(valid)
    if (word := text(what, value).lower()) not in names:
        raise unknown(what, word, names)
    return word


def words(name: str, value: Any, separators: str = r"[,\s]+") -> tuple[str, ...]:
    """A list, written with commas, spaces, repeated flags or all three, without repeats."""
    found: list[str] = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, bool) or not isinstance(entry, str | int | float):
            raise invalid(name, "a list of names", entry)
        found += filter(None, map(str.strip, re.split(separators, str(entry))))
    if not found:
        raise Refusal(f"{name} is empty. Name something, or leave the option out.")
    return tuple(dict.fromkeys(found))


def table(name: str, value: Any, keys: Iterable[str] | None = None) -> Json:
    """An object, given as one or as inline JSON, with only the given keys."""
    if isinstance(value, str) and is_inline(value):
        value = parse_inline(value, name)
    if not isinstance(value, dict):
        raise Refusal(f"{name} must be an object, written as {{...}}.")
    if keys is not None and (strange := [key for key in value if key not in keys]):
        raise unknown(f"{name} key", strange[0], keys)
    return value
