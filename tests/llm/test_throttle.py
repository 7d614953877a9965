import threading
import time

from tests.support.server import Http


def test_a_rate_limit_slows_the_whole_run_down(run, server):
    capacity, refused = threading.Semaphore(4), []

    def limited(seen):
        if not capacity.acquire(blocking=False):
            refused.append(seen)
            return Http(429, "slow down")
        time.sleep(0.02)
        return capacity.release()

    server.when("agent", limited)
    outcome = run(limit=48, concurrency=32, retry_seconds=10)
    assert outcome.counts() == (48, 0, 0)
    assert 0 < len(refused) < outcome.summary["usage"]["agent"]["requests"] / 2
