"""pytest's arguments, changed into those of a command that goes on from their run."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.secrets import MASK
from pytest_taubench.config.options import OPTIONS

_OURS = {f"--taubench-{option.flag}": option for option in OPTIONS}
# Those of pytest's that choose the tests, spread them or write a report.
_WITH_A_VALUE = (
    *("-n", "-k", "-m", "--maxfail", "--dist", "--deselect", "--junitxml", "--junit-xml"),
    *("--html", "--json-report-file"),
)
_OF_ONE_SESSION = re.compile(rf"-[nkmx].*|--(lf|sw|json-report)|.*::.*|{'|'.join(_WITH_A_VALUE)}")


@dataclass(frozen=True)
class Argument:
    words: list[str]  # the flag, and its value if that is a word of its own
    key: str | None  # if it is an option of ours

    @property
    def value(self) -> str:
        return self.words[-1].partition("=")[2] if len(self.words) == 1 else self.words[-1]

    @property
    def is_of_one_session(self) -> bool:
        return self.key is None and bool(_OF_ONE_SESSION.fullmatch(self.words[0].partition("=")[0]))


def parsed(arguments: list[str]) -> list[Argument]:
    found, rest = [], list(arguments)
    while rest:
        words = [rest.pop(0)]
        option = _OURS.get(flag := words[0].partition("=")[0])
        has_value = option.action != "store_true" if option else flag in _WITH_A_VALUE
        if has_value and flag == words[0] and rest:
            words.append(rest.pop(0))
        found.append(Argument(words, option.key if option else None))
    return found


def pytest_command(arguments: list[str] | None, *added: str, without: Collection[str] = ()) -> str:
    """Write a run's command again, with `added` in the place of the same options.

    Its `arguments` may be unknown, as a merged run's are. `without` has keys to leave out.
    """
    if arguments is None:
        return f"{command_line('pytest', *added)}  # and the run's other options"
    dropped = {*without, *(each.key for each in parsed(list(added)))} - {None}
    kept = (word for each in parsed(arguments) if each.key not in dropped for word in each.words)
    command = command_line("pytest", *kept, *added)
    return f"{command}  # with what you gave in place of {MASK}" if MASK in command else command


def resume_command(
    arguments: list[str] | None, folder: Path, *added: str, without: Collection[str] = ()
) -> str:
    resuming = (f"--taubench-out={folder}", "--taubench-resume")
    return pytest_command(arguments, *added, *resuming, without=without)


def show_command(run: Path | str, test_id: str, against: str | None) -> str:
    options = [f"--against={against}"] if against else []
    return command_line("taubench", "show", str(run), test_id, *options)


def as_flags(options: Json, prefix: str) -> list[str]:
    """Write the options that are set, given by their config keys."""
    flags = []
    for option in OPTIONS:
        flag, value = f"{prefix}{option.flag}", options.get(option.key)
        if value is not None and value is not False:
            each_value = value if isinstance(value, list) else [value]
            flags += [flag if each is True else f"{flag}={each}" for each in each_value]
    return flags


def command_line(*words: str) -> str:
    return " ".join(shlex.join(words).splitlines())
