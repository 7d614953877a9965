import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.values import parse_tags
from tests.support.shared import read


@pytest.mark.parametrize(
    ("written", "tags"),
    [
        (["step=100", " commit = abc "], {"step": "100", "commit": "abc"}),
        ("step=1,lr=3e-4, note=a, b", {"step": "1", "lr": "3e-4", "note": "a, b"}),
        ("url=http://a.example/?b=c", {"url": "http://a.example/?b=c"}),
        ([{"step": 1, "tuned": True}, ["step=2"]], {"step": "2", "tuned": "true"}),
    ],
)
def test_tags_are_read(written, tags):
    assert parse_tags("tag", written) == tags


@pytest.mark.parametrize(
    "written",
    [
        "step",
        "step=",
        "=1",
        "a b=1",
        {"a": None},
        {"a": [1]},
        f"a={'x' * 201}",
        [f"t{n}=1" for n in range(51)],
    ],
)
def test_a_bad_tag_is_refused(written):
    with pytest.raises(Refusal, match="tag"):
        parse_tags("tag", written)


@given(st.lists(st.text("ab1=, .\n", max_size=12), max_size=4))
def test_what_is_read_can_be_stored_and_read_again(written):
    try:
        tags = parse_tags("tag", written)
    except Refusal:
        return
    assert parse_tags("tag", json.loads(json.dumps(tags))) == tags


def test_tags_survive_a_resume_a_merge_and_a_replay(run, taubench, pytester):
    config = {"model": "oracle", "limit": 2, "tag": {"step": 5, "team": "a"}}
    for part in (1, 2):
        shard = {"shard": f"{part}/2", "out": f"part{part}"}
        outcome = run(f"--taubench-tag=host={part},step=6", **config, **shard)
    assert "tags: step=6, team=a, host=2" in outcome.text
    resumed = run(**config | {"tag": "try=2"}, **shard, resume=True)
    assert resumed.ours["config"]["tag"] == {"step": "6", "team": "a", "host": "2", "try": "2"}
    taubench("merge", "part1", "part2", "--out=whole")
    merged = {"step": "6", "team": "a", "try": "2"}
    assert read(pytester.path / "whole/run.json")["config"]["tag"] == merged
    assert run(replay="whole", tag="team=b").ours["config"]["tag"] == merged | {"team": "b"}
