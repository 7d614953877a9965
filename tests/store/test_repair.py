"""A resume mends what the folder can derive, and nothing stored is replaced with less."""

import shutil

import pytest

from pytest_taubench.store.load import read_run
from pytest_taubench.store.repair import Repair
from tests.support.scenes import RUN
from tests.support.server import error
from tests.support.shared import read, write


def truncate(path):
    path.write_bytes(path.read_bytes()[:200])


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def empty_object(path):
    path.write_text("{}")


def without_messages(path):
    write(path, {key: value for key, value in read(path).items() if key != "messages"})


def of_another_task(path):
    shutil.copy(path.with_name("1.json"), path)


def without_settings(path):
    write(path, read(path) | {"config": {}, "usage": {"agent": 1}})


def conversations(folder):
    exported = read(folder / "tau2-results/retail.json")["simulations"]
    return [(each["id"], each["messages"]) for each in exported]


@pytest.mark.parametrize(
    ("damage", "names"),
    [
        (truncate, ["records/retail/0.json", "records/retail/19.json"]),
        (truncate, ["simulations/retail/0.json"]),
        (truncate, ["records/retail/0.json", "simulations/retail/0.json"]),
        (truncate, ["run.json", "tasks.json", "tau2-results/retail.json"]),
        (
            empty_object,
            ["run.json", "tasks.json", "records/retail/1.json", "simulations/retail/0.json"],
        ),
        (without_messages, ["simulations/retail/0.json"]),
        (of_another_task, ["simulations/retail/0.json", "records/retail/0.json"]),
        (without_settings, ["run.json", "records/retail/0.json"]),
        (remove, ["tasks.json"]),
        (remove, ["run.json"]),
        (remove, ["simulations"]),
        (remove, ["records"]),
        (remove, ["simulations", "records", "tasks.json"]),
    ],
    ids=lambda value: getattr(value, "__name__", None) or " ".join(value),
)
def test_what_the_folder_can_derive_is_put_back(first, damage, names):
    whole = read_run(first.folder)
    definitions, before = whole.definitions(), [whole.conversation(trial) for trial in whole.plan]
    for name in names:
        damage(first.folder / name)
    Repair(whole).apply(definitions)
    mended = read_run(first.folder)
    assert (mended.definitions(), mended.manifest.config) == (definitions, whole.manifest.config)
    assert [mended.conversation(trial) for trial in whole.plan] == before
    assert all(map(mended.is_played, whole.plan))
    lost = {
        trial
        for trial in whole.plan
        if {"records", f"records/retail/{trial.task_id}.json"} & {*names}
    }
    assert mended.records == {trial: whole.records[trial] for trial in {*whole.plan} - lost}


@pytest.mark.parametrize(
    ("damage", "names"),
    [
        (
            truncate,
            ["run.json", "tasks.json", "records/retail/19.json", "simulations/retail/0.json"],
        ),
        (remove, ["simulations", "records", "tasks.json"]),
    ],
    ids=["truncated", "removed"],
)
def test_a_resume_mends_the_folder_and_pays_for_nothing_twice(
    run, server, taubench, first, damage, names
):
    before = conversations(first.folder)
    for name in names:
        damage(first.folder / name)
    resumed = run(html="page.html", **RUN)
    assert (resumed.status, resumed.outcomes) == (1, first.outcomes), resumed.text
    assert not [seen for seen in server.seen if seen.in_simulation]
    assert resumed.summary["usage"] == first.summary["usage"]
    assert conversations(first.folder) == before
    assert all(read(record["simulation"]) for record in resumed.records.values())
    assert taubench("report", "run", "--fail-under=0.6", "--html=page.html").status == 0


def test_a_result_stands_when_its_conversation_is_lost_for_good(run, server, pytester, first):
    pytester.makeconftest("def pytest_taubench_check(result): assert result.messages")
    for name in ("simulations/retail/1.json", "tau2-results/retail.json"):
        truncate(first.folder / name)
    resumed = run(html="page.html", **RUN)
    assert (resumed.outcomes, server.started()) == (first.outcomes, [])
    assert "1 conversation could not be found (first retail-1)" in resumed.text
    assert [len(path.read_bytes()) for path in first.folder.glob("set-aside/**/*.json.1")] == [
        200
    ] * 2


def test_a_conversation_whose_grading_failed_comes_back_whole(run, server):
    server.when("judge", error(400, "no"))
    shutil.rmtree(run(**RUN).folder / "simulations")
    server.intercept, server.seen = lambda seen: None, []
    assert (run(**RUN).counts(), server.started()) == ((3, 0, 0), [])


def test_an_export_that_holds_more_than_the_folder_is_kept(run, first):
    before = (first.folder / "tau2-results/retail.json").read_bytes()
    for kind in ("records", "simulations"):
        remove(first.folder / kind / "retail/1.json")
    assert run("-k", "retail-0", **RUN).summary["missing"] == 1
    assert (first.folder / "set-aside/tau2-results/retail.json.1").read_bytes() == before


def test_a_refused_resume_mends_nothing(run, first):
    truncate(first.folder / "run.json")
    before = {path: path.read_bytes() for path in first.folder.rglob("*.json")}
    run(max_steps=9, **RUN).refused("max_steps was 200")
    run("-k", "retail-0", **RUN).refused("select the same 3 trials")
    assert {path: path.read_bytes() for path in first.folder.rglob("*.json")} == before


def test_a_manifest_is_not_rebuilt_around_other_tasks(run):
    config = {"model": "idle", "category": "airline", "task": "0,3", "out": "run", "resume": True}
    remove(run("-k", "airline-3", **config).folder / "run.json")
    run("-k", "airline-0", fail_under=1, **config).refused("-k 'airline-3'")


def test_with_nothing_to_say_what_was_run_the_step_that_helps_is_named(run, first):
    for name in ("run.json", "summary.json"):
        remove(first.folder / name)
    outcome = run(**RUN)
    outcome.refused("run.json is missing", "another --taubench-out")
    assert "--taubench-resume" not in outcome.text


def test_other_commands_point_at_the_resume(run, taubench, pytester):
    shards = [run(model="oracle", limit=2, shard=f"{n}/2").folder for n in (1, 2)]
    truncate(shards[1] / "simulations/retail/1.json")
    taubench("merge", *shards, "--out=whole").refused("1.json", "--taubench-resume")
    assert not (pytester.path / "whole/records").exists()
    remove(shards[1] / "simulations")
    taubench("merge", *shards, "--out=whole").refused("simulations is missing")
    run(replay=str(shards[1])).refused("simulations is missing")
    path = shards[0] / "records/retail/0.json"
    write(path, read(path) | {"usage": None})
    taubench("report", shards[0]).refused("0.json", "--taubench-resume")
