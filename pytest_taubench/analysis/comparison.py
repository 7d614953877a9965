"""A run beside its baseline, task by task."""

from pytest_taubench._util.documents import Json
from pytest_taubench.analysis import paired
from pytest_taubench.analysis.baseline import Baseline, mismatches
from pytest_taubench.analysis.scores import tally
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.task import Task
from pytest_taubench.store.conditions import differences, patches_in_play
from pytest_taubench.store.folder import Run

Pairs = dict[tuple[str, str], paired.Pair]  # by domain and task id


def compare(baseline: Baseline, run: Run, gates: Gates) -> Json:
    before = baseline.tallies()
    now = tally({task: run.records.get(task, {}).get("correct", False) for task in run.plan})
    shared = {key: (before[key], tallied) for key, tallied in now.items() if key in before}
    pairs = list(shared.values())
    # A fixture's patches show only once the tasks are played, too late to refuse the baseline.
    patched = [] if gates.accept_baseline else _other_patches(baseline, run)
    return {
        "source": baseline.source,
        "model": baseline.model,
        "tasks": len(pairs),
        "not_compared": len(now) - len(pairs),
        "before": sum(old[0] / old[1] for old, _ in pairs) / (len(pairs) or 1),
        "now": sum(new[0] / new[1] for _, new in pairs) / (len(pairs) or 1),
        "alpha": gates.baseline_alpha,
        "tolerance": gates.baseline_tolerance,
        **_test(shared, gates),
        **_changes(shared, run),
        "accepted_differences": mismatches(baseline, run.manifest),
        "unlike": patched[0] if patched else None,
    }


def _other_patches(baseline: Baseline, run: Run) -> list[str]:
    before, now = baseline.patches, patches_in_play(run.records.values())
    if before is None or now is None:
        return []
    name = "what your code patches in tau2"
    return differences({name: before}, {name: now})


def _test(shared: Pairs, gates: Gates) -> Json:
    if not (pairs := list(shared.values())):
        nothing = dict.fromkeys(("detectable_drop", "doubt", "tasks_to_settle"))
        return {"drop": 0.0, "p_value": 1.0, "shown": False} | nothing
    alpha, tolerance = gates.baseline_alpha, gates.baseline_tolerance
    drop, p_value = paired.drop(pairs), paired.p_value(pairs)
    shown = paired.is_shown(drop, p_value, alpha, tolerance)
    doubt = None if shown else paired.doubt(pairs, alpha, tolerance) or _lost_domain(shared)
    return {
        "drop": drop + 0.0,  # never -0.0
        "p_value": p_value,
        "detectable_drop": paired.detectable_drop(pairs, alpha, tolerance),
        "shown": shown,
        "doubt": doubt,
        "tasks_to_settle": paired.tasks_to_show(pairs, alpha, tolerance) if doubt else None,
    }


def _lost_domain(shared: Pairs) -> str | None:
    """Larger domains must not hide the loss of a whole small one."""
    for domain in dict.fromkeys(domain for domain, _ in shared):
        pairs = [pair for key, pair in shared.items() if key[0] == domain]
        if paired.lost_every_pass(pairs) and paired.lost_several_trials(pairs):
            return f"nothing in {domain} passed, where the baseline did"
    return None


def _changes(shared: Pairs, run: Run) -> dict[str, list[Json]]:
    """A task broke only if it would have dropped even had its unmeasured trials passed."""
    at_best = tally({t: not run.is_measured(t) or run.records[t]["correct"] for t in run.plan})
    changes: dict[str, list[Json]] = {"broke": [], "fixed": [], "not_measured": []}
    for key, (before, now) in shared.items():
        change = {"name": Task(*key).name, "before": list(before), "now": list(now)}
        if paired.drop([(before, at_best[key])]) > 0:
            changes["broke"].append(change)
        elif paired.drop([(before, now)]) > 0:
            changes["not_measured"].append(change)
        elif paired.drop([(before, now)]) < 0:
            changes["fixed"].append(change)
    return changes
