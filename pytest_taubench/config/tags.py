"""A run's labels, such as its commit or its training step."""

import re
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config import values

_MOST_TAGS = 50
_LONGEST_VALUE = 200
_KEY = r"[\w.-]{1,64}"
_COMMA_BEFORE_A_TAG = re.compile(rf",(?=\s*{_KEY}\s*=)")  # any other belongs to a value


def parse_tags(name: str, given: Any) -> dict[str, str]:
    """From KEY=VALUE, a table, or a list of those. Of two values for a key, the later stands."""
    tags = {}
    for key, value in _pairs(name, given):
        if not re.fullmatch(_KEY, key.strip()):
            raise values.invalid(f"a {name}'s key", "a word of up to 64 characters", key)
        written = str(value).lower() if isinstance(value, bool) else str(value).strip()
        if isinstance(value, dict | list | None) or not 0 < len(written) <= _LONGEST_VALUE:
            expected = f"a number, or text of 1 to {_LONGEST_VALUE} characters"
            raise values.invalid(f"{name} {key.strip()}", expected, value)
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
                raise values.invalid(name, "KEY=VALUE, such as step=1200", entry)
            yield key, value
