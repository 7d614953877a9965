"""Atomic writes and the user's cache."""

import base64
import contextlib
import glob
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from pytest_taubench._util.secrets import scrub, scrub_json


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that appears at `path` whole, or not at all."""
    if path.is_symlink():  # written through, as `open` would
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def remove_partials(path: Path) -> None:
    """Remove what a killed process left of its writes to this file."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(scrub(text).encode("utf-8", "backslashreplace"))


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    text = scrubbed_json(value, indent)
    with atomic(path) as file:
        file.write(text.encode())


def scrubbed_json(value: Any, indent: int | None = None) -> str:
    text = json.dumps(value, indent=indent)
    # A key is rare, and walking every document would be slow.
    return text if scrub(text) == text else json.dumps(scrub_json(value), indent=indent)


def cache_folder(name: str) -> Path:
    import platformdirs

    root = os.environ.get("TAUBENCH_CACHE_DIR") or platformdirs.user_cache_dir("pytest-taubench")
    return Path(root).absolute() / name


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock that guards `path`. The system frees it if the process dies."""
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f"{path.name}.lock")):
        yield


def pack_files(root: Path, paths: Iterable[Path]) -> dict[str, str]:
    """Encode files as text, by their relative paths, to send to another machine."""
    return {
        path.relative_to(root).as_posix(): base64.b64encode(path.read_bytes()).decode()
        for path in paths
    }


def unpack_files(root: Path, packed: dict[str, str]) -> None:
    for name, content in packed.items():
        with atomic(root / name) as file:
            file.write(base64.b64decode(content))
