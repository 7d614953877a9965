import shutil

import pytest

from pytest_taubench.engine.inspection.installed import find_engine
from tests.support.banking import ARGUMENTS
from tests.support.protocols import Say


@pytest.fixture
def fork(pytester):
    folder = pytester.path / "fork/tau2"
    package = find_engine().package
    shutil.copytree(package, folder, ignore=shutil.ignore_patterns("data", "voice"))
    for name in ("data", "voice"):
        if (package / name).exists():
            (folder / name).symlink_to(package / name)
    return folder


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
