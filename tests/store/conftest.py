import pytest

from tests.support.protocols import Say
from tests.support.scenes import RUN


@pytest.fixture
def first(run, server):
    """Retail 0 fails, and 1 and 19 pass, the last with a judge. Played again, all would pass."""
    server.when(
        "agent", lambda seen: Say("Hmm.") if "<<0>>" in seen.messages[2]["content"] else None
    )
    outcome = run(**RUN)
    assert outcome.counts() == (2, 1, 0)
    server.intercept, server.seen = lambda seen: None, []
    return outcome
