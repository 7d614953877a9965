"""Temporary folders that a later run can remove, if their owner was killed."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import filelock

_PREFIX = "taubench-"
_LOCK = ".lock"
_LOCK_TAKEN = ".owned"  # made after it, so that a folder just made is never taken for abandoned


class ScratchFolder:
    def __init__(self, purpose: str) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{purpose}-"))
        self._lock = _lock_of(self.path)
        self._lock.acquire()  # the system frees it if this process dies
        (self.path / _LOCK_TAKEN).touch()

    def remove(self) -> None:
        _remove(self.path)
        self._lock.release()


def remove_abandoned() -> None:
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK_TAKEN}"):
        folder = marker.parent
        # A lock that is held raises an OSError too.
        with contextlib.suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                with _lock_of(folder):
                    _remove(folder)


def _lock_of(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / _LOCK, timeout=0, thread_local=False)


def _remove(folder: Path) -> None:
    for parent, folders, _ in os.walk(folder):  # an agent's shell may have made some unreadable
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
