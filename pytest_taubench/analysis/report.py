"""The report, as a pure function of a run."""

from collections.abc import Set

from pytest_taubench.analysis import failures, leaderboard, notices
from pytest_taubench.analysis.baseline import baseline_notices
from pytest_taubench.analysis.checks import ScoredRun
from pytest_taubench.analysis.comparison import adopt_verdict, compare
from pytest_taubench.analysis.early_stop.evidence import RULED_OUT_ERRORS, Projection, projection_of
from pytest_taubench.analysis.gates import evaluate, evaluate_early
from pytest_taubench.analysis.next_steps import next_steps
from pytest_taubench.analysis.reuse import summarise_reuse
from pytest_taubench.analysis.scores import mean_over_domains, summarise
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.manifest import RunDescription, RunState
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import (
    IN_TEARDOWN,
    EarlyStop,
    Leaderboard,
    Report,
    RunInfo,
    RunSummary,
    Summary,
)
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import total_tokens
from pytest_taubench.store.run import Run


def build_report(run: Run, gates: Gates, baseline: Run | None) -> Report:
    if projection := projection_of(run, gates, baseline):
        report = _stopped_early(run, gates, baseline, projection)
    else:
        report = _not_stopped_early(run, gates, baseline)
    report.next_steps = next_steps(run, report, gates, baseline)
    return report


def _not_stopped_early(run: Run, gates: Gates, baseline: Run | None) -> Report:
    scored = _without_gate(run, gates, baseline)
    report = scored.report
    report.run.awaits_merge = _awaits_merge(report, gates)
    if gates:
        hoped_for = _passing_what_is_open(run, gates, report)
        at_best = _without_gate(hoped_for, gates, baseline) if hoped_for else scored
        report.gate = evaluate(gates, scored, at_best)
    return report


def _stopped_early(run: Run, gates: Gates, baseline: Run | None, projection: Projection) -> Report:
    scored = _without_gate(run, gates, baseline, not_needed=set(run.plan) - run.records.keys())
    report, summary = scored.report, scored.report.summary
    unplayed_per_played = summary.not_needed / summary.needed
    report.early_stop = EarlyStop(
        confidence=projection.confidence,
        played=summary.needed,
        saved_tokens=round(total_tokens(summary.usage) * unplayed_per_played),
        saved_cost=None if summary.cost is None else summary.cost * unplayed_per_played,
    )
    if report.comparison:
        adopt_verdict(report.comparison, projection.checks[-1])
    report.gate = evaluate_early(gates, scored, projection)
    if report.gate.met and not report.errors:
        report.early_stop.errors_under = RULED_OUT_ERRORS
    return report


def _without_gate(
    run: Run, gates: Gates, baseline: Run | None, not_needed: Set[TrialKey] = frozenset()
) -> ScoredRun:
    manifest = run.manifest
    records = [run.records[trial] for trial in run.plan if trial in run.records]
    domains = {}
    for domain in run.domains:
        entries = [each for each in manifest.plan if each.domain == domain]
        domains[domain] = summarise(entries, run.records, not_needed)
    summary = RunSummary(
        **dict(summarise(manifest.plan, run.records, not_needed)),
        mean_over_domains=mean_over_domains(list(domains.values())),
    )
    config = manifest.config.with_options(gates.public())
    report = Report(
        **RunDescription.fields_in(manifest, config=config, participants=manifest.tau2_names),
        run=_run_info(run, records),
        summary=summary,
        domains=domains,
        comparison=compare(baseline, run, gates, not_needed) if baseline else None,
        leaderboard=_leaderboard(run, summary, domains),
        causes=failures.causes(records),
        origins=failures.origins(records),
        rewind=failures.rewind_of(run),
        reuse=summarise_reuse(manifest.config.reuse, records),
        notices=[
            *notices.of_failed_hook(manifest),
            *manifest.notices,
            *notices.of_growth(manifest),
            *notices.of_unused_options(gates),
            *(baseline_notices(baseline, manifest) if baseline else []),
            *notices.of_records(records, summary),
            *notices.of_budget(manifest.config, records),
        ],
    )
    return ScoredRun(run, report, not_needed)


def _run_info(run: Run, records: list[TrialRecord]) -> RunInfo:
    manifest = run.manifest
    errored = {record.name for record in records if record.status == "error"}
    in_teardown = (test + IN_TEARDOWN for test in manifest.failed_teardowns)
    return RunInfo(
        **RunState.fields_in(manifest, failed_tests=sorted([*manifest.failed_tests, *in_teardown])),
        folder=str(run.path) if manifest.plan else None,
        shard=manifest.config.shard,
        never_stored=len(run.never_stored),
        crashed_earlier=[name for name in manifest.crashed if name not in errored],
        rewards_changed=sum(record.has_changed_reward for record in records),
        failed_checks=sum(bool(r.failed_checks) and r.known_bad is None for r in records),
    )


def _awaits_merge(report: Report, gates: Gates) -> bool:
    """Whether this is a shard with nothing wrong. Failed tasks are for the merge to judge."""
    summary, run = report.summary, report.run
    is_broken = (
        report.is_cut_short
        or run.source_gap
        or run.has_own_failure
        or not summary.measured
        or report.errors > gates.allowed_errors(summary.planned)
    )
    return report.config.is_lone_shard and not is_broken


def _passing_what_is_open(run: Run, gates: Gates, report: Report) -> Run | None:
    """Return the best that a resume could make of the run, if it has anything left open."""
    still_open = [trial for trial in run.plan if trial not in run.records]
    if report.errors > gates.allowed_errors(report.summary.planned):
        still_open += [trial for trial, record in run.records.items() if record.status == "error"]
    if not still_open:
        return None
    passes = {trial: TrialRecord.new(trial, "passed", reward=1.0) for trial in still_open}
    return run.with_records(run.records | passes)


def _leaderboard(run: Run, summary: Summary, domains: dict[str, Summary]) -> Leaderboard:
    chosen = {name: each.tasks for name, each in domains.items()}
    reasons = leaderboard.obstacles(run.manifest, chosen, run.manifest.split_sizes)
    if any(record.patches for record in run.records.values()):
        reasons.append("your code has patched tau2")
    if any(record.saved for record in run.records.values()):
        reasons.append("replies were reused from an earlier run")
    if summary.not_needed:
        reasons.append("it stopped early, so its scores are estimates")
    if summary.measured < max(summary.needed, 1):
        reasons.append("some trials were not measured")
    departures = leaderboard.departures(run.manifest.config, domains.keys())
    return Leaderboard(comparable=not reasons, reasons=reasons, departures=departures)
