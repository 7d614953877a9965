"""Keeping the solutions that we have written out of an agent command's working directory.

While a command runs there, each such file lies in the user's state folder, with a link in its
place. Every path still works, and a search of the directory does not follow the links.
"""

import contextlib
import errno
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

import filelock
import platformdirs

from pytest_taubench._util.documents import MEGABYTE, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import locked
from pytest_taubench.store import layout
from pytest_taubench.store.reader import read_manifest

_WITH_SOLUTIONS = (layout.TASKS, layout.RECORDS, layout.SIMULATIONS, layout.EXPORTS)
_DEPTH = 4
_OTHER_PEOPLES = ("node_modules", "site-packages", ".git")
_REPORTS = (".json", ".xml", ".html")


@contextlib.contextmanager
def solutions_hidden(directory: Path, own_folder: Path) -> Iterator[None]:
    """Several runs may be inside at once. The last to leave puts everything back."""
    import fcntl  # a command needs a POSIX shell anyway

    directory, own_folder = directory.resolve(), own_folder.resolve()
    place = _hiding_place(directory)
    with contextlib.ExitStack() as held:
        try:
            (place / "files").mkdir(parents=True, exist_ok=True, mode=0o700)
            in_use = held.enter_context((place / "in-use").open("w"))

            def leave() -> None:
                with locked(place / "files"), contextlib.suppress(BlockingIOError), in_use:
                    fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _put_back_all(directory, place, own_folder)

            held.callback(leave)
            with locked(place / "files"):
                fcntl.flock(in_use, fcntl.LOCK_SH)
                for path in _with_solutions(directory, own_folder):
                    _hide(path, place / "files" / quote(str(path.relative_to(directory)), safe=""))
        except OSError as error:
            raise Refusal(
                f"cannot move {error.filename} out of the agent command's sight: {error.strerror}. "
                "Keep run folders and reports outside its working directory, or let "
                "XDG_STATE_HOME name a folder that can be written."
            ) from None
        yield


def _hiding_place(directory: Path) -> Path:
    root = platformdirs.user_state_path("pytest-taubench").resolve()
    if root.is_relative_to(directory):
        root = Path(tempfile.gettempdir(), f"pytest-taubench-{os.getuid()}")
    return root / "hidden" / short_digest(str(directory))


def _with_solutions(directory: Path, own_folder: Path) -> list[Path]:
    """The own run's need not exist yet."""
    found = []
    if own_folder.is_relative_to(directory):
        found += [own_folder / name for name in _WITH_SOLUTIONS]
    for parent, folders, files in os.walk(directory):
        here = Path(parent)
        is_deepest = len(here.relative_to(directory).parts) >= _DEPTH
        folders[:] = [] if is_deepest else [name for name in folders if name not in _OTHER_PEOPLES]
        if here == own_folder or (layout.MANIFEST in files and _is_our_run(here)):
            folders[:] = [name for name in folders if name not in _WITH_SOLUTIONS]
            if here == own_folder or not _is_being_written(here):
                parts = (here / name for name in (*_WITH_SOLUTIONS, layout.SET_ASIDE))
                found += filter(Path.exists, parts)
        found += filter(_is_our_report, (here / name for name in files if name.endswith(_REPORTS)))
    return [path for path in dict.fromkeys(found) if not path.is_symlink()]


def _is_our_run(folder: Path) -> bool:
    with contextlib.suppress(Refusal):
        return bool(read_manifest(folder))
    return False


def _is_our_report(path: Path) -> bool:
    """One that has tau2's checks of the gold actions."""
    if not path.is_file():  # a pipe would never answer
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(16 * MEGABYTE)
        return b"action_checks" in start and (b"taubench::" in start or b"taubench_reward" in start)
    return False


def _is_being_written(folder: Path) -> bool:
    if not (folder / layout.LOCK).exists():
        return False
    with contextlib.suppress(filelock.Timeout), filelock.FileLock(folder / layout.LOCK, timeout=0):
        return False
    return True


def _hide(path: Path, hidden: Path) -> None:
    if hidden.exists():  # a killed run left it, and something else has taken its place since
        hidden.rename(Path(tempfile.mkdtemp(dir=hidden.parents[1], prefix="replaced-"), path.name))
    if not path.exists():
        hidden.mkdir()
    elif not _renamed(path, hidden):
        # Another disk may not outlive this run, as a container's does not.
        with tarfile.open(_archive_of(path), "w:gz", compresslevel=1) as archive:
            archive.add(path, path.name)
        _copy(path, hidden)
        _remove(path)
    path.symlink_to(hidden)


def _put_back_all(directory: Path, place: Path, own_folder: Path) -> None:
    """What cannot be moved stays behind its link."""
    for hidden in (place / "files").iterdir():
        path = directory / unquote(hidden.name)
        with contextlib.suppress(OSError):
            is_taken = path.readlink() != hidden if path.is_symlink() else path.exists()
            if is_taken or not path.parent.exists():
                continue
            is_anothers = path.parent != own_folder and layout.is_run_folder(path.parent)
            if is_anothers and _is_being_written(path.parent):
                continue
            _put_back(hidden, path)


def _put_back(hidden: Path, path: Path) -> None:
    beside = path.with_name(f".{path.name}.back")
    if not _renamed(hidden, beside):
        _copy(hidden, beside)
    path.unlink(missing_ok=True)
    beside.rename(path)
    _remove(hidden)
    _archive_of(path).unlink(missing_ok=True)


def _archive_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.hidden.tar.gz")


def _renamed(source: Path, target: Path) -> bool:
    """False if they are on different disks."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
