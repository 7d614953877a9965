"""What a run's reuse adds up to, and whether it shows the baseline's own agent."""

from collections import Counter

from pytest_taubench.agents.source_files import is_code
from pytest_taubench.analysis.paired import ROUNDING
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Comparison
from pytest_taubench.schema.reuse import Difference, Reuse, SharedDifference
from pytest_taubench.schema.usage import sum_usage
from pytest_taubench.store.conditions import changed_keys, in_words
from pytest_taubench.store.run import Run


def summarise_reuse(source: str | None, records: list[TrialRecord]) -> Reuse | None:
    reused = {record.name: record.reuse for record in records if record.reuse}
    if not (source or reused):
        return None
    wholly = sum(not each.has_asked for each in reused.values())
    partly = sum(bool(each.has_asked and each.saved) for each in reused.values())
    groups: dict[tuple[bool, object], dict[str, Difference]] = {}
    for name, each in reused.items():
        if found := each.difference:
            groups.setdefault((each.has_asked, (found.kind, found.role, found.tool)), {})[name] = (
                found
            )
    shared = [_shared(by_test, has_asked) for (has_asked, _), by_test in groups.items()]
    # Those that an earlier session played with no reuse count too.
    played = sum(bool(record.reuse or record.termination_reason) for record in records)
    return Reuse(
        source=source,
        wholly=wholly,
        partly=partly,
        not_at_all=played - wholly - partly,
        saved=sum_usage(each.saved for each in reused.values()),
        differences=sorted(shared, key=lambda each: -each.count),
    )


def _shared(by_test: dict[str, Difference], has_asked: bool) -> SharedDifference:
    texts = Counter((each.before, each.now) for each in by_test.values())
    commonest = max(by_test.values(), key=lambda each: texts[each.before, each.now])
    return SharedDifference(
        difference=commonest, has_asked=has_asked, count=len(by_test), tests=list(by_test)
    )


def has_parted(record: TrialRecord, baseline: Run) -> bool:
    """Tell whether the baseline measured this trial, and it is not that conversation again."""
    return baseline.is_measured(record.key) and not record.repeats(baseline.records[record.key])


def has_asked_nothing(record: TrialRecord, baseline: Run) -> bool:
    is_shared = baseline.is_measured(record.key)
    return is_shared and record.has_only_the_replies_of(baseline.records[record.key])


def add_certain_losses(comparison: Comparison, baseline: Run, run: Run) -> None:
    """Show a drop that needs no test: no model was asked, so chance had no part in it."""
    unasked = [record for record in run.measured if has_asked_nothing(record, baseline)]
    lost = sum(baseline.records[record.key].correct - record.correct for record in unasked)
    compared = sum(map(baseline.is_measured, run.plan))
    if comparison.max_drop is None and lost > comparison.tolerance * compared + ROUNDING:
        comparison.shown, comparison.lost_on_the_same_replies = True, lost
        comparison.doubt = comparison.tasks_to_settle = comparison.trials_to_settle = None


def add_repeats(comparison: Comparison, baseline: Run, run: Run) -> None:
    """Count the trials that repeat the baseline's. If it is the same agent, no drop is in doubt."""
    shared = [trial for trial in run.plan if baseline.is_measured(trial)]
    comparison.repeated = sum(
        run.is_measured(trial) and not has_parted(run.records[trial], baseline) for trial in shared
    )
    if not comparison.repeated:
        return
    changed = changed_keys(baseline.conditions, run.conditions)
    changed += changed_keys(baseline.agent_conditions, run.agent_conditions)
    comparison.changed = list(dict.fromkeys([*map(in_words, changed), *run.manifest.agent_changes]))
    if run.manifest.agent == "own" and not any(map(is_code, run.manifest.agent_files or ())):
        comparison.changed.append("perhaps your own agent, none of whose code could be found")
    is_alike = not (comparison.changed or comparison.accepted_differences or comparison.unlike)
    comparison.same_agent = is_alike and comparison.repeated == len(shared)
    if comparison.same_agent:
        comparison.doubt = comparison.tasks_to_settle = comparison.trials_to_settle = None
        # Only trials that were played anew could show that a model has changed under its version.
        tasks = {trial.task for trial in shared}
        comparison.shown &= sum(trial.task in tasks for trial in run.plan) > len(shared)
