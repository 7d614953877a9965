"""What to do after a run, each with its command, and what growing the run would cost."""

import contextlib
import itertools
import math
from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, money, roughly
from pytest_taubench.analysis.effort import conversation_means
from pytest_taubench.analysis.run_size import RunSize, tasks_within_reach
from pytest_taubench.config.arguments import (
    as_flags,
    command_line,
    pytest_command,
    resume_command,
    show_command,
)
from pytest_taubench.config.options import GATING
from pytest_taubench.config.settings import DROP_RULES, Gates, stored_gate_options
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.report import Comparison, NextStep, Report, StepKind
from pytest_taubench.store import layout
from pytest_taubench.store.formats.folder import read_manifest
from pytest_taubench.store.run import Run

_ANEW = "taubench-runs/larger-baseline"


def next_steps(run: Run, report: Report, gates: Gates, baseline: Run | None) -> list[NextStep]:
    return list(_steps(run, report, gates, baseline)) if run.plan else []


def _steps(run: Run, report: Report, gates: Gates, baseline: Run | None) -> Iterator[NextStep]:
    comparison, gate, arguments = report.comparison, report.gate, run.manifest.arguments
    has_errors = report.summary.errors and not (gate and gate.verdict != "inconclusive")
    if report.early_stop and report.is_cut_short:
        command = resume_command(arguments, run.path, without=["stop_early"])
        yield NextStep(kind="play_the_rest", text="To play the rest", command=command)
    elif report.is_cut_short or has_errors:
        command = resume_command(arguments, run.path)
        yield NextStep(kind="resume", text="To finish the run", command=command)
    elif comparison and baseline and gate and gate.verdict == "inconclusive" and comparison.doubt:
        yield from _to_settle(run, comparison, gates, baseline)
    if comparison and comparison.broke:
        task = comparison.broke[0]
        what = "the task that fell most" if task.may_be_flaky else "the largest regression"
        command = show_command(run.path, task.test or task.name, comparison.source)
        yield NextStep(kind="show", text=f"To read {what}", command=command)


def _to_settle(run: Run, comparison: Comparison, gates: Gates, baseline: Run) -> Iterator[NextStep]:
    manifest, tasks = run.manifest, comparison.tasks_to_settle
    is_part = manifest.config.is_lone_shard or manifest.config.replay
    within_reach = tasks_within_reach(manifest)
    if (
        tasks
        and comparison.trials_to_settle
        and tasks <= sum(within_reach.values())
        and not is_part
    ):
        size, flags = _grown(
            manifest, within_reach, RunSize(tasks, comparison.trials_to_settle // tasks)
        )
        judged_by = _given_later(gates, manifest)
        if grown := _grown_baseline(baseline, manifest, size, flags):
            step, judged_by["baseline"] = grown
            yield step
        flags += [f"--taubench-trials={size.trials}", *as_flags(judged_by, "--taubench-")]
        command = resume_command(
            manifest.arguments,
            run.path,
            *flags,
            without=DROP_RULES if DROP_RULES & {*judged_by} else (),
        )
        more = size.tasks * size.trials - len(run.records)
        lead = "Then, with today's agent," if grown else "To settle it,"
        yield _growth("grow", f"{lead} grow this run", command, run, more)
    at_worst = math.floor(-comparison.interval[0] * 100) + 1
    if (
        comparison.max_drop is not None
        and comparison.max_drop * 100 < at_worst < 100
        and not is_part
    ):
        wider = _given_later(gates, manifest) | {"max_drop": f"{at_worst}%"}
        command = command_line("taubench", "report", str(run.path), *as_flags(wider, "--"))
        text = (
            f"If a drop of up to {at_worst} points is acceptable, this run already rules out more"
        )
        yield NextStep(kind="allow_more", text=text, command=command)


def _given_later(gates: Gates, manifest: Manifest) -> Json:
    """Find the gate options that `report` or `compare` gave in place of the run's own."""
    stored = Gates.parse(stored_gate_options(manifest.config)).public()
    return {key: value for key, value in gates.public().items() if value != stored[key]}


def _grown(
    manifest: Manifest, within_reach: dict[str, int], wanted: RunSize
) -> tuple[RunSize, list[str]]:
    """Find the flag that gives at least that many tasks, and the size that it really gives."""
    config = manifest.config
    if not (config.sample or config.limit) or config.sample_ids or manifest.pytest_filters:
        return RunSize(sum(within_reach.values()), wanted.trials), []

    def tasks(each: int) -> int:
        return sum(min(each, size) for size in within_reach.values())

    each = next(
        n for n in itertools.count(config.sample or config.limit or 1) if tasks(n) >= wanted.tasks
    )
    flag = f"--taubench-{'sample' if config.sample else 'limit'}={each}"
    return RunSize(tasks(each), wanted.trials), [flag]


def _grown_baseline(
    baseline: Run, ours: Manifest, size: RunSize, flags: list[str]
) -> tuple[NextStep, str] | None:
    """Say how the baseline gets as many, if it lacks them, and in which folder."""
    tasks = len({trial.task for trial in baseline.plan})
    trials = max(size.trials, 1 + max(trial.trial for trial in baseline.plan))
    more = max(tasks, size.tasks) * trials - len(baseline.records)
    if tasks >= size.tasks and len(baseline.records) >= tasks * size.trials:
        return None
    choice = [*(flags if tasks < size.tasks else ()), f"--taubench-trials={trials}"]
    lead = "To settle it, go back to the baseline's agent, and"
    if theirs := _manifest_of(baseline):
        command = resume_command(theirs.arguments, baseline.path, *choice, without=["stop_early"])
        return _growth("grow_baseline", f"{lead} grow the baseline", command, baseline, more), str(
            baseline.path
        )
    # A report or a committed baseline cannot be resumed, so it is played again, with reuse.
    choice = [*flags, f"--taubench-trials={size.trials}", f"--taubench-out={_ANEW}"]
    if baseline.model and baseline.model != (ours.config.model and ours.config.model.id):
        choice.append(f"--taubench-model={baseline.model}")
    can_be_reused = layout.is_baseline_folder(baseline.path)
    choice += [f"--taubench-reuse={baseline.path}"] if can_be_reused else []
    reused = sum(bool(each.conversation_digest) for each in baseline.measured) * can_be_reused
    command = pytest_command(
        ours.arguments, *choice, "--taubench-no-gate", without=[*GATING, "resume", "html"]
    )
    more = max(size.tasks * size.trials - reused, 0)
    return _growth(
        "grow_baseline", f"{lead} record a larger baseline", command, baseline, more
    ), _ANEW


def _manifest_of(baseline: Run) -> Manifest | None:
    """Read the manifest of the baseline's run folder, if that is still there and can be resumed."""
    with contextlib.suppress(Refusal):
        manifest = read_manifest(baseline.path)
        if manifest.created == baseline.manifest.created and not manifest.config.replay:
            return manifest
    return None


def _growth(kind: StepKind, text: str, command: str, run: Run, trials: int) -> NextStep:
    means = conversation_means(run.measured)
    tokens = None if means.tokens is None else round(means.tokens * trials)
    cost = None if means.cost is None else means.cost * trials
    amounts = [f"{roughly(tokens)} tokens" if tokens else "", money(cost) if cost else ""]
    price = f", for about {' and '.join(filter(None, amounts))}" if any(amounts) else ""
    text = f"{text} ({count(trials, 'more trial')}{price})"
    return NextStep(kind=kind, text=text, command=command, trials=trials, tokens=tokens, cost=cost)
