import shutil

import pytest

from tests.support.runs import store_run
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
def test_a_merge_overwrites_no_file_of_the_users(taubench, tmp_path, name):
    shard = store_run(tmp_path / "shard", "p", shard="1/1").path
    (tmp_path / name).write_text("mine")
    taubench("merge", shard, f"--out={tmp_path}").refused(f"holds {name}")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("resume", [False, True])
def test_a_run_overwrites_no_file_of_the_users(run, pytester, first, resume):
    mine = shutil.copy(first.report_path, pytester.mkdir("ci") / "baseline.json")
    run(out="ci", baseline=str(mine), resume=resume).refused("holds baseline.json")
    assert mine.read_bytes() == first.report_path.read_bytes()


def test_a_resume_overwrites_no_baseline_that_was_put_into_its_folder(run):
    config = {"model": "oracle", "limit": 1}
    mine = shutil.copy(run(**config).report_path, run(out="ci", **config).folder / "baseline.json")
    run(out="ci", resume=True, baseline=str(mine), **config).refused("would overwrite")
