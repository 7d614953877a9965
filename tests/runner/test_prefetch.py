import threading

from pytest_taubench.runner.workers.prefetch import Prefetcher, PrefetchJob
from tests.support.runner import until
from tests.support.runs import TASKS


class Runner:
    """Its trials end only in pairs, so they must be in flight together."""

    is_stopping = is_cancelled = False

    def __init__(self):
        self.played, self._pair = [], threading.Barrier(2)

    def ensure_result(self, task, test_id):
        self._pair.wait(30)
        self.played.append(test_id)


def prefetcher_of(runner, fixtures, **limits):
    jobs = [
        PrefetchJob(task.task_id, task, each) for task, each in zip(TASKS, fixtures, strict=True)
    ]
    prefetcher = Prefetcher(runner, 2, jobs, **limits)
    prefetcher.offer(["0", "1", "2", "3", "a test that may not be prefetched"])
    return prefetcher


def test_trials_are_played_together_and_only_while_their_fixtures_are_set_up():
    runner = Runner()
    prefetcher = prefetcher_of(runner, ["module a", "module a", "module b", "module b"])
    prefetcher.wait_for("0", TASKS[0])
    prefetcher.before_teardown("module b")
    assert sorted(runner.played) == ["0", "1"]
    prefetcher.wait_for("2", TASKS[2])
    prefetcher.before_teardown(None)
    assert sorted(runner.played) == ["0", "1", "2", "3"]


def test_the_lead_counts_from_the_test_that_pytest_has_reached_though_it_passed_one_over():
    runner = Runner()
    prefetcher = prefetcher_of(runner, "aaaa", lead=2)
    for place, played in [(0, ["0", "1"]), (2, ["0", "1", "2", "3"])]:
        prefetcher.wait_for(str(place), TASKS[place])
        until(lambda: not prefetcher._threads)
        assert sorted(runner.played) == played


def test_nothing_is_begun_once_the_run_is_stopping():
    runner = Runner()
    runner.is_stopping = True
    prefetcher_of(runner, "aaaa").wait_for("0", TASKS[0])
    assert not runner.played
