"""The example workflow, whose own scripts are run with a stand-in for `gh`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_taubench.config.resolve import resolve_settings
from tests.support.examples import EXAMPLES
from tests.support.needs import needs
from tests.support.shared import read

PATH = EXAMPLES / "release_gate/workflow.yml"
WORKFLOW = yaml.safe_load(PATH.read_text("utf-8"))
REPORT = WORKFLOW["env"]["REPORT"]
GH = """#!/bin/sh
case "$1 $2" in
  api*) cat released/list.json ;;
  "release download") cp "released/$3/$5" "$7" ;;
  "release create") mkdir "released/$3" && cp "$4" "released/$3" ;;
esac
"""


@pytest.fixture
def step(example, pytester, data):
    example("release_gate")
    pytester.mkdir("released")
    gh = pytester.mkdir("bin") / "gh"
    gh.write_text(GH)
    gh.chmod(0o755)
    common = {
        "PATH": os.pathsep.join(
            map(str, [gh.parent, Path(sys.executable).parent, os.environ["PATH"]])
        ),
        "FLAGS": f"--taubench-data={data} --taubench-limit=3",
        "MODEL_NAME": "oracle",
        "BUDGET": "1M-tokens",
        "REPORT": REPORT,
        "GITHUB_OUTPUT": "output",
    }

    def step(job, name, **variables):
        [script] = [
            s["run"] for s in WORKFLOW["jobs"][job]["steps"] if s.get("name", "").startswith(name)
        ]
        return subprocess.run(
            ["bash", "-ec", script], env=os.environ | common | variables
        ).returncode

    return step


def test_the_first_release_has_no_baseline_and_gives_pull_requests_one(step):
    for shard in "12":
        assert step("play", "Play", SHARD=shard) == 0
    assert step("release", "Gate") == 0
    assert step("release", "Release", GITHUB_REF_NAME="v1") == 0
    assert (read(REPORT)["taubench"]["summary"]["passed"], read(REPORT)["exitcode"]) == (24, 0)

    shutil.rmtree("runs")
    assert step("pull-request", "Fetch", BASELINE="v1") == 0
    assert step("pull-request", "Play", BASELINE="v1", MODEL_NAME="idle") == 1
    report = read("runs/sample/summary.json")
    assert (report["gate"]["verdict"], report["comparison"]["before"]) == ("unmet", 1)


@needs("jq")
def test_the_baseline_is_the_last_real_release_that_has_a_report(step, pytester):
    def release(tag, asset=REPORT, **flags):
        return {
            "tag_name": tag,
            "draft": False,
            "prerelease": False,
            "assets": [{"name": asset}],
        } | flags

    unfit = [release("v5", draft=True), release("v4", prerelease=True), release("v3", "other")]
    assert step("baseline", "Find") != 0  # GitHub did not answer, which is not "no baseline"
    for releases in ([], unfit, [*unfit, release("v2"), release("v1")]):
        (pytester.path / "released/list.json").write_text(json.dumps(releases))
        assert step("baseline", "Find") == 0
    assert (pytester.path / "output").read_text().split() == ["tag=", "tag=", "tag=v2"]


def test_each_job_restores_the_folder_that_it_saves():
    for job in ("pull-request", "play"):
        steps = {
            each["uses"].partition("@")[0]: each
            for each in WORKFLOW["jobs"][job]["steps"]
            if "uses" in each
        }
        restore, save = steps["actions/cache/restore"]["with"], steps["actions/cache/save"]
        assert (save["if"], save["with"]["path"]) == ("always()", restore["path"])
        assert save["with"]["key"] == restore["restore-keys"] + "${{ github.run_attempt }}"


def test_the_config_fixes_the_simulator():
    config = {"config": str(PATH.with_name("taubench.toml"))}
    assert resolve_settings(config, {"MODEL_NAME": "m"}, Path()).endpoints["user"].id == "gpt-5.2"


@needs("actionlint")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", PATH], check=True)
