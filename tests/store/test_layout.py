from tests.support.scenes import RUN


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
