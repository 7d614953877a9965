import pytest

from pytest_taubench.data.catalogue import read_definitions
from pytest_taubench.schema.domain import domain_named
from tests.support.needs import needs
from tests.support.scenes import collected


@pytest.mark.parametrize(
    ("flags", "config", "expected"),
    [
        (["-k", "retail-113 or retail-112"], {}, ["retail-112", "retail-113"]),
        (["-m", "airline"], {"category": " Retail, AIRLINE,retail", "limit": 1}, ["airline-0"]),
        (["--deselect=taubench::test_task[retail-0]"], {"limit": 2}, ["retail-1"]),
        (["taubench::test_task[retail-7]"], {}, ["retail-7"]),
        (
            [],
            {"category": "airline", "task": [1, "taubench_airline_75f2e7b3"]},
            ["airline-0", "airline-1"],
        ),
        (["--taubench-task=5, 3", "--taubench-task=3"], {}, ["retail-3", "retail-5"]),
        (["--taubench-shard=2/3"], {"limit": 6}, ["retail-1", "retail-4"]),
        ([], {"task_split": "test", "limit": 2}, ["retail-5", "retail-9"]),
    ],
)
def test_selection(run, flags, config, expected):
    assert collected(run, *flags, **config) == expected


@pytest.mark.parametrize(
    ("category", "split", "size"),
    [
        ("airline", "train", 30),
        ("retail", "test", 40),
        ("telecom-workflow", "small", 20),
        ("telecom", "full", 2285),
    ],
)
def test_splits(data, category, split, size):
    assert len(read_definitions(data, domain_named(category), split)) == size


def test_solo_narrows_all_with_a_warning(run):
    outcome = run(category="all", solo_mode=True, model="oracle", limit=1)
    assert list(outcome.ours["domains"]) == ["telecom", "telecom-workflow"]
    assert "narrows" in outcome.text


@needs("pypi-engine")
def test_all_is_refused_without_banking(run):
    run(category="all").refused("--taubench-category=airline,retail,telecom")


@needs("reference")
def test_all_with_another_split_names_banking(run):
    run(category="all", task_split="test").refused("banking_knowledge has only the split 'base'")


def test_a_test_id_names_its_task_unless_it_is_of_a_later_trial(run):
    run(model="oracle", task="retail-19-trial1", trials=2).refused("test_task[retail-19-trial1]")
    outcome = run(model="oracle", task=["retail-19", "taubench::test_task[retail-2]"])
    assert list(outcome.outcomes) == ["retail-2", "retail-19"]
