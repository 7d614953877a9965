import shutil

import pytest

from tests.support.protocols import Say
from tests.support.runner import Outcome
from tests.support.scenes import RUN


@pytest.fixture(scope="session")
def _first_run():
    return {}


@pytest.fixture
def first(run, server, _first_run, tmp_path_factory):
    """A copy of a run in which retail 0 fails, and 1 and 19 pass, the last with a judge.

    Played again, all would pass.
    """
    here = run.pytester.path
    if not _first_run:
        server.when(
            "agent", lambda seen: Say("Hmm.") if "<<0>>" in seen.messages[2]["content"] else None
        )
        played = run(**RUN)
        assert played.counts() == (2, 1, 0)
        server.intercept, server.seen = lambda seen: None, []
        kept = shutil.move(played.folder, tmp_path_factory.mktemp("first"))
        _first_run.update(folder=kept, report=played.report_path.read_text(), place=str(here))
    shutil.copytree(_first_run["folder"], here / "run")
    (here / "first.json").write_text(_first_run["report"].replace(_first_run["place"], str(here)))
    return Outcome(1, "", here / "first.json")
