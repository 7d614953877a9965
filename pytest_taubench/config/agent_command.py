"""The line of `--taubench-agent-command`, any word of which may be a secret."""

import itertools
import os
import re
import shlex
import shutil
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import MASK, remember, remember_agents_secrets
from pytest_taubench.config import values

_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+|\S+""")
_HARMLESS = re.compile(r"-[a-zA-Z]|--[a-z][a-z-]*|\$\{?\w+\}?|&&|\|\||\d?[|;<>]+(&\d)?|cd|exec|run")
_MAYBE_SECRET = re.compile(r"[\w.~+-]{8,}")


def parse_command(name: str, value: Any) -> str:
    """Check a command line, and remember its secrets, since the command may print them."""
    line = values.text(name, value)
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise Refusal(f"{name} is not a command line: {str(error).lower()}.") from None
    for before, word in itertools.pairwise(["", *words]):
        if _is_harmless(word):
            continue
        remember_agents_secrets(before if before.startswith("-") else "", word)
        if named := re.fullmatch(r"([\w-]+)(?:=|: +)(.*)", word):  # as in a variable, or a header
            remember_agents_secrets(*named.groups())
        if before in ("-u", "--user"):
            remember_agents_secrets("password", word.partition(":")[2])
        for part in _MAYBE_SECRET.findall(word):
            if re.search(r"\d", part):
                remember(part, of_the_agent=True, is_doubtful=True)
    return line


def shown_command(line: str) -> str:
    """Mask each word that is not a program, a path, a variable or an option's name."""
    return _WORD.sub(lambda found: found[0] if _is_harmless(found[0].strip("'\"")) else MASK, line)


def _is_harmless(word: str) -> bool:
    return all(map(_is_harmless_part, word.split("=", 1) if word.startswith("--") else [word]))


def _is_harmless_part(part: str) -> bool:
    path = re.sub(r"^\$\{?PWD\}?/", "", part)
    return bool(_HARMLESS.fullmatch(part) or os.path.exists(path) or shutil.which(path))  # noqa: PTH110 (pathlib's may raise)
