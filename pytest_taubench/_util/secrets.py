"""Keys: remembered as they are read, and removed from text on its way to a file or the screen.

Nothing is removed from what a model, a tool or the evaluator gets.
"""

import json
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

MASK = "***"
KEY_LIKE_NAME = re.compile(
    r"(?i)(?:^|[_-])(?:(?:api)?key|(?<!stop_)(?<!eos_)token|secret|password|authorization|cookie"
    r"|credentials?|sig|signature|code|auth)$"
)

_TOKEN_PREFIX = "taubench-token-"
_TOKEN = re.compile(f"{_TOKEN_PREFIX}[0-9a-f]{{32}}")

# Each value with its spellings.
_keys: dict[str, set[str]] = {}
_placeholders: dict[str, set[str]] = {}


def remember(value: str) -> None:
    """Have `scrub` remove this value from now on."""
    value = value.strip().removeprefix("Bearer ").removeprefix("Basic ")
    if not value:
        return
    escaped = json.dumps(value)[1:-1]
    spellings = {value, escaped, escaped.replace("/", "\\/"), quote(value, safe="")}
    is_word = len(value) < 6 or (len(value) < 16 and (value.isalpha() or value.isdigit()))
    if is_word:
        _placeholders[value] = spellings
    else:
        _keys[value] = spellings


def new_token() -> str:
    """For one conversation. Its form tells `scrub` of it, so a long run need not list them all."""
    return _TOKEN_PREFIX + os.urandom(16).hex()


def forget_those_in(public_texts: Iterable[str]) -> None:
    """A tool's name or a model's id is no secret, whichever header holds it.

    Masking it would change the stored conversations, and so their rewards in a replay.
    """
    doubtful = [value for value in _keys.copy() if not _looks_issued(value)]
    if not doubtful:
        return  # without reading the texts
    for text in public_texts:
        for value in doubtful:
            if any(spelling in text for spelling in _keys.get(value, ())):
                del _keys[value]


def known() -> list[str]:
    """What another process must `remember`, to scrub as this one does."""
    return [*_keys, *_placeholders]


def scrub(text: str) -> str:
    """Remove keys. Placeholders such as "anything" stay, or conversations would be altered."""
    return _remove(_keys, _TOKEN.sub(MASK, text))


def scrub_error(text: str) -> str:
    """Remove keys and placeholders too, from a message that no model will read."""
    return _remove(_placeholders, scrub(text))


def scrub_json(value: Any) -> Any:
    """Remove keys from each string, so that the document keeps its shape and its numbers."""
    if isinstance(value, dict):
        return {scrub_json(key): scrub_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub_json(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/@]*@", "", url)


def _looks_issued(value: str) -> bool:
    """Such a value stays secret even where a slip has put it in a task or a model's id."""
    runs = re.findall(r"[0-9A-Za-z]{16,}", value)
    return value.startswith("sk-") or not all(run.isalpha() or run.isdigit() for run in runs)


def _remove(values: dict[str, set[str]], text: str) -> str:
    present = [
        (each, value)
        for value, spellings in values.copy().items()
        for each in spellings
        if each in text
    ]
    # The longest first, since one key may begin with another.
    for spelling, value in sorted(present, key=lambda pair: -len(pair[0])):
        # A short key matches only as a whole word, so that "12345678" leaves order numbers alone.
        shape = "{}" if len(value) >= 12 else "(?<![0-9A-Za-z]){}(?![0-9A-Za-z])"
        text = re.sub(shape.format(re.escape(spelling)), MASK, text)
    return text
