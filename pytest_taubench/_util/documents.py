"""Reading JSON and TOML however it was saved, within stated limits."""

import hashlib
import io
import json
import math
from pathlib import Path
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import without_surrogates

Json = dict[str, Any]

MEGABYTE = 1024 * 1024
MAX_RESULTS_BYTES = 2048 * MEGABYTE
MAX_DEPTH = 100
_MAX_INTEGER_BITS = 14_280  # Python prints no more than 4,300 digits


def decode(data: bytes, source: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Refusal(f"{source}, line {line}: not UTF-8 or UTF-16. Save it as UTF-8.") from None


def read_text(path: Path, max_bytes: int) -> str:
    too_large = Refusal(f"{path} is over the limit of {max_bytes // MEGABYTE} MB for such a file.")
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise too_large
        with path.open("rb") as file:
            data = file.read((size or max_bytes) + 1)  # a pipe has no size
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise Refusal(f"cannot read {path}: {reason}. Check the path.") from None
    if len(data) > max_bytes:
        raise too_large
    return decode(data, str(path))


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, MAX_RESULTS_BYTES), str(path))


def parse_json(text: str, source: str, *, unique_keys: bool = False) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> Json:
        seen: Json = {}
        for key, value in pairs:
            if key in seen:
                raise Refusal(f"{source}: the key {key!r} appears twice. Keep one.")
            seen[key] = value
        return seen

    try:
        return json.loads(text, object_pairs_hook=unique if unique_keys else None)
    except json.JSONDecodeError as error:
        where = f"{source}, line {error.lineno}, column {error.colno}"
        raise Refusal(f"{where}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise too_deep(source) from None
    except ValueError:
        raise Refusal(f"{source} holds a number with too many digits.") from None


def too_deep(source: str) -> Refusal:
    return Refusal(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.")


def to_json_safe(value: Any, room: int = MAX_DEPTH) -> Any:
    """Return a value that every JSON reader accepts, or raise ValueError.

    Lone surrogates become U+FFFD, since tau2 cannot load a file that holds one.
    """
    if isinstance(value, str):
        return without_surrogates(value)
    if isinstance(value, dict | list | tuple) and room == 0:
        raise ValueError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, dict):
        return {to_json_safe(key): to_json_safe(item, room - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_safe(item, room - 1) for item in value]
    if isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        raise ValueError("a number has too many digits")
    if value is None or isinstance(value, int) or (type(value) is float and math.isfinite(value)):
        return value
    raise ValueError(f"{value!r:.40} is not a JSON value")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def short_digest(value: Any) -> str:
    return digest(value)[:16]
