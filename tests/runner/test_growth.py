import pytest

from tests.support.shared import read

ORACLE = {"model": "oracle", "out": "run", "resume": True}


def test_more_trials_and_tasks_play_only_what_is_new(run, server, taubench):
    config = {"out": "run", "resume": True, "fail_under": 1}
    assert "second look" not in run(limit=2, **config).text
    run(limit=2, trials=2, **config)
    grown = run(limit=3, trials=2, **config)
    assert (grown.status, grown.counts(), len(server.started())) == (0, (6, 0, 0), 6)
    assert (grown.ours["run"]["grown_from"], grown.ours["run"]["reused"]) == ([2, 4], 4)
    assert grown.ours["run"]["subset"] == ["the first 3 of each domain"]
    for text in (grown.text, taubench("report", "run").text, run(limit=3, trials=2, **config).text):
        assert "grew from 2 to 4 to 6 trials, so this is a second look" in text
    assert len(read("run/tau2-results/retail.json")["tasks"]) == 3


@pytest.mark.parametrize(
    ("first", "then", "planned"),
    [
        ({"sample": 2}, {"sample": 5}, 5),
        ({"task": "3"}, {"limit": 4}, 4),
        ({"limit": 1}, {"limit": 1, "category": "airline,retail"}, 2),
    ],
)
def test_any_wider_choice_of_tasks_grows_a_run(run, first, then, planned):
    stored = run(**ORACLE, **first).summary["planned"]
    grown = run(**ORACLE, **then)
    assert (grown.counts(), grown.ours["run"]["reused"]) == ((planned, 0, 0), stored)


def test_a_run_neither_shrinks_nor_changes_as_it_grows(run):
    run(limit=2, trials=2, **ORACLE)
    stored = read("run/run.json")
    run(limit=3, **ORACLE).refused("trials was 2 and is now 1")
    run(limit=1, trials=3, **ORACLE).refused("limit was 2 and is now 1")
    run("-k", "retail-0", limit=2, trials=3, **ORACLE).refused("all that it has are selected too")
    run(limit=3, trials=2, max_steps=50, **ORACLE).refused("max_steps was 200")
    assert read("run/run.json") == stored


def test_grown_shards_merge_and_the_merge_notes_the_second_look(run, taubench):
    for trials in (1, 2):
        for part in (1, 2):
            run(limit=4, trials=trials, shard=f"{part}/2", **ORACLE | {"out": f"shard{part}"})
    merged = taubench("merge", "shard1", "shard2", "--out=whole")
    assert (merged.status, "grew from 4 to 8 trials" in merged.text) == (0, True)
