import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.pacing.throttle import Throttle
from pytest_taubench.llm.trial_errors import TrialError
from tests.support.models import model_at, request_of
from tests.support.runner import until
from tests.support.server import error


def take_slots(throttle, held):
    """As many as are free, up to twenty."""

    def give_up():
        raise TimeoutError

    for taken in range(20):
        try:
            held.enter_context(throttle.slot(give_up))
        except TimeoutError:
            return taken
    return 20


def free_slots(throttle):
    with contextlib.ExitStack() as held:
        return take_slots(throttle, held)


def test_refusals_that_come_together_cut_it_once_and_successes_raise_it():
    throttle, began = Throttle(), time.monotonic()
    with contextlib.ExitStack() as held:
        assert take_slots(throttle, held) == 20
        throttle.cut(began)
        throttle.cut(began)
    assert free_slots(throttle) == 12
    for _ in range(8):
        throttle.succeeded()
    assert free_slots(throttle) == 14


def test_a_request_that_finds_no_free_slot_waits_for_the_one_in_flight(server):
    released = threading.Event()

    def with_one_slot(seen):
        if seen is server.seen[0]:
            released.wait(60)
        return None if released.is_set() else error(500, "Context size has been exceeded.")

    server.intercept = with_one_slot
    with contextlib.closing(model_at(server, "openai-chat")) as model, ThreadPoolExecutor() as pool:
        first = pool.submit(model.complete, request_of("First"), Meter())
        until(lambda: server.seen)
        with pytest.raises(TrialError) as raised:
            model.complete(request_of("Second"), Meter(timeout=0.5))
        released.set()
        assert (raised.value.kind, first.result().text) == ("timeout", "OK")
    assert len(server.seen) <= 2
