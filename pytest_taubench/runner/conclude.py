"""Noting in a run's manifest how it ended."""

from dataclasses import dataclass

from pytest_taubench.runner.coordinator import Coordinator
from pytest_taubench.store.writer import RunWriter


@dataclass(frozen=True)
class SessionOutcome:
    """What became of the tests around the trials."""

    was_cut_short: bool  # by Ctrl-C, or by --maxfail
    reason: str | None  # pytest's own, if it gave one
    failed_tests: list[str]  # the user's own
    other_errors: int  # in collection, or inside pytest


def finished_run(coordinator: Coordinator, tests: SessionOutcome) -> RunWriter:
    """The run to report on, whose manifest says how it ended. Call `shut_down` first."""
    run = coordinator.snapshot()
    stop = coordinator.stop_reason
    reason = stop.text if stop else tests.reason
    if tests.was_cut_short or coordinator.left_some_out or (stop and stop.is_breakdown):
        run.manifest.stopped = reason or "interrupted"
    elif set(run.plan) - run.never_stored - run.records.keys():
        has_unchecked = len(coordinator.run.records) > len(run.records)
        lack = "your checks have not run on every task" if has_unchecked else "results are missing"
        run.manifest.stopped = reason or lack
    run.manifest.failed_tests = sorted(tests.failed_tests)
    run.manifest.other_failures = len(tests.failed_tests) + tests.other_errors
    return run
