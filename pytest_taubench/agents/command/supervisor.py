"""Runs an agent's command, and sees that nothing which it starts outlives it or the run.

`python supervisor.py COMMAND` exits with the command's status. It ends the command when its own
input has a byte or closes, which it does even if pytest is killed. It imports nothing of ours.
"""

import contextlib
import ctypes
import glob
import os
import signal
import sys
import threading
import time

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_OBEY = 2.0


def main() -> None:
    if sys.platform == "linux":  # orphans become our children, even those in another session
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ending = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: ending.set())
    shell = os.posix_spawn(
        "/bin/sh",
        ["sh", "-c", sys.argv[1]],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
    )
    threading.Thread(target=_watch_input, args=(ending,), daemon=True).start()
    threading.Thread(target=_end_all, args=(shell, ending), daemon=True).start()
    status = 0
    with contextlib.suppress(ChildProcessError):  # once none is left
        while True:
            child, wait_status = os.wait()
            if child == shell:
                status = os.waitstatus_to_exitcode(wait_status)
                ending.set()
    _send(-shell, signal.SIGKILL)  # where orphans are not ours to wait for
    os._exit(status if status >= 0 else 128 - status)


def _watch_input(ending: threading.Event) -> None:
    os.read(0, 1)
    ending.set()


def _end_all(group: int, ending: threading.Event) -> None:
    """Signal every process once `ending` is set, repeatedly, since each may leave us children."""
    ending.wait()
    deadline, asked = time.monotonic() + _SECONDS_TO_OBEY, set()
    while True:
        for target in [-group, *_children_outside(group)]:
            if time.monotonic() > deadline:
                _send(target, signal.SIGKILL)
            elif target not in asked:
                _send(target, signal.SIGTERM)
                asked.add(target)
        time.sleep(0.02)


def _children_outside(group: int) -> list[int]:
    found = []
    for listing in glob.glob("/proc/self/task/*/children"):  # noqa: PTH207 (pathlib loads slowly)
        with contextlib.suppress(OSError), open(listing) as file:  # noqa: PTH123
            found += [
                child for child in map(int, file.read().split()) if os.getpgid(child) != group
            ]
    return found


def _send(target: int, number: int) -> None:
    """Signal a process or, if the target is negative, a process group."""
    with contextlib.suppress(OSError):
        os.kill(target, number)


if __name__ == "__main__":
    main()
