import shutil

import pytest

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


@pytest.mark.parametrize("name", ["baseline.json", "summary.md", "tasks.json", "results.csv"])
def test_a_run_overwrites_no_file_of_the_users(run, taubench, pytester, name):
    config = {"model": "oracle", "limit": 1}
    shard = run(shard="1/1", **config)
    mine = pytester.mkdir("ci") / name
    mine.write_bytes(content := shard.report_path.read_bytes())
    for resume in (False, True):
        run(out="ci", baseline=str(mine), resume=resume, **config).refused(f"holds {name}")
        taubench("merge", shard.folder, "--out=ci").refused(f"holds {name}")
    assert mine.read_bytes() == content


def test_a_resume_overwrites_no_baseline_that_was_put_into_its_folder(run):
    config = {"model": "oracle", "limit": 1}
    mine = shutil.copy(run(**config).report_path, run(out="ci", **config).folder / "baseline.json")
    run(out="ci", resume=True, baseline=str(mine), **config).refused("would overwrite")
