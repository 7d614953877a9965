import pytest

from tests.support.scenes import IDLE


def test_merged_shards_give_the_unsharded_summary(run, taubench, pytester):
    config = {
        "model": "idle",
        "category": "airline,retail",
        "limit": 7,
        "trials": 2,
        "fail_under": 0.3,
    }
    whole = run("--tb=no", **config)
    shards = [run("--tb=no", shard=f"{n}/3", **config).folder for n in (3, 1, 2)]
    merged = taubench("merge", *shards, "--out=merged", report=pytester.path / "merged.json")
    assert (merged.status, list(merged.records)) == (0, list(whole.records))
    for key in ("summary", "domains", "gate", "causes"):
        assert without_seconds(merged.ours[key]) == without_seconds(whole.ours[key])
    assert taubench("report", "merged", "--fail-under=0.9").status == 1
    taubench("merge", *shards, "--out=merged").refused("already holds a run")
    taubench("merge", *shards[:2], "--out=other").refused("shard 2/3 is missing")
    taubench("merge", *shards, shards[0], "--out=other").refused("overlap")
    other = run("--tb=no", shard="2/3", max_steps=9, **config).folder
    taubench("merge", *shards[:2], other, "--out=other").refused("max_steps was 200")
    cut = run("--tb=no", "-x", shard="2/3", **config).folder
    assert taubench("merge", *shards[:2], cut, "--out=cut").status == 2


def without_seconds(value):
    if isinstance(value, dict):
        return {key: without_seconds(item) for key, item in value.items() if key != "seconds"}
    return value


def test_the_order_of_shards_cannot_decide_a_verdict(run, taubench):
    def shard(part, *flags, **config):
        return run("--tb=no", *flags, shard=f"{part}/2", limit=4, **IDLE, **config).folder

    lenient, strict = shard(1, fail_under=0.1), shard(2, fail_under=0.9)
    taubench("merge", lenient, strict, "--out=a").refused("other gates", "0.9")
    assert taubench("merge", strict, lenient, "--out=a", "--fail-under=0.1").status == 0
    based = shard(2, fail_under=0.1, baseline=str(run(limit=4, **IDLE).folder))
    taubench("merge", lenient, based, "--out=b").refused("other gates", "baseline was null")
    narrowed = shard(2, "-k", "airline-1", fail_under=0.1)
    taubench("merge", lenient, narrowed, "--out=b").refused("the selection was []")


def test_shards_that_asked_a_model_at_two_addresses_name_both(run, server, servers, taubench):
    other = servers()
    first = run(limit=2, shard="1/2").folder
    second = run(limit=2, shard="2/2", model={"id": "agent", "base_url": other.url}).folder
    merged = taubench("merge", first, second, "--out=whole")
    assert f"{server.url} (shard 1/2) and {other.url} (shard 2/2)" in merged.text


def test_a_shard_that_lacked_the_checks_is_not_green_in_the_merge(run, pytester, taubench):
    config = {"model": "oracle", "limit": 2, "fail_under": 0.5}
    unchecked = run(shard="1/2", **config).folder
    pytester.makeconftest("def pytest_taubench_check(result): pass")
    checked = run(shard="2/2", **config).folder
    assert taubench("merge", unchecked, checked, "--out=whole").status == 2
    assert run(out="whole", resume=True, **config).status == 0


@pytest.mark.parametrize(("own_test", "status"), [("assert False", 1), ("pass", 2)])
def test_a_shard_that_was_killed_is_not_green(run, pytester, taubench, own_test, status):
    pytester.makepyfile(test_own=f"def test_own(): {own_test}")
    pytester.makeconftest("""
        import os, pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_runtestloop():
            yield
            os._exit(9)
    """)
    config = {"model": "oracle", "limit": 1, "fail_under": 1, "shard": "1/1", "out": "run"}
    assert run("test_own.py", apart=True, **config).status == 9
    assert taubench("report", "run").status == status
    assert taubench("merge", "run", "--out=whole").status == status
