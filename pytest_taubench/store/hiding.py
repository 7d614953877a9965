"""Keeping the solutions that we have written from a search of an agent command's directory.

While a command runs, a JSON file stays in place with its text escaped, which every reader of JSON
undoes. Anything else lies in the user's state folder, behind a link that a search does not follow.
"""

import contextlib
import errno
import json
import os
import re
import shutil
import string
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import platformdirs

from pytest_taubench._util.documents import MEGABYTE, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import atomic, locked
from pytest_taubench.store import layout
from pytest_taubench.store.formats.folder import read_manifest
from pytest_taubench.store.spare_copies import begin_copies, end_copies

_FOLDERS = (layout.RECORDS, layout.SIMULATIONS, layout.EXPORTS, layout.SET_ASIDE, layout.REVIEWS)
# A failure's cause and its origin name the expected values.
_FILES = (layout.TASKS, layout.SUMMARY, layout.MARKDOWN, layout.SPREADSHEET)
_REPORTS = (".json", ".xml", ".html")
_DEPTH = 4
_OTHER_PEOPLES = ("node_modules", "site-packages", ".git")
_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in string.ascii_letters + string.digits}
_ESCAPED_START = re.compile(rb'[\s\[{]*"\\u00[3-7]')
_ESCAPED_RUN = re.compile(r"\\\\|(?:\\u00(?:3\d|[46][1-9a-f]|[57][\da]))+")


@contextlib.contextmanager
def solutions_hidden(directory: Path, own_folder: Path) -> Iterator[None]:
    """Hide them for the block. Of several runs, the last to leave puts everything back."""
    import fcntl  # a command needs a POSIX shell anyway

    hiding = _Hiding(directory.resolve(), own_folder.resolve())
    users = hiding.root / "in-use" / short_digest(str(hiding.directory))
    with contextlib.ExitStack() as held:
        try:
            hiding.root.mkdir(parents=True, exist_ok=True, mode=0o700)
            with locked(users):
                in_use = held.enter_context(users.open("w"))
                fcntl.flock(in_use, fcntl.LOCK_SH)

                @held.callback
                def leave() -> None:
                    with locked(users), contextlib.suppress(BlockingIOError), in_use:
                        fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        hiding.put_back()

                hiding.hide()
        except OSError as error:
            raise Refusal(
                f"cannot keep {error.filename} from the agent command's sight: {error.strerror}. "
                "Keep run folders and reports outside its working directory, or let "
                "XDG_STATE_HOME name a folder that can be written."
            ) from None
        yield


class _Hiding:
    def __init__(self, directory: Path, own_folder: Path) -> None:
        self.directory, self._own_folder = directory, own_folder
        self.root = platformdirs.user_state_path("pytest-taubench").resolve() / "hidden"
        if self.root.is_relative_to(directory):
            self.root = Path(tempfile.gettempdir(), f"pytest-taubench-{os.getuid()}").resolve()

    def hide(self) -> None:
        if self._own_folder.is_relative_to(self.directory):
            for name in (layout.RECORDS, layout.SIMULATIONS, layout.EXPORTS):
                (self._own_folder / name).mkdir(exist_ok=True)  # so that what comes is hidden too
        for path in self._candidates():
            if path.is_symlink():
                continue
            is_ours = path.is_dir() or _holds_solutions(path) or _is_our_report(path)
            if is_ours and (path.is_dir() or path.suffix != ".json"):
                self._move_out(path)
            elif is_ours:
                _rewrite(path, _escaped)

    def put_back(self) -> None:
        """Put back what is hidden, a killed run's too. What cannot be moved keeps its link."""
        for path in self._candidates():
            with contextlib.suppress(OSError, ValueError):
                if path.is_symlink():
                    if path.readlink().is_relative_to(self.root):
                        _move_back(path)
                elif path.is_file() and _ESCAPED_START.match(_start_of(path, 100)):
                    _rewrite(path, _unescaped)

    def _candidates(self) -> list[Path]:
        """List the parts of run folders and baselines, and any file that may be a report."""
        is_inside = self._own_folder.is_relative_to(self.directory)
        places = {self._own_folder: _is_run(self._own_folder)} if is_inside else {}
        for parent, folders, _ in os.walk(self.directory):
            here = Path(parent)
            places[here] = _is_run(here)
            passed_over = (*_OTHER_PEOPLES, *(_FOLDERS if places[here] else ()))
            passed_over += (layout.BASELINE_TRIALS,) if layout.is_baseline_folder(here) else ()
            is_deepest = len(here.relative_to(self.directory).parts) >= _DEPTH
            folders[:] = [] if is_deepest else [name for name in folders if name not in passed_over]
        found = []
        for place, is_run in places.items():
            if is_run and place != self._own_folder and _is_being_written(place):
                continue
            if layout.is_baseline_folder(place):
                found += layout.baseline_trial_paths(place)
            for path in place.iterdir():
                is_part = is_run and path.name in (*_FOLDERS, *_FILES)
                if is_part or (path.suffix in _REPORTS and path.is_file()):
                    found.append(path)
        return found

    def _move_out(self, path: Path) -> None:
        """Move it behind a link, to a new name, so that no link comes to mean another run's."""
        hidden = Path(tempfile.mkdtemp(dir=self.root), path.name)
        changes_disk = hidden.parent.stat().st_dev != path.stat().st_dev
        if path.is_dir() and (changes_disk or path.parent == self._own_folder):
            begin_copies(path)
        shutil.move(path, hidden)
        path.symlink_to(hidden)


def _move_back(link: Path) -> None:
    hidden, beside = link.readlink(), link.with_name(f".{link.name}.back")
    try:
        hidden.rename(beside)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # The link stays good until the copy is whole.
        if hidden.is_dir():
            shutil.copytree(hidden, beside, dirs_exist_ok=True)
        else:
            shutil.copy2(hidden, beside)
    link.unlink()
    beside.rename(link)
    shutil.rmtree(hidden.parent)
    end_copies(link)


def _is_run(folder: Path) -> bool:
    with contextlib.suppress(Refusal, OSError):
        return (folder / layout.MANIFEST).is_file() and bool(read_manifest(folder))
    return False


def _holds_solutions(path: Path) -> bool:
    trials = path.parent.parent
    if trials.name == layout.BASELINE_TRIALS and layout.is_baseline_folder(trials.parent):
        return True
    return path.name in _FILES and _is_run(path.parent)


def _is_our_report(path: Path) -> bool:
    """Whether it is a report of ours that has tau2's checks of the gold actions, or a page."""
    with contextlib.suppress(OSError):
        start = _start_of(path, 16 * MEGABYTE)
        first_trial = f'id="{layout.PAGE_DETAIL}0"'.encode()
        return (b"action_checks" in start or first_trial in start) and b"taubench" in start
    return False


def _start_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _is_being_written(folder: Path) -> bool:
    if not (folder / layout.LOCK).exists():
        return False
    with contextlib.suppress(filelock.Timeout), filelock.FileLock(folder / layout.LOCK, timeout=0):
        return False
    return True


def _rewrite(path: Path, change: Callable[[str], str]) -> None:
    before = path.stat()
    text = path.read_bytes().decode(errors="surrogateescape")
    if (changed := change(text)) != text:
        with atomic(path) as file:
            file.write(changed.encode(errors="surrogateescape"))
        path.chmod(before.st_mode)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _escaped(document: str) -> str:
    """Return the same JSON, with each letter and digit of its strings written by its number."""
    parts, is_in_a_string = re.split(r'(\\u.{4}|\\.|")', document), False
    for position, part in enumerate(parts):
        if part == '"':
            is_in_a_string = not is_in_a_string
        elif is_in_a_string and position % 2 == 0:
            parts[position] = part.translate(_ESCAPES)
    return "".join(parts)


def _unescaped(document: str) -> str:
    return _ESCAPED_RUN.sub(
        lambda found: found[0] if found[0] == "\\\\" else json.loads(f'"{found[0]}"'), document
    )
