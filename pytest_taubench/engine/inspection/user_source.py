"""The source of a user's code, for telling whether it has changed since a result was stored."""

import inspect
import io
import re
import sys
import tokenize
from types import FunctionType, ModuleType
from typing import Any

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.errors import is_library_file


def source_digest(*roots: Any) -> str:
    return short_digest(sources(*roots))


def sources(*roots: Any) -> list[str]:
    """List the source of these roots, and of the user's code and constants that they name."""
    found: list[str] = []
    waiting, seen = list(roots), set()
    while waiting:
        code = waiting.pop(0)
        if id(code) in seen or (text := _source(code)) is None:
            continue
        seen.add(id(code))
        found.append(text)
        module = inspect.getmodule(code)
        for name in dict.fromkeys(re.findall(r"\w+", text)):
            value = vars(module).get(name) if module else None
            if _is_users(value):
                waiting.append(value)
            elif isinstance(value, str | int | float) and _is_literal(value, module):
                found.append(f"{name} = {value!r}")
    return found


def _source(code: Any) -> str | None:
    """Return source without comments and blank lines, or None if it has no file, as for a mock."""
    try:
        text = inspect.getsource(code)
    except (OSError, TypeError):
        return None
    lines = text.split("\n")
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                row, column = token.start
                lines[row - 1] = lines[row - 1][:column]
    except (tokenize.TokenError, SyntaxError):  # a lambda inside a longer statement
        pass
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _is_users(value: Any) -> bool:
    if not isinstance(value, FunctionType | type | ModuleType):
        return False
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    file = getattr(module, "__file__", None)
    if not module or not file or is_library_file(file):
        return False
    return module.__name__.partition(".")[0] not in ("tau2", "pytest_taubench")  # if editable


def _is_literal(value: Any, module: ModuleType | None) -> bool:
    """Tell whether a value is written in the module, unlike the time or an environment's key."""
    return str(value) in (_source(module) or "")
