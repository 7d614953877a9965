import shutil

import pytest

from pytest_taubench.store.load import read_run
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.scenes import HALF, gate_and_status, unmet
from tests.support.shared import RECORDED, read, write


@needs("recordings", "tau3-data")
@pytest.mark.parametrize(
    "path", sorted(RECORDED.glob("as-published/*.json")), ids=lambda path: path.stem
)
def test_replay_reads_every_published_format(run, server, path):
    record = run(
        replay=str(path), category=None, model=None, user_model=None, judge_model=None
    ).record
    assert (record["reward"], server.seen) == (
        read(path)["simulations"][0]["reward_info"]["reward"],
        [],
    )


def test_replay_grades_again_with_no_agent_or_user(run, server):
    server.when("agent", lambda seen: Say("") if "<<0>>" in seen.messages[2]["content"] else None)
    first = run(task="0,19")
    server.seen = []
    for source in (first.folder, first.folder / "tau2-results/retail.json"):
        again = run(replay=str(source), model=None, user_model=None, judge_model=None)
        assert (again.outcomes, server.seen) == (first.outcomes, [])
    server.when("harsh", lambda seen: Say(server.gold(seen).text.replace("true", "false")))
    harsh = run("-n1", replay=str(first.folder), judge_model=run.model("harsh"))
    assert (harsh.outcomes["retail-19"], {seen.model for seen in server.seen}) == (
        "failed",
        {"harsh"},
    )
    # A worker's failure too gives the command that shows it.
    assert f"show {harsh.folder} retail-19\n" in harsh.json["tests"][-1]["call"]["longrepr"]
    assert read(first.records["retail-19"]["simulation"])["reward_info"]["reward"] == 1


def test_the_replay_of_a_run_cut_short_meets_no_gate_and_its_report_is_no_baseline(run, taubench):
    cut = run("-x", **HALF)
    config = {"category": None, "judge_model": None, "fail_under": 0.5, "allow_errors": 2}
    replayed = run(replay=str(cut.folder), **config)
    assert (gate_and_status(replayed), unmet(replayed)) == (("inconclusive", 1), ["complete"])
    assert list(replayed.outcomes.values()) == ["passed", "passed", "failed", "error"]
    assert "holds only 3 of 4" in replayed.text
    taubench("compare", cut.report_path, cut.folder).refused("3 of 4")


def test_results_that_lost_most_simulations_are_no_whole_run(run, taubench):
    folder = run(model="oracle", task="0,1", trials=2).folder
    results = read(path := folder / "tau2-results/retail.json")
    for kept in ([0, 1], [0, 2]):  # of one task, and of each
        write(path, results | {"simulations": [results["simulations"][n] for n in kept]})
        assert read_run(path).gap == "holds only 2 of 4 trials"
        taubench("compare", path, folder).refused("2 of 4")
    replayed = run(replay=str(path), judge_model=None)
    assert (replayed.status, replayed.summary["pass_rate"]) == (1, 0.5)
    assert ("2 of 4 passed" in replayed.text, len(replayed.records)) == (True, 2)
    assert "To resume" not in replayed.text
    assert "gate inconclusive" in taubench("report", replayed.folder, "--fail-under=0.1").text


def test_a_replay_of_a_shard_meets_no_gate(run):
    shard = run(model="oracle", limit=2, shard="1/2").folder
    results = shard / "tau2-results/retail.json"
    moved = shutil.copy(results, "moved.json")
    assert unmet(run(replay=moved, judge_model=None, fail_under=1)) == ["complete"]
    write(results, {key: value for key, value in read(results).items() if key != "taubench"})
    for source in (shard, results):  # the second is as release 0.2 wrote it
        assert "shard 1/2" in read_run(source).gap


def test_a_replay_says_how_many_rewards_differ_from_the_stored_ones(run):
    path = run(model="oracle", task="0,1,5").folder / "tau2-results/retail.json"
    assert "rewards differ" not in run(replay=str(path), judge_model=None).text
    results = read(path)
    first, second, _ = results["simulations"]
    first["task_id"], second["task_id"] = second["task_id"], first["task_id"]
    write(path, results)
    outcome = run(replay=str(path), judge_model=None)
    assert "2 of 3 rewards differ from the stored ones" in outcome.text
    assert [outcome.records["retail-0"][key] for key in ("reward", "stored_reward")] == [0, 1]
