"""Noting in a run's manifest how it ended."""

from collections.abc import Collection

from pytest_taubench._util.text import count
from pytest_taubench.engine.shortcuts.status import note_patches_in_play
from pytest_taubench.runner.coordinator import Coordinator
from pytest_taubench.runner.policy import VERDICT_IS_SURE
from pytest_taubench.store.writer import RunWriter


def ended_run(
    coordinator: Coordinator,
    *,
    was_cut_short: bool = False,  # by Ctrl-C, or by --maxfail
    pytests_reason: str | None = None,
    failed_tests: Collection[str] = (),  # the user's own
    unrun_tests: Collection[str] = (),
    other_errors: int = 0,  # in collection
) -> RunWriter:
    """The run to report on. Call the coordinator's `shut_down` first."""
    run = coordinator.snapshot()
    stop, run.manifest.stopped = coordinator.stop_reason, None
    reason = stop.text if stop else pytests_reason
    playable = set(run.plan) - run.never_stored
    has_unchecked = len(coordinator.run.records) > len(run.records)
    needs_the_rest = not coordinator.is_decided
    if stop and stop.text == VERDICT_IS_SURE:  # which is no reason to have been cut short
        is_undone = needs_the_rest and not was_cut_short
        reason = "more trials are needed after all" if is_undone else pytests_reason
    if (
        was_cut_short
        or (stop and stop.is_breakdown)
        or (coordinator.left_some_out and needs_the_rest)
    ):
        run.manifest.stopped = reason or "interrupted"
    elif has_unchecked or (needs_the_rest and not playable.issubset(run.records)):
        lack = "your checks have not run on every trial" if has_unchecked else "results are missing"
        run.manifest.stopped = reason or lack
    elif unrun_tests and not (coordinator.is_decided and coordinator.left_some_out):
        lack = f"{count(len(unrun_tests), 'test')} of yours did not run, first {min(unrun_tests)}"
        run.manifest.stopped = reason or lack
    run.manifest.unrun_tests = sorted(unrun_tests)
    run.manifest.was_sure = coordinator.is_decided and not run.manifest.stopped
    run.manifest.failed_tests = sorted(failed_tests)
    run.manifest.other_failures = len(failed_tests) + other_errors
    if run.manifest.shortcuts:
        patches = (name for record in run.records.values() for name in record.patches or ())
        note_patches_in_play(run.manifest.shortcuts, patches)
    return run
