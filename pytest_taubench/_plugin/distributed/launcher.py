"""Stands in for a worker's Python: `launcher.py SOCKET ARGUMENTS`. See `forkserver.py`."""

import contextlib
import json
import os
import signal
import socket
import sys


def main() -> None:
    address, *python_arguments = sys.argv[1:]
    given = [dict(os.environ), os.getcwd(), python_arguments]  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
        server.connect(address)
        socket.send_fds(server, [b"!"], [0, 1, 2])
        server.sendall(json.dumps(given).encode() + b"\n")
        if server.recv(1):
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)  # the worker gets them too, and cleans up
            with contextlib.suppress(OSError):
                server.recv(1)
            return
    os.execv(sys.executable, [sys.executable, *python_arguments])


if __name__ == "__main__":
    main()
