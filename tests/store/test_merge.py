import itertools
from pathlib import Path

import pytest

from pytest_taubench.store.baseline_copy import save_baseline_copy
from pytest_taubench.store.load import read_run
from tests.support.runs import store_run
from tests.support.scenes import IDLE


def test_merged_shards_give_the_unsharded_summary(run, taubench, pytester):
    config = {
        "model": "idle",
        "category": "airline,retail",
        "limit": 2,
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


@pytest.fixture
def shard(tmp_path, monkeypatch):
    """Stores one of two shards, which holds one task."""
    monkeypatch.chdir(tmp_path)
    numbers = itertools.count()

    def shard(part, letters="pf", **config):
        folder = tmp_path / f"{next(numbers)}/shard"
        return store_run(folder, {part: letters}, shard=f"{part}/2", **config)

    return shard


def test_only_the_shards_of_one_run_are_merged_and_each_once(shard, taubench):
    def merge(*shards):
        return taubench("merge", *(each.path for each in shards), "--out=whole")

    first, narrowed = shard(1), shard(2)
    narrowed.manifest.pytest_filters = ["-k 'shop-2'"]
    narrowed.save_manifest()
    merge(first).refused("shard 2/2 is missing")
    merge(first, shard(2), first).refused("overlap")
    merge(first, shard(2, max_steps=9)).refused("max_steps was 200")
    merge(first, narrowed).refused("the selection was []")
    assert merge(first, shard(2, "f-")).status == 2


def without_seconds(value):
    if isinstance(value, dict):
        return {key: without_seconds(item) for key, item in value.items() if key != "seconds"}
    return value


def test_the_order_of_shards_cannot_decide_a_verdict(shard, taubench):
    lenient, strict = shard(1, fail_under=["0.1"]).path, shard(2, fail_under=["0.9"]).path
    taubench("merge", lenient, strict, "--out=a").refused("other gates", "0.9")
    assert taubench("merge", strict, lenient, "--out=a", "--fail-under=0.1").status == 0
    based = shard(2, fail_under=["0.1"], baseline="a")
    save_baseline_copy(based, read_run(Path("a")))
    taubench("merge", lenient, based.path, "--out=b").refused("other gates", "baseline was null")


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
    config = IDLE | {"limit": 1, "fail_under": 1, "shard": "1/1", "out": "run"}
    assert run("test_own.py", apart=True, **config).status == 9
    assert taubench("report", "run").status == status
    assert taubench("merge", "run", "--out=whole").status == status
