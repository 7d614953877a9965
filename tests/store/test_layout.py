import pytest

from tests.support.protocols import Say

RUN = {"task": "0,1,19", "out": "run", "resume": True}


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


def test_no_report_takes_the_place_of_a_stored_result(run, taubench, first):
    before = {path: path.read_bytes() for path in first.folder.parent.rglob("*.json")}
    exported = "run/tau2-results/retail.json"
    run("--json-report-file=run/run.json", **RUN).refused("overwrite")
    run("--junitxml=run/records/retail/0.json", baseline="run").refused("overwrite")
    run(replay=exported, html=exported).refused("overwrite")
    taubench("report", "run", report="run/summary.json").refused("overwrite")
    taubench("compare", first.report_path, "run", report=first.report_path).refused("overwrite")
    assert {path: path.read_bytes() for path in before} == before
    assert taubench("report", "run", report="run/results.json").status == 1
