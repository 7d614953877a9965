"""The config: inline JSON, or a JSON or TOML file."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import (
    MAX_DEPTH,
    MEGABYTE,
    Json,
    parse_json,
    read_text,
    to_json_safe,
    too_deep,
)
from pytest_taubench._util.errors import Refusal

MAX_CONFIG_BYTES = MEGABYTE
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_KEY_TOO_DEEP = re.compile(rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_DEPTH},}}+{_KEY_PART}[=\]]")


def is_inline(source: str) -> bool:
    # Quotes that a shell left in place must not turn JSON, keys and all, into a file name.
    return source.lstrip(" \t\r\n\ufeff'\"").startswith(("{", "["))


def parse_inline(text: str, source: str) -> Json:
    if len(text) > MAX_CONFIG_BYTES:
        raise Refusal(f"{source} is over the limit of 1 MB.")
    return _checked(parse_json(text.lstrip("\ufeff"), source, unique_keys=True), source)


def read_config(path: Path) -> Json:
    text = read_text(path, MAX_CONFIG_BYTES)
    if not text.strip():
        raise Refusal(f"{path} is empty. Restore it, or leave the option out.")
    if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
        return parse_inline(text, str(path))
    if _KEY_TOO_DEEP.search(text):
        raise too_deep(str(path))
    try:
        return _checked(tomllib.loads(text), str(path))
    except RecursionError:
        raise too_deep(str(path)) from None
    except ValueError as error:
        reason = str(error).replace("Cannot overwrite a value", "a key appears twice")
        reason = reason.replace("at end of document", f"at line {len(text.splitlines())}")
        raise Refusal(f"{path}: not valid TOML or JSON: {reason}.") from None


def _checked(value: Any, source: str) -> Json:
    if not isinstance(value, dict):
        raise Refusal(f'{source} must hold an object, such as {{"category": "retail"}}.')
    try:
        return dict(to_json_safe(value))
    except ValueError as error:
        raise Refusal(f"{source}: {error}.") from None
