import pytest

from tests.support.needs import needs
from tests.support.protocols import Say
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
    first = run(task="0,1,19")
    server.seen = []
    for source in (first.folder, first.folder / "tau2-results/retail.json"):
        again = run(replay=str(source), model=None, user_model=None, judge_model=None)
        assert (again.outcomes, server.seen) == (first.outcomes, [])
    server.when("harsh", lambda seen: Say(server.gold(seen).text.replace("true", "false")))
    harsh = run("-n2", replay=str(first.folder), judge_model=run.model("harsh"))
    assert (harsh.outcomes["retail-19"], {seen.model for seen in server.seen}) == (
        "failed",
        {"harsh"},
    )
    assert read(first.records["retail-19"]["simulation"])["reward_info"]["reward"] == 1


def test_replay_of_an_unfinished_run_is_not_green(run):
    first = run("-x", model="idle", task="9,10")
    again = run(replay=str(first.folder), judge_model=None)
    assert again.outcomes == {"retail-9": "failed", "retail-10": "error"}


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
