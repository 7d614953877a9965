"""What is said when a stored file cannot be read or written."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from pytest_taubench._util.errors import Refusal

_WRONG_SHAPE = (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError)


class Damaged(Refusal):
    """A file of a run folder is missing or cannot be read."""

    def __init__(self, path: Path, problem: str) -> None:
        self.path, self.problem = path, problem
        super().__init__(f"{problem} To repair the folder, repeat its run with --taubench-resume.")


def newer_format(folder: Path, found: object, supported: int) -> Refusal:
    """This is no damage, so a resume must not try to repair it."""
    return Refusal(
        f"{folder} has format version {found}, and this release reads up to {supported}. "
        "Upgrade pytest-taubench."
    )


def cannot_write(path: Path, error: OSError) -> Refusal:
    fix = "Free space, or choose another path."
    if error.errno in (errno.EMFILE, errno.ENFILE):
        fix = "Raise `ulimit -n`, or lower --taubench-concurrency."
    return Refusal(f"cannot write to {path}: {error.strerror}. {fix}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from None


@contextlib.contextmanager
def well_formed(source: Path, what: str) -> Iterator[None]:
    """Turn the errors of parsing JSON of the wrong shape into a refusal.

    Wrap only the parsing, or a bug of ours would be blamed on the user's file.
    """
    try:
        yield
    except _WRONG_SHAPE as error:
        raise Refusal(f"{source} cannot be read as {what}: {_in_words(error)[:200]}.") from None


@contextlib.contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Do as `well_formed` does, for a run folder's own files, which a resume can repair."""
    try:
        with well_formed(path, what):
            yield
    except Refusal as refusal:
        raise Damaged(path, str(refusal) if path.exists() else f"{path} is missing.") from None


def _in_words(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        return f"it lacks {key!r}"
    problem = first["msg"].removeprefix("Value error, ")
    return f"{key}: {problem}" if key else problem
