"""Ceilings, and finding a server's rate: on a simulated clock, and then over HTTP."""

import bisect
import itertools
import math
import random
import threading
import time

import pytest

from benchmarks.limits import Bucket, FixedWindow, SlidingWindow
from pytest_taubench.llm.pacing.pacer import Pacer, Ticket
from pytest_taubench.llm.servers import Servers
from tests.support.server import Http, error
from tests.support.settings import resolve
from tests.support.traffic import simulate


def fullest_minute(traffic, weight):
    times = [at for at, _ in traffic.accepted]
    sums = [0, *itertools.accumulate(weight(tokens) for _, tokens in traffic.accepted)]
    return max(sums[bisect.bisect_left(times, at + 60)] - sums[n] for n, at in enumerate(times))


def test_rpm_is_kept_in_every_minute_and_used():
    traffic = simulate(lambda now: None, 500, rpm=120)
    assert 114 <= fullest_minute(traffic, lambda tokens: 1) <= 120


@pytest.mark.parametrize("seed", range(3))
def test_tpm_is_kept_in_every_minute_and_used(seed):
    traffic = simulate(lambda now: None, 300, tpm=200_000, seed=seed)
    assert 180_000 <= fullest_minute(traffic, lambda tokens: tokens) <= 200_000


def test_a_request_larger_than_tpm_still_gets_its_turn():
    assert len(simulate(lambda now: None, 3, tpm=1000).accepted) == 3


@pytest.mark.parametrize(
    "retry_after", [lambda s: s, math.ceil, lambda s: 0], ids=["exact", "rounded", "none"]
)
@pytest.mark.parametrize(
    ("kind", "arguments", "requests"),
    [
        (Bucket, (20, 2), 400),
        (Bucket, (20, 5), 400),
        (Bucket, (1, 3), 200),
        (Bucket, (60, 5), 900),
        (FixedWindow, (20, 2), 400),
        (FixedWindow, (500, 60), 2500),
        (SlidingWindow, (500, 60), 2500),
    ],
)
def test_most_of_a_servers_rate_is_used_with_few_refusals(kind, arguments, requests, retry_after):
    limit = kind(*arguments)
    traffic = simulate(limit.admit, requests, retry_after=retry_after)
    last_at = traffic.accepted[-1][0]
    assert (requests - limit.burst) / last_at >= 0.8 * limit.rate
    assert (traffic.refused < requests / 3, traffic.given_up) == (True, 0)


@pytest.mark.parametrize("preflight", [[-1.0], [-1.6, -0.8], [-1.8, -1.2, -0.6]])
@pytest.mark.parametrize(
    ("arguments", "requests"), [((40, 2), 664), ((60, 60), 600), ((500, 60), 5000)]
)
def test_the_preflights_requests_are_not_taken_for_a_sliding_windows_rate(
    arguments, requests, preflight
):
    window = SlidingWindow(*arguments)
    for at in preflight:
        window.admit(at)
    traffic = simulate(window.admit, requests)
    assert (requests - window.burst) / traffic.accepted[-1][0] >= 0.8 * window.rate
    assert traffic.refused < requests / 3


@pytest.mark.parametrize("limit", [Bucket(20, 5), FixedWindow(40, 2), SlidingWindow(40, 2)])
def test_the_rate_recovers_when_another_client_stops_using_it(limit):
    left_over = Bucket(0.5, 1)
    traffic = simulate(lambda now: (left_over if now < 10 else limit).admit(now), 2400)
    assert len(traffic.accepted) / (traffic.accepted[-1][0] - 10) >= 0.8 * limit.rate


@pytest.mark.parametrize("seed", range(10))
def test_no_request_starves_while_others_are_served(seed):
    assert simulate(FixedWindow(20, 2).admit, 300, retry_seconds=4, seed=seed).given_up == 0


def test_refusals_that_ignore_our_rate_do_not_bring_the_run_to_a_halt():
    chance = random.Random(1)
    traffic = simulate(lambda now: 0 if chance.random() < 0.2 else None, 2000)
    assert traffic.rate > 128 / 4  # 128 a second is all that 64 conversations can ask


def test_a_server_that_serves_nobody_is_given_up_on():
    assert simulate(lambda now: 1, 64).given_up == 64


def test_a_dead_workers_place_in_the_line_is_forgotten():
    pacer = Pacer(rpm=60, tpm=None, retry_seconds=1)
    assert pacer.permit(Ticket("first", 1), 0).is_given
    assert not pacer.permit(Ticket("dead", 1), 0).is_given
    assert [pacer.permit(Ticket("next", 1), now).is_given for now in (2, 4)] == [False, True]


def test_roles_share_a_ceiling_only_on_one_model_at_one_endpoint():
    config = {
        "model": {"id": "a", "base_url": "http://localhost/v1", "rpm": 1},
        "user_model": {"api_protocol": "anthropic"},
        "judge_model": {"id": "b", "base_url": "http://localhost/v1"},
    }
    servers = Servers(resolve(config).endpoints.values(), 1)
    permits = [servers.permit(role, Ticket(role, 1)) for role in ("agent", "user", "judge")]
    assert [permit.is_given for permit in permits] == [True, False, True]


@pytest.mark.parametrize("ceiling", [{"rpm": 1200}, {"tpm": 132_000}])  # 110 tokens a request
@pytest.mark.slow
def test_a_ceiling_holds_across_workers(run, server, ceiling):
    outcome = run("-n2", limit=16, concurrency=8, model=run.model("agent", **ceiling))
    assert outcome.counts() == (16, 0, 0)
    times = [seen.at for seen in server.asked("agent")]
    assert times[-1] - times[0] >= 0.8 * (len(times) - 1) / 20


def test_a_ceiling_that_holds_a_run_up_is_named(run):
    outcome = run(task="0", timeout=0.5, model=run.model("agent", tpm=100))
    assert "held back by tpm = 100" in outcome.record["fault"]["message"]
    assert "within tpm = 100" in outcome.text
    assert "To limit requests, give rpm" in outcome.text


@pytest.mark.parametrize("flags", [[], ["-n2"]])
@pytest.mark.slow
def test_throttling_makes_no_task_an_error(run, server, flags):
    window, lock, refused = FixedWindow(20, 0.5), threading.Lock(), itertools.count()

    def limited(seen):
        with lock:
            closed_for = window.admit(time.monotonic())
        if closed_for is None:
            return None
        next(refused)
        return Http(429, "slow down", {"Retry-After": f"{closed_for:.3f}"})

    server.when("agent", limited)
    outcome = run(*flags, limit=32, concurrency=32, retry_seconds=2)
    assert outcome.counts() == (32, 0, 0)
    assert next(refused) < outcome.summary["usage"]["agent"]["requests"]


@pytest.mark.parametrize(
    "refusal", [Http(429, "slow down"), error(500, "Context size has been exceeded.")]
)
@pytest.mark.slow
def test_a_server_with_few_slots_slows_the_whole_run_down(run, server, refusal):
    capacity, refused = threading.Semaphore(4), []

    def limited(seen):
        if not capacity.acquire(blocking=False):
            refused.append(seen)
            return refusal
        time.sleep(0.02)
        return capacity.release()

    server.when("agent", limited)
    outcome = run(limit=48, concurrency=32, retry_seconds=10)
    assert outcome.counts() == (48, 0, 0)
    assert 0 < len(refused) < outcome.summary["usage"]["agent"]["requests"] / 2
