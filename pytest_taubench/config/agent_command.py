"""The line of `--taubench-agent-command`, any word of which may be a secret."""

import itertools
import os
import re
import shlex
import shutil
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import MASK, SECRET_NAME, remember, remember_those_in
from pytest_taubench.config import values

_HARMLESS = re.compile(r"-[a-zA-Z]|--[a-z][a-z-]*|\$\{?\w+\}?|&&|\|\||[|;<>]|cd|exec")


def parse_command(name: str, value: Any) -> str:
    """The secrets that can be recognised are remembered, since the command may print them."""
    line = values.text(name, value)
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise Refusal(f"{name} is not a command line: {str(error).lower()}.") from None
    for word in words:
        remember_those_in(word, of_the_agent=True)
    parts = [part for word in words for part in word.split("=", 1)]
    for before, part in itertools.pairwise(parts):
        is_a_name = before.startswith("-") or before.isupper()
        if is_a_name and SECRET_NAME.search(before) and not part.startswith(("$", "-")):
            remember(part, of_the_agent=True)
        elif before in ("-u", "--user") and ":" in part:
            remember(part.partition(":")[2], of_the_agent=True)
    return line


def shown_command(line: str) -> str:
    """With only the words that cannot be secret: programs, paths, variables and options' names."""
    words = shlex.split(line, comments=True)
    shown = [word if _is_harmless(word) else MASK for word in words]
    return line if shown == words and "#" not in line else " ".join(shown)


def _is_harmless(word: str) -> bool:
    return bool(_HARMLESS.fullmatch(word) or os.path.exists(word) or shutil.which(word))  # noqa: PTH110 (pathlib's may raise)
