import contextlib
import os
import signal
from pathlib import Path

import pytest

from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runner import until

pytestmark = needs("reference")
QUERY = {"query": "credit card annual fee"}
ARGUMENTS = {
    "KB_search": QUERY,
    "KB_search_bm25": QUERY,
    "KB_search_dense": QUERY,
    "grep": {"pattern": "annual fee"},
    "shell": {"command": "grep -il 'annual fee' doc_* | head -3"},
}


@pytest.fixture
def bank(run, server, pytester, monkeypatch):
    """Runs one task whose agent makes `calls`, or else uses every retrieval tool on offer."""
    server.domain = "banking_knowledge"
    monkeypatch.setenv("TMPDIR", str(pytester.mkdir("tmp")))
    monkeypatch.setattr("tempfile.tempdir", None)

    def bank(variant, *flags, calls=None, start=False, **config):
        def search(seen):
            offered = [tool.get("function", tool)["name"] for tool in seen.body["tools"]]
            wanted = calls or [(name, ARGUMENTS[name]) for name in offered if name in ARGUMENTS]
            return Say(calls=wanted) if wanted and seen.own_turns == 1 else Say("Hmm.")

        server.when("agent", search)
        config = {
            "task": "task_001",
            "embedding_model": run.model("embedder"),
            "reranker_model": "reranker",
        } | config
        return (run.start if start else run)(*flags, retrieval_variant=variant, **config)

    return bank


def outputs(outcome):
    return [message["content"] for message in outcome.messages if message["role"] == "tool"]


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
