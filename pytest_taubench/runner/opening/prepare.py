"""From a plan to a run that is ready to play. Every refusal comes first, and the requests last."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_taubench._util.files import remove_partials
from pytest_taubench._util.scratch import remove_abandoned
from pytest_taubench.analysis.baseline import require_another_run, require_fit
from pytest_taubench.analysis.gates import require_fair_selection
from pytest_taubench.data.dataset import CUSTOM
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.opening.manifest import describe_user_code, new_manifest
from pytest_taubench.runner.opening.preflight import PreflightResult, run_preflight
from pytest_taubench.runner.opening.resume import resume
from pytest_taubench.runner.planning import scripted_trials
from pytest_taubench.runner.planning.checks import CheckedPlan, require_unused
from pytest_taubench.runner.planning.own_domains import require_gradable
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.schema.domain import has_knowledge_base
from pytest_taubench.schema.manifest import Manifest, StopReason
from pytest_taubench.store import layout
from pytest_taubench.store.baseline_copy import save_baseline_copy
from pytest_taubench.store.errors import writing
from pytest_taubench.store.hiding import solutions_hidden
from pytest_taubench.store.writer import RunWriter, lock_folder

_NOT_ENDED = StopReason("killed", "pytest was killed, or is still running")


def prepare_run(
    checked: CheckedPlan,
    collected: Collected,
    filters: list[str],
    processes: int,
    cleanup: contextlib.ExitStack,
    warn: Callable[[str], None],
) -> tuple[RunWriter, PreflightResult]:
    """Open the run of what pytest's `filters` kept. The folder is locked until `cleanup`."""
    plan, folder, baseline = checked.plan, checked.folder, checked.baseline
    gates, trials = plan.settings.gates, collected.trials
    run = RunWriter(folder, new_manifest(checked, trials, filters))
    if not trials:
        return run, PreflightResult()
    if not _is_known_to_load(plan):
        plan.check_data()
        require_gradable(plan, is_parallel=max(processes, plan.settings.concurrency) > 1)
    _take_folder(checked, cleanup)
    resumes = layout.holds_a_run(folder)
    must_compare = bool(resumes or baseline or checked.reused)
    if must_compare:
        describe_user_code(run.manifest, plan)
    if resumes:
        run = resume(run, plan)
        require_fair_selection(gates, run.manifest.picked_by, str(folder))
        if baseline and not plan.settings.keeps_baseline:
            require_another_run(baseline, run)
    if baseline:
        if plan.own_domains:  # whose comparison must not rest on tasks that doing nothing passes
            _add_floor(run.manifest, plan)
        require_fit(baseline, run.manifest, gates)

    for warning in _warnings_on_checks(run.manifest, collected):
        warn(warning)

    def while_waiting() -> None:
        if not must_compare:
            describe_user_code(run.manifest, plan)
        _add_floor(run.manifest, plan)

    pending = [trial for trial in trials if not run.is_measured(trial)]
    preflight = run_preflight(plan, run, pending, checked.reused, while_waiting)
    with writing(folder):
        if plan.settings.stop_early:  # one that the stop left unplayed would count as a failure
            run.forget_skips(test.trial for test in collected.tests if test.will_play)
        _expect_users_checks(run, collected)
        # Until the session says otherwise, so that a killed one is never taken for a whole one.
        run.manifest.set_stop(_NOT_ENDED)
        if resumes and not run.manifest.grown_from:
            run.save_manifest()
        else:
            run.create(plan.selection.definitions)
        if baseline:
            save_baseline_copy(run, baseline)
    if plan.settings.agent_command:
        cleanup.enter_context(solutions_hidden(Path.cwd(), folder))
    return run, preflight


def _warnings_on_checks(manifest: Manifest, collected: Collected) -> Iterator[str]:
    if manifest.has_checks and not collected.has_checks:
        yield (
            "this run had a pytest_taubench_check, which is not loaded now. Until a resume has it "
            "again, the trials that it has not seen count as missing."
        )
    has_tests = any(t.is_users and t.will_play and not t.names_its_task for t in collected.tests)
    if manifest.config.stop_early and (collected.has_checks or has_tests):
        yield (
            "your own checks or tests must see every trial before the gate can be met, so this "
            "run stops early only if it is red."
        )


def _expect_users_checks(run: RunWriter, collected: Collected) -> None:
    """Note the user's checks and tests, so that a later session cannot pass without them."""
    manifest = run.manifest
    if collected.has_checks and manifest.has_checks is False:
        run.await_checks()
    manifest.has_checks = manifest.has_checks or collected.has_checks
    manifest.unrun_tests = list(dict.fromkeys([*manifest.unrun_tests, *collected.users_tests]))


def _is_known_to_load(plan: Plan) -> bool:
    """Whether the engine and data are known, and so may load during the preflight."""
    if not plan.source.is_live or has_knowledge_base(plan.selection.domain_names):
        return False
    may_be_changed = "tau2" in sys.modules  # by whoever imported it
    return plan.installed.is_known and plan.dataset.name != CUSTOM and not may_be_changed


def _take_folder(checked: CheckedPlan, cleanup: contextlib.ExitStack) -> None:
    folder, settings = checked.folder, checked.plan.settings
    if not settings.out:
        cleanup.callback(_remove_if_empty, folder)
    cleanup.enter_context(lock_folder(folder))
    require_unused(folder, settings)  # again, now that no other run can be writing
    remove_abandoned()
    if settings.html:
        remove_partials(settings.html)


def _remove_if_empty(folder: Path) -> None:
    """Remove a folder of our own naming that a refused run has left empty."""
    if all(path.name == layout.LOCK for path in folder.glob("*")):
        with contextlib.suppress(OSError):
            (folder / layout.LOCK).unlink(missing_ok=True)
            folder.rmdir()
            folder.parent.rmdir()


def _add_floor(manifest: Manifest, plan: Plan) -> None:
    unknown = [entry for entry in manifest.plan if entry.idle_passes is None]
    definitions = {entry.key.task: plan.selection.definition(entry.key) for entry in unknown}
    engine_and_data = [plan.installed.fingerprint, plan.dataset.fingerprint]
    passes = scripted_trials.idle_passes(plan.engine, definitions, engine_and_data)
    for entry in unknown:
        entry.idle_passes = passes[entry.key.task]
