"""Work on a thread that cannot hold up the end of an interrupted run, as an executor's would."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a daemon thread, in a copy of the caller's context."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()
    run_in_this_context = contextvars.copy_context().run
    threading.Thread(target=run_in_this_context, args=(settle, outcome, work), daemon=True).start()
    return outcome


class ThreadForEachJob(ThreadPoolExecutor):
    """An executor with no limit on its threads. asyncio takes only a ThreadPoolExecutor."""

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        return in_thread(lambda: work(*arguments, **keywords))


def outcome_of(work: Callable[[], T]) -> Future[T]:
    """Run `work` on this thread, and return its result or its exception as a future."""
    outcome: Future[T] = Future()
    settle(outcome, work)
    return outcome


def settle(outcome: Future[T], work: Callable[[], T]) -> None:
    """Run `work` on this thread, and give `outcome` its result or its exception."""
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)
