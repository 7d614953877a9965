import json
import shutil

import pytest

from pytest_taubench.engine.inspection.installed import find_engine
from tests.support.banking import ARGUMENTS
from tests.support.protocols import Say
from tests.support.shared import read, write


@pytest.fixture
def fork(pytester):
    folder = pytester.path / "fork/tau2"
    package = find_engine().package
    shutil.copytree(package, folder, ignore=shutil.ignore_patterns("data", "voice"))
    for name in ("data", "voice"):
        if (package / name).exists():
            (folder / name).symlink_to(package / name)
    return folder


@pytest.fixture(scope="session")
def few_records(engines_data, tmp_path_factory):
    """The data, with only the records that airline's task 8 and retail's first six lead to.

    Without shortcuts, a trial loads its database five times.
    """
    folder = tmp_path_factory.mktemp("few-records")
    for part in ("user_simulator", "domains/airline", "domains/retail", "domains/telecom"):
        for path in (engines_data / "tau2" / part).glob("*.*"):
            link = folder / path.relative_to(engines_data)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    for domain, wanted in (("airline", slice(8, 9)), ("retail", slice(6))):
        path = folder / "tau2/domains" / domain / "db.json"
        database, kept = read(path), {}
        tasks = read(path.with_name("tasks.json"))[wanted]
        for _ in range(4):  # as from an order to its user, their other orders and those products
            named = json.dumps([tasks, kept])
            kept = {
                name: {key: record for key, record in table.items() if key in named}
                for name, table in database.items()
            }
        path.unlink()
        write(path, kept)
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
