"""`taubench plan`: what a run would play, what it could detect and what it would cost."""

import argparse
import contextlib
import datetime
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from pytest_taubench._plugin.dry_run import Setup, with_setup
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, money, roughly, whole_line
from pytest_taubench.analysis import paired, run_size
from pytest_taubench.analysis.baseline import baseline_tallies, require_fit
from pytest_taubench.analysis.forecast import Forecast, Pricings, forecast
from pytest_taubench.config import values
from pytest_taubench.config.options import given_flags
from pytest_taubench.config.settings import Gates
from pytest_taubench.llm.prices import pricing_of
from pytest_taubench.llm.sending.network import located
from pytest_taubench.runner.opening.manifest import describe_user_code, new_manifest
from pytest_taubench.runner.planning.checks import CheckedPlan, baseline_of, require_usable_gates
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.runner.planning.reused_run import ReusedRun, reused_run
from pytest_taubench.schema.manifest import REWIND, Manifest, Shortcuts
from pytest_taubench.schema.roles import role_key, role_name
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import Usage, sum_usage, total_cost, total_tokens
from pytest_taubench.store import layout
from pytest_taubench.store.load import read_outcomes
from pytest_taubench.store.run import Run

_RECENT_RUNS = 10  # that are tried as a source
_MOST_PROCESSES = 1024


def run(options: argparse.Namespace) -> int:
    return with_setup(given_flags(options), lambda setup: _show(setup, options))


def _show(setup: Setup, options: argparse.Namespace) -> int:
    processes = _processes(options.processes)
    plan = setup.plan(setup.settings())
    settings = plan.settings = located(plan.settings, plan.roles)
    require_usable_gates(plan)
    baseline = baseline_of(settings)
    resumed = None
    if settings.resume and settings.out and layout.is_run_folder(settings.out):
        resumed = read_outcomes(settings.out)
    to_play = [trial for trial in plan.tested if not (resumed and resumed.is_measured(trial))]
    reused = reused_run(settings)
    alike = _sources(resumed, reused.run if reused else None, baseline)
    sources = [read_outcomes(options.like)] if options.like else alike
    lines = [("trials", _trials(plan, to_play)), *_sensitivity(plan, baseline)]
    manifest = _manifest(plan) if reused or baseline else None
    if reused and manifest:
        to_play, outlook = _with_reuse(plan, reused, manifest, to_play)
        lines += outlook
    spent = sum_usage(each.usage for each in resumed.records.values()) if resumed else {}
    lines += _expenses(plan, to_play, iter(sources), processes * settings.concurrency, spent)
    if baseline and manifest and (problem := _unfitness(plan, baseline, manifest)):
        lines.append(("note", f"the run would be refused: {problem}"))
    for subject, text in lines:
        print(f"{subject:9} {whole_line(text)}")
    return 0


def _processes(given: str) -> int:
    if given in ("auto", "logical"):
        return os.cpu_count() or 1
    return max(1, values.integer("-n", given, 0, _MOST_PROCESSES))


def _sources(*given: Run | None) -> Iterator[Run]:
    """List the runs to estimate from, the most alike first."""
    yield from filter(None, given)
    manifests = Path(layout.RUNS).glob(f"*/{layout.MANIFEST}")
    for manifest in sorted(manifests, reverse=True)[:_RECENT_RUNS]:  # their names are their times
        with contextlib.suppress(Refusal):
            stored = read_outcomes(manifest.parent)
            if stored.manifest.picked_by != REWIND:  # which paid for only the ends of failures
                yield stored


def _trials(plan: Plan, to_play: list[TrialKey]) -> str:
    tasks = Counter(key.domain for key in plan.selection.definitions)
    domains = ", ".join(f"{domain} {number:,}" for domain, number in tasks.items())
    text = (
        f"{len(plan.tested):,}: {count(tasks.total(), 'task')} ({domains}), with "
        f"{count(plan.settings.trials, 'trial')} each"
    )
    if len(to_play) < len(plan.tested):
        text += f", of which {len(to_play):,} are left to play"
    return text


def _sensitivity(plan: Plan, baseline: Run | None) -> Iterator[tuple[str, str]]:
    """Say what the run can detect. For a shard, that is the whole run."""
    gates, trials = plan.settings.gates, plan.settings.trials
    keys = [trial.task for trial in plan.selection.unsharded]
    stored = baseline_tallies(baseline) if baseline else {}
    tallies = [stored[key] for key in keys if key in stored]
    measured = run_size.trial_noise(tallies)
    noise = run_size.TYPICAL_NOISE if measured is None else measured
    per_baseline_trial = fmean(1 / n for _, n in tallies) if tallies else 1 / trials
    variance, tasks = noise * (1 / trials + per_baseline_trial), len(tallies or keys)
    room = fmean(passes / n for passes, n in tallies) if tallies else 1
    yield "catches", _catches(tasks, trials, variance, room, gates)
    yield "max-drop", _max_drop_met(tasks, variance, gates)
    against = "the baseline" if tallies else "a baseline of the same size"
    flips = "published runs" if measured is None else "the baseline"
    yield "", f"both hold 4 times in 5 against {against}, if tasks are as flaky as in {flips}"


def _catches(tasks: int, trials: int, variance: float, room: float, gates: Gates) -> str:
    """Say what drop is caught. `room` is as far as the pass rate could fall."""
    alpha = gates.baseline_alpha
    smallest = paired.smallest_drop(tasks, trials, variance, alpha, gates.baseline_tolerance)
    if gates.max_drop is not None:  # showing a drop takes about the margin that ruling it out does
        smallest = gates.max_drop + run_size.drop_to_rule_out(tasks, variance, alpha)
    if tasks * trials < paired.fewest_losses(alpha) or smallest > room:
        return "no drop reliably: this run is too small"
    text = f"a drop of about {smallest * 100:.0f} points or more makes a baseline gate NOT met"
    if gates.max_drop is not None:
        text += f". A smaller one over {gates.max_drop * 100:g} is inconclusive, which is red too"
    return text


def _max_drop_met(tasks: int, variance: float, gates: Gates) -> str:
    drop = run_size.drop_to_rule_out(tasks, variance, gates.baseline_alpha)
    text = f"an agent that is no worse meets a max-drop of about {drop * 100:.0f} points or more"
    if gates.max_drop is not None and drop > gates.max_drop:
        text += (
            f". Yours is {gates.max_drop * 100:g}, so it would often be inconclusive: raise it, "
            "or add tasks or trials"
        )
    return text


def _with_reuse(
    plan: Plan, reused: ReusedRun, manifest: Manifest, to_play: list[TrialKey]
) -> tuple[list[TrialKey], list[tuple[str, str]]]:
    """Pick the trials that are sure to be paid for, and say what is known of the others."""
    changes = reused.changes(manifest)
    if reasons := changes["play"]:
        return to_play, [("reuse", f"saves little, since {' and '.join(reasons)}")]
    lacking = [trial for trial in to_play if not reused.has_replies(trial)]
    if len(lacking) == len(to_play):
        return to_play, [
            ("reuse", f"saves nothing: {plan.settings.reuse} has no replies for these")
        ]
    held = sorted(set(to_play).difference(lacking))
    text = (
        f"{count(len(held), 'trial')} cost nothing if their requests are as in "
        f"{plan.settings.reuse}, which only playing them can tell"
    )
    if reused.run and (whole := forecast(held, reused.run, _pricings(plan))).tokens:
        cost = f" ({money(whole.cost)})" if whole.cost else ""
        text += f"; asked anew, they take about {roughly(whole.tokens)} tokens{cost}"
    lines = [("reuse", text)]
    if code := reused.changed_code(manifest):
        lines.append(("", f"expect up to that much, since this has changed: {', '.join(code)}"))
    if reasons := changes["judging"] + changes["search"]:
        lines.append(("", f"some are asked all the same, since {' and '.join(reasons)}"))
    if plan.settings.gates.max_drop is not None and plan.settings.gates.baseline:
        lines.append(("", "if nothing has changed since the baseline, any max_drop is met"))
    return lacking, lines


def _pricings(plan: Plan) -> Pricings:
    endpoints = plan.settings.endpoints
    return {role: pricing_of(endpoints[role]) if role in endpoints else None for role in plan.roles}


def _expenses(
    plan: Plan, to_play: list[TrialKey], sources: Iterator[Run], slots: int, spent: Usage
) -> Iterator[tuple[str, str]]:
    if not to_play or not plan.source.is_live or plan.settings.built_in:
        is_reused = plan.settings.reuse
        yield (
            "cost",
            "nothing, unless a request has changed"
            if is_reused
            else "no conversation is played with a model",
        )
        return
    pricings = _pricings(plan)
    for source in sources:
        if (expected := forecast(to_play, source, pricings)).roles:
            yield from _estimates(plan, expected, slots)
            yield "from", f"{source.source}, a run of {source.model or 'your own agent'}"
            yield from _remarks(plan, expected, spent)
            return
    yield (
        "cost",
        "unknown: there is nothing to go on, since no stored run has usage for these domains. Give "
        "--baseline or --like=RUN, or first play a few tasks with --taubench-sample=5.",
    )


def _estimates(plan: Plan, expected: Forecast, slots: int) -> Iterator[tuple[str, str]]:
    roles = {role: expected.roles[role] for role in plan.roles if role in expected.roles}
    by_role = ", ".join(f"{role_name(role)} {roughly(each.tokens)}" for role, each in roles.items())
    yield "tokens", f"about {roughly(expected.tokens)} ({by_role})"
    if expected.cost is None:
        unpriced = [role_key(role) for role, each in roles.items() if each.cost is None]
        yield "cost", f"unknown: give prices for {', '.join(unpriced)}"
    else:
        as_stored = [role for role, each in roles.items() if not each.is_repriced]
        remark = f", with the stored run's prices for {', '.join(as_stored)}" if as_stored else ""
        yield "cost", f"about {money(expected.cost)}{remark}"
    if not expected.seconds:
        yield "time", "unknown: the stored run does not say"
        return
    seconds = max(expected.seconds / slots, expected.longest, _at_the_ceilings(plan, expected))
    yield "time", f"about {datetime.timedelta(seconds=round(seconds))}, at {slots:,} at once"


def _at_the_ceilings(plan: Plan, expected: Forecast) -> float:
    """Compute the seconds that `rpm` and `tpm` alone would take."""
    minutes = [0.0]
    for endpoint in plan.endpoints:
        sharing = (e.role for e in plan.endpoints if e.rate_limit_key == endpoint.rate_limit_key)
        used = [expected.roles[role] for role in sharing if role in expected.roles]
        if endpoint.rpm:
            minutes.append(sum(each.requests for each in used) / endpoint.rpm)
        if endpoint.tpm:
            minutes.append(sum(each.tokens for each in used) / endpoint.tpm)
    return 60 * max(minutes)


def _remarks(plan: Plan, expected: Forecast, spent: Usage) -> Iterator[tuple[str, str]]:
    if expected.by_own_task < expected.covered / 2:
        yield "note", "that run has few of these tasks, so these figures may be far off"
    for domain, trials in expected.unknown.items():
        yield "note", f"these figures leave out {count(trials, 'trial')} of {domain}: it has none"
    if plan.plays_own_agent and "agent" not in expected.roles:
        yield "note", "these figures leave out your own agent's requests"
    if budget := plan.settings.budget:
        needed = expected.tokens if budget.in_tokens else expected.cost
        used = total_tokens(spent) if budget.in_tokens else total_cost(spent) or 0
        left = max(0, budget.amount - used)
        if needed and needed > left:
            share = f"covers about {left / needed:.0%} of this"
            yield "note", f"the budget of {budget} {share}, and will slow the run as it runs out"
    if plan.settings.stop_early:
        yield "note", "these figures are for the whole plan, and an early stop may need much less"


def _manifest(plan: Plan) -> Manifest:
    manifest = new_manifest(CheckedPlan(plan, Path(), None, Shortcuts()), plan.tested, [])
    describe_user_code(manifest, plan)
    return manifest


def _unfitness(plan: Plan, baseline: Run, manifest: Manifest) -> str | None:
    try:
        require_fit(baseline, manifest, plan.settings.gates)
    except Refusal as refusal:
        return str(refusal)
    return None
