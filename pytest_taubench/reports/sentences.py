"""The summary's sentences, shared by the terminal, Markdown and the page."""

from collections.abc import Callable
from typing import Literal

from pytest_taubench._util.text import count, money, roughly, some_of, tags_in_words
from pytest_taubench.analysis.exit_status import is_green
from pytest_taubench.reports import origins, reuse
from pytest_taubench.reports.endings import how_it_ended
from pytest_taubench.schema.domain import domain_named, has_knowledge_base
from pytest_taubench.schema.own_domain import DomainChanges
from pytest_taubench.schema.report import (
    BASELINE,
    COMPLETE,
    ERRORS,
    Comparison,
    EarlyStop,
    GateCheck,
    MeanChange,
    PerConversation,
    Report,
    Verdict,
)
from pytest_taubench.schema.roles import role_name

Colour = Literal["green", "red", "yellow"]

GATE_WORDS: dict[Verdict, str] = {"met": "met", "unmet": "NOT met", "inconclusive": "inconclusive"}


def check_in_words(check: GateCheck) -> str:
    """Give a check's reason as a sentence, which begins with what a score's check is about."""
    text = check.reason
    if check.name == BASELINE:
        text = f"against the baseline, {text}"
    elif check.name not in (COMPLETE, ERRORS):
        scope, _, score = check.name.rpartition(":")
        text = (
            f"threshold for the {score.replace('_', ' ')}{f' of {scope}' if scope else ''}: {text}"
        )
    return f"{text[0].upper()}{text[1:]}."


def colour(report: Report) -> Colour:
    """Choose the verdict's colour. A shard that finished cleanly is neither good nor bad."""
    if is_green(report):
        return "green"
    return "yellow" if report.run.awaits_merge else "red"


def verdict(report: Report) -> str:
    return "; ".join([headline(report), *details(report)])


def headline(report: Report) -> str:
    summary, run, gate = report.summary, report.run, report.gate
    text = f"{summary.passed} of {summary.needed} passed"
    if not summary.planned:
        text = "no task was selected, so nothing was measured"
    elif report.rewind:
        text = origins.rewind_verdict(report.rewind)
    if report.comparison and (broke := report.comparison.surely_broke):
        text += f", and {count(len(broke), 'task')} broke since the baseline"
    if report.config.is_lone_shard:
        waits = ", gate inconclusive until `taubench merge`" if gate else ""
        if gate and not run.awaits_merge:
            waits = ", gate inconclusive"
        text = f"shard {run.shard}{waits}: {text}"
    elif gate:
        text = f"gate {GATE_WORDS[gate.verdict]}: {text}"
    if changed := _domain_changes_in_brief(report.comparison):
        text += f"; since the baseline, {changed}"
    if run.subset:
        text += f" (subset: {'; '.join(run.subset)})"
    if own := run.other_failures + run.failed_checks:
        which = f" ({some_of(run.failed_tests, 3)})" if run.failed_tests else ""
        text = f"{own} of your own tests, fixtures or checks failed{which}; {text}"
    if run.failed_hook:
        text = f"your pytest_taubench_finished failed; {text}"
    return text


def details(report: Report) -> list[str]:
    """List what the verdict says after its headline."""
    run, parts = report.run, []
    if crashed := len(run.crashed_earlier):
        parts.append(f"your agent had crashed in {count(crashed, 'trial')}")
    if changed := run.rewards_changed:
        parts.append(
            f"{changed:,} of {report.summary.measured:,} rewards differ from the stored ones"
        )
    if run.reused is not None:
        parts.append(f"resumed, with {count(run.reused, 'result')} reused")
    if reused := reuse.in_brief(report):
        parts.append(reused)
    if run.source_gap:
        parts.append(f"the replayed run {run.source_gap}")
    if report.early_stop:
        parts.append(f"stopped early, {_how_sure(report.early_stop)}")
    elif report.is_cut_short:
        parts.append(f"cut short: {run.stopped or 'results are missing'}")
    return [*parts, f"agent: {agent(report)}"]


def agent(report: Report) -> str:
    """Say which agent was tested."""
    model = report.config.model.id if report.config.model else None
    if report.agent == "model":
        name = report.tau2_names.agent
        return (
            f"{'the stock one' if name.removesuffix('_solo') == 'llm_agent' else name}, on {model}"
        )
    if report.agent != "own":
        return report.agent
    text = f"your own, from {report.agent_origin}" if report.agent_origin else "your own"
    if changes := report.run.agent_changes:
        text += f", which changed during the run ({some_of(changes, 3)})"
    return text


def remarks(report: Report) -> list[str]:
    """List the remarks that go with the verdict."""
    return [
        *_domain_changes(report.comparison),
        *reuse.remarks(report),
        *origins.rewind_remarks(report),
        *_savings(report),
        *_how_to_settle(report),
        *_likely_cause(report),
    ]


def _changed_task_lists(changes: DomainChanges) -> dict[str, list[str]]:
    lists = {"added": changes.added, "edited": changes.edited, "removed": changes.removed}
    return {how: names for how, names in lists.items() if names}


def _domain_changes_in_brief(comparison: Comparison | None) -> str:
    if not (comparison and (changes := comparison.own_domains)):
        return ""
    parts = [f"{count(len(n), 'task')} {how}" for how, n in _changed_task_lists(changes).items()]
    if any(change.kind == "policy" for change in comparison.prompt_changes):
        parts.append("the policy changed")
    if names := [each.name for each in changes.end_states]:
        parts.append(f"the expected end state changed in {some_of(names, 3)}")
    return ", ".join(parts)


def _domain_changes(comparison: Comparison | None) -> list[str]:
    if not (comparison and (changes := comparison.own_domains)):
        return []
    lines = [
        f"{how} since the baseline, and so not compared: {some_of(names, 20)}"
        for how, names in _changed_task_lists(changes).items()
    ]
    if named := [f"{each.name} ({some_of(each.fields, 3)})" for each in changes.end_states]:
        lines.append(
            "check your tools, since a broken one misleads the gold actions and the agent alike. "
            f"The same gold actions now end otherwise in {some_of(named, 20)}"
        )
    return lines


def _likely_cause(report: Report) -> list[str]:
    if report.run.rewards_changed:
        return [
            "the conversations are as they were stored, so the agent did not change those rewards. "
            "Check that each is filed under its own task, and that the tasks, the data and the "
            "judge are those that it was played with"
        ]
    comparison = report.comparison
    if not (comparison and comparison.broke and comparison.prompt_changes) or is_green(report):
        return []
    kinds = dict.fromkeys(change.subject for change in comparison.prompt_changes)
    return [f"look first at the diff of the agent's {' and '.join(kinds)} since the baseline"]


def _savings(report: Report) -> list[str]:
    stop, summary = report.early_stop, report.summary
    if stop is None:
        return []
    saved = f"{summary.not_needed / summary.planned:.0%} of the plan"
    if stop.saved_tokens:
        saved += f", or about {roughly(stop.saved_tokens)} tokens"
    if stop.saved_cost:
        saved += f" and {money(stop.saved_cost)}"
    return [
        f"stopping after {stop.played:,} of {count(summary.planned, 'trial')} saved {saved}. "
        "The scores are estimates."
    ]


def _how_sure(stop: EarlyStop) -> str:
    if stop.confidence is None:
        return "for other gates than these"
    degree = "certain" if stop.confidence == 1 else f"{stop.confidence * 100:g}% sure"
    is_only_of_scores = stop.confidence == 1 and stop.errors_under
    text = f"{degree} of the whole run's {'scores' if is_only_of_scores else 'verdict'}"
    if stop.errors_under:
        text += f", with errors in {stop.errors_under:.0%} of the tasks or trials ruled out"
    return text


def _how_to_settle(report: Report) -> list[str]:
    if report.gate and report.gate.settle:
        return [f"to settle the gate: {'; '.join(report.gate.settle)}"]
    return []


def prompt_diffs(report: Report) -> list[tuple[str, list[str]]]:
    """List the diffs of the prompts, each with its heading."""
    diffs = []
    for change in report.comparison.prompt_changes if report.comparison else ():
        what, tasks = change.subject, count(change.tasks, "task")
        heading = f"the agent's {what} changed since the baseline ({tasks})"
        if change.diff is None:
            heading += ", but one of the texts is not available"
        diffs.append((heading, change.diff or []))
    return diffs


def changes(report: Report) -> list[str]:
    """Say what has changed since the baseline."""
    comparison = report.comparison
    if not (comparison and comparison.tasks):
        return []
    if comparison.same_agent and not comparison.change:  # an interval is for what chance may do
        return ["change in pass rate: none", *_change_in_effort(comparison)]
    low, high = (end * 100 for end in comparison.interval)
    change = f"change in pass rate: {comparison.change * 100:+z.1f} points"
    confidence = f"each end at {(1 - comparison.alpha) * 100:g}% confidence"
    ends = f"from {low:+.1f} to {high:+.1f} for other tasks like these, {confidence}"
    # An interval does not allow for the run's having stopped where it did.
    text = f"estimated {change}" if report.early_stop else f"{change} ({ends})"
    return [text, *_change_in_effort(comparison)]


def facts(report: Report) -> list[str]:
    lines = origins.facts(report)
    if report.config.tag:
        lines.append(f"tags: {tags_in_words(report.config.tag)}")
    if report.summary.terminations:
        lines.append(f"endings: {_counted(report.summary.terminations, how_it_ended)}")
    if report.summary.faults:
        lines.append(f"faults: {_counted(report.summary.faults, _fault_in_words)}")
    lines += [*reuse.facts(report), *_price_sources(report)]
    if report.comparison:
        lines += _changed_tasks(report.comparison)
    if report.rewind or not any(domain_named(name).is_standard for name in report.domains):
        return lines  # the leaderboard is beside the point
    lines.append(_comparability(report))
    if report.leaderboard.departures and report.agent != "own":
        lines.append(f"unlike upstream's advice: {'; '.join(report.leaderboard.departures)}")
    return lines


def _price_sources(report: Report) -> list[str]:
    roles_by_source: dict[str, list[str]] = {}
    for role, server in report.run.servers.items():
        if server.pricing:
            source = server.pricing.source
            if others := dict.fromkeys(each.source for each in server.other_pricings):
                source += f"; part of the run had other prices, from {' and '.join(others)}"
            roles_by_source.setdefault(source, []).append(role_name(role))
    return [f"prices for {', '.join(roles)}: {source}" for source, roles in roles_by_source.items()]


def _counted(counts: dict[str, int], in_words: Callable[[str], str]) -> str:
    return ", ".join(f"{in_words(name)} ({number:,})" for name, number in counts.items())


def _fault_in_words(role_and_kind: str) -> str:
    role, _, kind = role_and_kind.rpartition(":")
    return f"{role_name(role)} {kind.replace('_', ' ')}"


def _changed_tasks(comparison: Comparison) -> list[str]:
    lists = {
        "broke since the baseline": comparison.surely_broke,
        "fixed since the baseline": comparison.surely_fixed,
        "changed, but may only be flaky": comparison.maybe_flaky,
        "not measured in this run": comparison.not_measured,
    }
    lines = [
        f"{title} ({len(tasks)}): {some_of([task.name for task in tasks], 20)}"
        for title, tasks in lists.items()
        if tasks
    ]
    own = comparison.own_domains
    if comparison.not_compared > (len(own.added) + len(own.edited) if own else 0):
        lines.append(f"{count(comparison.not_compared, 'task')} had no baseline result")
    return lines + [f"accepted difference: {text}" for text in comparison.accepted_differences]


def _change_in_effort(comparison: Comparison) -> list[str]:
    means, parts = comparison.per_conversation or PerConversation(), []
    if cost := means.cost:
        parts.append(f"cost {money(cost.before)} to {money(cost.now)}{_relative(cost)}")
    if tokens := means.tokens:
        parts.append(f"tokens {tokens.before:,.0f} to {tokens.now:,.0f}{_relative(tokens)}")
    if turns := means.turns:
        parts.append(f"turns {turns.before:.1f} to {turns.now:.1f}{_relative(turns)}")
    return [f"change for each conversation: {', '.join(parts)}"] if parts else []


def _relative(means: MeanChange) -> str:
    return f" ({means.now / means.before - 1:+z.0%})" if means.before else ""


def _comparability(report: Report) -> str:
    if not report.leaderboard.comparable:
        return f"not comparable with the τ³ leaderboard: {'; '.join(report.leaderboard.reasons)}"
    config, given = report.config, []
    if config.user_model:
        given.append(f"simulator {config.user_model.id}")
    if config.judge_model:
        given.append(f"judge {config.judge_model.id}")
    if has_knowledge_base(report.domains):
        given.append(f"retrieval {config.retrieval_variant}")
    given.append(count(config.trials, "trial"))
    return f"comparable with the τ³ leaderboard, given {', '.join(given)}"
