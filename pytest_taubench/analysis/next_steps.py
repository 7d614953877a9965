"""What to do after a run, each with its command, and what growing the run would cost."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, money, roughly
from pytest_taubench.analysis.effort import conversation_means
from pytest_taubench.analysis.run_size import RunSize, tasks_within_reach
from pytest_taubench.config import gate_values
from pytest_taubench.config.arguments import (
    as_flags,
    command_line,
    pytest_command,
    resume_command,
    show_command,
)
from pytest_taubench.config.endpoint import is_snapshot
from pytest_taubench.config.options import GATING
from pytest_taubench.config.settings import DROP_RULES, Gates, stored_gate_options
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.report import Comparison, NextStep, Report, StepKind
from pytest_taubench.schema.run_config import ModelConfig
from pytest_taubench.schema.usage import sum_usage, total_cost, total_tokens
from pytest_taubench.store import layout
from pytest_taubench.store.conditions import changed_keys
from pytest_taubench.store.formats.folder import read_manifest
from pytest_taubench.store.run import Run

_BUDGET_MARGIN = 2  # times the estimate


@dataclass(frozen=True)
class _Growth:
    tasks: dict[str, int]  # by domain
    trials: int
    chosen_by: str | None = None  # the option that gives those tasks: `sample` or `limit`
    each: int = 0  # its value

    @property
    def size(self) -> int:
        return sum(self.tasks.values()) * self.trials

    @property
    def flags(self) -> list[str]:
        choice = [f"--taubench-{self.chosen_by}={self.each}"] if self.chosen_by else []
        return [*choice, f"--taubench-trials={self.trials}"]


def next_steps(run: Run, report: Report, gates: Gates, baseline: Run | None) -> list[NextStep]:
    return list(_steps(run, report, gates, baseline)) if run.plan else []


def budget_to_finish(run: Run) -> list[str]:
    """Give the flag of a budget that lets a run finish, if its own stopped it."""
    is_spent = run.manifest.stop_kind in ("budget_spent", "budget_cut_off")
    return _budget_for(run, run.manifest, len(run.plan) - len(run.measured)) if is_spent else []


def _steps(run: Run, report: Report, gates: Gates, baseline: Run | None) -> Iterator[NextStep]:
    comparison, gate, arguments = report.comparison, report.gate, run.manifest.arguments
    has_errors = report.summary.errors and not (gate and gate.verdict != "inconclusive")
    is_open = gate and gate.verdict == "inconclusive" and not run.manifest.config.is_lone_shard
    if report.early_stop:
        command = resume_command(arguments, run.path, without=["stop_early"])
        yield NextStep(kind="play_the_rest", text="To play the rest", command=command)
    elif report.is_cut_short or has_errors:
        command = resume_command(arguments, run.path, *budget_to_finish(run))
        yield NextStep(kind="resume", text="To finish the run", command=command)
    is_finished = not (report.is_cut_short or has_errors)
    if is_open and is_finished and comparison and comparison.doubt and baseline:
        yield from _to_settle(run, comparison, gates, baseline)
        yield from _to_allow_more(run, comparison, gates)
    if comparison and comparison.broke:
        task = comparison.broke[0]
        what = "the task that fell most" if task.may_be_flaky else "the largest regression"
        command = show_command(run.path, task.test or task.name, comparison.source)
        yield NextStep(kind="show", text=f"To read {what}", command=command)


def _to_settle(run: Run, comparison: Comparison, gates: Gates, baseline: Run) -> Iterator[NextStep]:
    manifest, tasks, trials = run.manifest, comparison.tasks_to_settle, comparison.trials_to_settle
    if manifest.config.replay or not (tasks and trials):
        return
    if not (growth := _growth_to(manifest, RunSize(tasks, trials // tasks))):
        return
    judged_by, lead = _given_later(gates, manifest), "To settle it, grow this run"
    if _falls_short(baseline, growth):
        step, judged_by["baseline"] = _resumed(baseline, growth) or _anew(baseline, run, growth)
        lead = "Then, with today's agent, grow this run"
        yield step
    more = growth.size - len(run.records)
    command = resume_command(
        manifest.arguments,
        run.path,
        *growth.flags,
        *_budget_for(run, manifest, more),
        *as_flags(judged_by, "--taubench-"),
        without=DROP_RULES if DROP_RULES & judged_by.keys() else (),
    )
    yield _priced("grow", lead, command, run, more)


def _to_allow_more(run: Run, comparison: Comparison, gates: Gates) -> Iterator[NextStep]:
    at_worst = math.floor(-comparison.interval[0] * 100) + 1
    if comparison.max_drop is not None and comparison.max_drop * 100 < at_worst < 100:
        wider = _given_later(gates, run.manifest) | {"max_drop": f"{at_worst}%"}
        yield NextStep(
            kind="allow_more",
            text=f"If a drop of up to {at_worst} points is acceptable, this run is enough",
            command=command_line("taubench", "report", str(run.path), *as_flags(wider, "--")),
        )


def _given_later(gates: Gates, manifest: Manifest) -> Json:
    """Find the gate options that `report` or `compare` gave in place of the run's own."""
    stored = Gates.parse(stored_gate_options(manifest.config)).public()
    return {key: value for key, value in gates.public().items() if value != stored[key]}


def _growth_to(manifest: Manifest, wanted: RunSize) -> _Growth | None:
    """Find the least growth that gives that many tasks, if the run can have them."""
    if wanted.tasks > sum(tasks_within_reach(manifest).values()):
        return None
    growths = (_with_each(manifest, each, wanted.trials) for each in itertools.count(1))
    return next(growth for growth in growths if sum(growth.tasks.values()) >= wanted.tasks)


def _with_each(manifest: Manifest, each: int, trials: int) -> _Growth:
    """Grow a run to `each` tasks of a domain, as far as it can. It never shrinks."""
    config, within_reach = manifest.config, tasks_within_reach(manifest)
    trials, has = max(trials, config.trials), config.sample or config.limit
    if not has or config.sample_ids or manifest.pytest_filters:
        return _Growth(within_reach, trials)
    each = max(each, has)
    tasks = {domain: min(each, most) for domain, most in within_reach.items()}
    return _Growth(tasks, trials, "sample" if config.sample else "limit", each)


def _falls_short(baseline: Run, growth: _Growth) -> bool:
    tasks = Counter(task.domain for task in {trial.task for trial in baseline.plan})
    has_the_trials = len(baseline.records) >= tasks.total() * growth.trials
    return not (has_the_trials and tasks >= Counter(growth.tasks))


def _resumed(baseline: Run, ours: _Growth) -> tuple[NextStep, str] | None:
    """Grow the baseline in its run folder, if that is still there and can get our tasks."""
    with contextlib.suppress(Refusal):
        theirs = read_manifest(baseline.path)
        growth = _with_each(theirs, ours.each, ours.trials)
        if (
            theirs.created == baseline.manifest.created
            and not theirs.config.replay
            and Counter(growth.tasks) >= Counter(ours.tasks)
        ):
            more = growth.size - len(baseline.records)
            flags = [*growth.flags, *_budget_for(baseline, theirs, more)]
            command = resume_command(
                theirs.arguments, baseline.path, *flags, without=["stop_early"]
            )
            text = "To settle it, go back to the baseline's agent, and grow the baseline"
            return _priced("grow_baseline", text, command, baseline, more), str(baseline.path)
    return None


def _anew(baseline: Run, run: Run, growth: _Growth) -> tuple[NextStep, str]:
    """Record the baseline again, reusing what a committed one holds."""
    name = short_digest([baseline.manifest.created, run.manifest.created])[:8]
    folder = f"taubench-runs/larger-baseline-{name}"
    flags = [*growth.flags, f"--taubench-out={folder}", "--taubench-resume", "--taubench-no-gate"]
    reused = 0
    if layout.is_baseline_folder(baseline.path):
        flags.append(f"--taubench-reuse={baseline.path}")
        if _has_fixed_weights(baseline, run.manifest.config.model):
            reused = sum(bool(each.conversation_digest) for each in baseline.measured)
    # Our arguments must not bring today's agent along, or it would be compared with itself.
    restored_by_going_back = set() if run.manifest.config.agent_command else {"agent_code"}
    if {*changed_keys(baseline.agent_conditions, run.agent_conditions)} - restored_by_going_back:
        command = f"{command_line('pytest', *flags)}  # and the options that made the baseline"
    else:
        command = pytest_command(
            run.manifest.arguments, *flags, without=[*GATING, "html", "budget"]
        )
    text = "To settle it, go back to the baseline's agent, and record a larger baseline"
    return _priced("grow_baseline", text, command, baseline, max(growth.size - reused, 0)), folder


def _has_fixed_weights(baseline: Run, served_like: ModelConfig | None) -> bool:
    if "model.version" in baseline.agent_conditions or not (baseline.model and served_like):
        return True
    return is_snapshot(baseline.model, served_like.base_url, served_like.provider)


def _budget_for(run: Run, manifest: Manifest, trials: int) -> list[str]:
    """Give the flag of a budget that covers these further trials, if the run's own does not."""
    if not (given := manifest.config.model_dump().get("budget")):
        return []
    budget, means = gate_values.budget("budget", given), conversation_means(run.measured)
    spent = sum_usage([manifest.other_usage, *(record.usage for record in run.records.values())])
    so_far = total_tokens(spent) if budget.in_tokens else total_cost(spent)
    mean = means.tokens if budget.in_tokens else means.cost
    needed = (so_far or 0) + (mean or 0) * trials * _BUDGET_MARGIN
    if needed <= budget.amount:
        return []
    amount = (
        f"{math.ceil(needed)}-tokens" if budget.in_tokens else f"{math.ceil(needed * 100) / 100}usd"
    )
    return [f"--taubench-budget={amount}"]


def _priced(kind: StepKind, text: str, command: str, run: Run, trials: int) -> NextStep:
    means = conversation_means(run.measured)
    tokens = None if means.tokens is None else round(means.tokens * trials)
    cost = None if means.cost is None else means.cost * trials
    amounts = [f"{roughly(tokens)} tokens" if tokens else "", money(cost) if cost else ""]
    price = f", for about {' and '.join(filter(None, amounts))}" if any(amounts) else ""
    text = f"{text} ({count(trials, 'more trial')}{price})"
    return NextStep(kind=kind, text=text, command=command, trials=trials, tokens=tokens, cost=cost)
