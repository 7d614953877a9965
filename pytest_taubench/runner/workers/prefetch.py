"""Playing trials ahead on threads, while pytest reports them one by one."""

import math
import threading
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from pytest_taubench.runner.workers.worker import TrialRunner
from pytest_taubench.schema.task import TrialKey

# Conversations that start together stay in step, and queue for the interpreter at every turn.
_STAGGER_SECONDS = 0.008
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class PrefetchJob:
    test_id: str
    trial: TrialKey
    fixtures: Hashable  # equal for tests that see the same wider-scoped fixtures


class Prefetcher:
    """Plays jobs ahead, each only while a test with the same fixtures has them set up."""

    def __init__(
        self,
        runner: TrialRunner,
        concurrency: int,
        jobs: Iterable[PrefetchJob],
        lead: float = math.inf,
    ) -> None:
        """It plays at most `lead` jobs from the one whose test pytest has reached."""
        self._runner, self._concurrency, self._lead = runner, concurrency, lead
        self._jobs = {job.test_id: job for job in jobs}
        self._changed = threading.Condition()
        self._queued: dict[str, PrefetchJob] = {}
        self._places: dict[str, int] = {}  # in the order of offering
        self._reached = 0
        self._playing: set[TrialKey] = set()
        self._live_fixtures: Hashable | None = None
        self._threads = 0

    def offer(self, test_ids: Iterable[str]) -> None:
        """Queue tests that this process will report, in the order to start them."""
        with self._changed:
            for test_id in filter(self._jobs.__contains__, test_ids):
                self._queued[test_id] = self._jobs[test_id]
                self._places.setdefault(test_id, len(self._places))
            self._start_threads()

    def is_playing(self, trial: TrialKey) -> bool:
        return trial in self._playing

    def wait_for(self, test_id: str, trial: TrialKey) -> None:
        """Wait for a test's trial. This is its set-up, so its wider fixtures are in place."""
        with self._changed:
            job = self._jobs.get(test_id)
            self._live_fixtures = job.fixtures if job else None
            self._reached = self._places.get(test_id, self._reached)
            self._start_threads()
            while trial in self._playing or (self._threads and test_id in self._queued):
                self._changed.wait(_POLL_SECONDS)
            self._queued.pop(test_id, None)

    def before_teardown(self, next_fixtures: Hashable | None) -> None:
        """Wait for the trials that are using the fixtures, unless the next test keeps those."""
        with self._changed:
            if self._live_fixtures is None or next_fixtures == self._live_fixtures:
                return
            self._live_fixtures = None
            while self._playing and not self._runner.is_cancelled:
                self._changed.wait(_POLL_SECONDS)

    def _start_threads(self) -> None:
        if self._live_fixtures is None:
            return
        wanted = min(self._concurrency, len(self._playing) + len(self._queued))
        for number in range(wanted - self._threads):
            self._threads += 1
            # Daemons, so that a request in flight cannot hold up an interrupted run.
            delay = number * _STAGGER_SECONDS
            threading.Thread(target=self._work, args=(delay,), daemon=True).start()

    def _work(self, delay: float) -> None:
        time.sleep(delay)
        while job := self._take_job():
            try:
                self._runner.ensure_result(job.trial, job.test_id)
            except BaseException:
                pass  # the test's own set-up asks again, and reports what it meets
            finally:
                with self._changed:
                    self._playing.discard(job.trial)
                    self._changed.notify_all()

    def _take_job(self) -> PrefetchJob | None:
        """Take the next job. None ends the calling thread."""
        with self._changed:
            job = None if self._runner.is_stopping else self._first_playable()
            if job:
                del self._queued[job.test_id]
                self._playing.add(job.trial)
            else:
                self._threads -= 1
                self._changed.notify_all()
            return job

    def _first_playable(self) -> PrefetchJob | None:
        for job in self._queued.values():
            if self._places[job.test_id] - self._reached >= self._lead:
                return None
            if job.fixtures == self._live_fixtures and job.trial not in self._playing:
                return job
        return None
