"""From a plan to a run that is ready to play. Every refusal comes first, and the requests last."""

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.files import remove_partials
from pytest_taubench._util.scratch import remove_abandoned
from pytest_taubench.analysis.baseline import require_fit
from pytest_taubench.analysis.gates import require_fair_selection
from pytest_taubench.data.dataset import CUSTOM
from pytest_taubench.runner import floor
from pytest_taubench.runner.checks import CheckedPlan, require_unused
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.manifest import describe_user_code, new_manifest
from pytest_taubench.runner.plan import Plan
from pytest_taubench.runner.preflight import PreflightResult, run_preflight
from pytest_taubench.runner.resume import resume
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.task import BANKING
from pytest_taubench.store import layout
from pytest_taubench.store.errors import writing
from pytest_taubench.store.writer import RunWriter, lock_folder


@dataclass(frozen=True)
class PreparedRun:
    run: RunWriter
    preflight: PreflightResult


def prepare_run(
    checked: CheckedPlan, collected: Collected, filters: list[str], cleanup: contextlib.ExitStack
) -> PreparedRun:
    """`collected` is what pytest's `filters` kept. The folder is locked until `cleanup`."""
    plan, folder, baseline = checked.plan, checked.folder, checked.baseline
    gates, tasks = plan.settings.gates, collected.tasks
    run = RunWriter(folder, new_manifest(checked, tasks, filters))
    if not tasks:
        return PreparedRun(run, PreflightResult())
    if not _is_known_to_load(plan):
        plan.check_data()
    _take_folder(checked, cleanup)
    resumes = layout.holds_a_run(folder)
    must_compare = resumes or baseline is not None
    if must_compare:
        describe_user_code(run.manifest, plan)
    if resumes:
        run = resume(run, plan)
        require_fair_selection(gates, run.manifest.subset, str(folder))
    if baseline:
        require_fit(baseline, run.manifest, gates)

    def while_waiting() -> None:
        if not must_compare:
            describe_user_code(run.manifest, plan)
        _add_floor(run.manifest, plan)

    pending = [task for task in tasks if not run.is_measured(task)]
    preflight = run_preflight(plan, run, pending, while_waiting)
    with writing(folder):
        if plan.settings.stop_early:  # one that the stop left unplayed would count as a failure
            run.forget_skips(test.task for test in collected.tests if test.will_play)
        if baseline:
            run.save_baseline(baseline)
        if resumes and not run.manifest.grown_from:
            run.save_manifest()
        else:
            run.create(plan.selection.definitions)
    return PreparedRun(run, preflight)


def _is_known_to_load(plan: Plan) -> bool:
    """A known engine with known data can load while the preflight's requests are in flight."""
    if plan.replay or BANKING in plan.selection.domains:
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
    """A refused run leaves no folder of our own naming behind."""
    if all(path.name == layout.LOCK for path in folder.glob("*")):
        with contextlib.suppress(OSError):
            (folder / layout.LOCK).unlink(missing_ok=True)
            folder.rmdir()
            folder.parent.rmdir()


def _add_floor(manifest: Manifest, plan: Plan) -> None:
    unknown = [entry for entry in manifest.plan if entry.idle_passes is None]
    definitions = {entry.task.key: plan.selection.definition(entry.task) for entry in unknown}
    engine_and_data = [plan.installed.fingerprint, plan.dataset.fingerprint]
    passes = floor.idle_passes(plan.engine, definitions, engine_and_data)
    for entry in unknown:
        entry.idle_passes = passes[entry.task.key]
