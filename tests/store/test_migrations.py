"""What each release stored, in `tests/stored/`, still serves for all that it did."""

import shutil

import pytest

from pytest_taubench import load_run
from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.secrets import scrub
from pytest_taubench.analysis.baseline import mismatches
from pytest_taubench.config.agent_command import parse_command
from pytest_taubench.reports.marks import marks_of
from pytest_taubench.schema.manifest import NODE_IDS
from pytest_taubench.store.baseline_copy import read_baseline_copy
from pytest_taubench.store.formats.folder import read_folder
from pytest_taubench.store.formats.migrations import parse_manifest
from tests.support.shared import IS_REFERENCE, RELEASED_RUN, ROOT, read, write

STORED = ROOT / "tests/stored"


@pytest.fixture(params=["0.1", "0.2"])
def released(request, pytester):
    """Two shards of oracle's, and a run of idle's that -x stopped, with a copy of a baseline."""
    shutil.copytree(STORED / request.param, pytester.path, dirs_exist_ok=True)
    return pytester.path


@pytest.mark.parametrize(
    "stored",
    [RELEASED_RUN, *sorted(STORED.glob("0.*/*/"))],
    ids=lambda path: "/".join(path.parts[-2:]),
)
def test_a_run_opens_whole(stored):
    before, report = read(stored / "summary.json"), load_run(stored).report
    assert report.summary.model_dump().items() >= before["summary"].items()
    assert (report.gate and report.gate.met) == (before["gate"] and before["gate"]["met"])
    assert [cause.cause for cause in report.causes] == [each["cause"] for each in before["causes"]]
    assert "unknown" not in [cause.kind for cause in report.causes]


def test_shards_merge_and_runs_are_baselines_in_each_form(released, taubench):
    assert taubench("merge", "shard-1", "shard-2", "--out=merged", "--fail-under=1").status == 0
    for form in ("stopped", "stopped.json", "stopped/tau2-results/smart_lock.json"):
        assert "it measured only 1 of 2" in taubench("compare", form, "merged").text
        compared = taubench(
            "compare", form, "merged", "--accept-baseline", report=released / "r.json"
        )
        assert [task["name"] for task in compared.ours["comparison"]["fixed"]] == [
            "smart_lock-dead_battery"
        ]


def test_a_baselines_copy_still_guards_the_conditions_that_it_stored_in_words(released):
    baseline, run = read_baseline_copy(released / "stopped"), read_folder(released / "stopped")
    assert baseline.conditions.keys() <= run.conditions.keys()
    run.manifest.dataset.parts["user_simulator"] = "other"
    [mismatch] = mismatches(baseline, run.manifest)
    assert mismatch.startswith("data (user_simulator) was")


def test_a_run_replays(run, released, own_domain):
    replayed = run(replay="stopped", category=None, judge_model=None)
    assert (replayed.counts(), replayed.ours["run"]["rewards_changed"]) == ((0, 1, 1), 0)


def test_a_run_resumes_against_its_copy_of_a_baseline(run, released, own_domain):
    config = {"category": "smart_lock", "limit": 2, "model": "idle"}
    if IS_REFERENCE:  # the samples were played on the PyPI engine, and its data
        here, stored = read(run(**config).folder / "run.json"), read("stopped/run.json")
        stored["engine"] |= {key: here["engine"][key] for key in stored["engine"]}
        stored["dataset"] |= {key: here["dataset"][key] for key in stored["dataset"]}
        write("stopped/run.json", stored)
    resumed = run(out="stopped", resume=True, **config)
    assert (resumed.counts(), resumed.ours["run"]["reused"]) == ((0, 2, 0), 1), resumed.text
    assert len(resumed.ours["comparison"]["broke"]) == 2
    assert read("stopped/baseline.json")["created"] != ""


def test_a_stored_record_means_the_same_in_any_words(released):
    path = released / "stopped/records/smart_lock/dead_battery.json"
    notes = ["the simulator ended the conversation early, calling it out of scope", "a remark"]
    write(path, read(path) | {"notes": notes})

    def meaning():
        run = load_run("stopped")
        [record], [turns] = run.records, run.conversations.values()
        marks = [(mark.turn, mark.contrasts) for mark in marks_of(record, turns)]
        return run.summary.ended_early, record.note_kinds, record.cause_kind, marks

    before, reworded = meaning(), load_run("stopped").records[0]
    assert before[:3] == (1, ["ended_early", "other"], "write_never_made")
    reworded.notes, reworded.explanation.cause = ["one", "two"], "three"
    write(path, reworded.model_dump())
    assert meaning() == before


def test_a_command_that_was_stored_whole_gets_the_digest_that_a_resume_gives_it():
    command, stored = "true -u bob:hunter2hunter2", read(STORED / "0.2/stopped/run.json")
    stored["config"]["agent_command"] = command
    manifest = parse_manifest(stored)
    assert "hunter2" not in manifest.model_dump_json()
    assert manifest.agent_digest == short_digest(scrub(parse_command("", command)))


def test_what_a_manifest_said_only_in_words_is_read_as_state():
    worded = {
        "subset": ["the first 2 of each domain", "--lf"],
        "pytest_filters": ["the node ids given"],
        "failed_tests": ["test_a.py::test_a", "taubench::test_task[retail-0] (teardown)"],
    }
    manifest = parse_manifest(read(STORED / "0.2/stopped/run.json") | worded)
    assert (manifest.picked_by, manifest.pytest_filters) == ("--lf", [NODE_IDS])
    assert manifest.failed_tests == ["test_a.py::test_a"]
    assert manifest.failed_teardowns == ["taubench::test_task[retail-0]"]
