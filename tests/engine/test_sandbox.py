import contextlib
import os
import signal
from pathlib import Path

import pytest

from tests.support.banking import outputs
from tests.support.needs import needs
from tests.support.runner import until

pytestmark = needs("reference")


@needs("sandbox")
def test_the_shell_sees_no_key(bank, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    monkeypatch.setenv("MODEL_API_KEY", "sk-0123456789abcdef")
    [shown] = outputs(bank("terminal_use", calls=[("shell", {"command": "env"})]))
    assert "PATH=" in shown
    assert "SOME_TOKEN" not in shown
    assert "MODEL_API_KEY" not in shown


@needs("sandbox")
def test_a_failing_command_is_the_agents_and_a_failing_sandbox_is_not(
    bank, server, pytester, monkeypatch
):
    assert (
        "No such file"
        in outputs(bank("terminal_use", calls=[("shell", {"command": "cat nothing"})]))[0]
    )
    broken = pytester.mkdir("bin") / "srt"
    monkeypatch.setenv("PATH", f"{broken.parent}{os.pathsep}{os.environ['PATH']}")

    def break_it(seen):
        broken.write_text("#!/bin/sh\necho 'bwrap: no user namespaces' >&2; exit 1")
        broken.chmod(0o755)

    server.when("user", break_it)
    assert bank("terminal_use").record["fault"]["role"] == "sandbox"
    bank("terminal_use").refused("no user namespaces", "sandbox-runtime@0.0.23")


@needs("sandbox")
@pytest.mark.parametrize("flag", ["-n0", "-n2", "--taubench-concurrency=2"])
def test_an_interrupt_leaves_no_shell_folder(bank, pytester, flag):
    started = bank(
        "terminal_use_write",
        flag,
        calls=[("shell", {"command": "touch began; sleep 25"})],
        start=True,
    )
    until(lambda: list(pytester.path.glob("tmp/taubench-shell-*/*/knowledge_base/began")))
    os.kill(started.process.pid, signal.SIGTERM)
    assert started.wait().status == 2
    assert not list(pytester.path.glob("tmp/taubench-shell-*"))
    until(lambda: not commands_naming(f"{pytester.path}/tmp/taubench-shell-"), seconds=10)


def commands_naming(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] * (text.encode() in path.read_bytes())
    return found
