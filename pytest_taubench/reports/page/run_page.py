"""The page of one run."""

from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import count, percent
from pytest_taubench.reports import reviews, sentences, tables
from pytest_taubench.reports.answer import answer, thresholds_of
from pytest_taubench.reports.origins import how_it_began
from pytest_taubench.reports.page.document import Assets, packed, write_document
from pytest_taubench.reports.page.trial_details import VIEWER_SCRIPTS, TrialDetails
from pytest_taubench.schema.report import Report, TaskChange
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.reviews import latest_review
from pytest_taubench.store.run import Run

_ASSETS = Assets(
    body=("run.html", "trial.html"),
    styles=("base.css", "charts.css", "overview.css", "trial.css"),
    scripts=(*VIEWER_SCRIPTS, "charts.js", "search.js", "overview.js", "grid.js", "run.js"),
)


def write_page(path: Path, run: Run, report: Report, baseline: Run | None) -> None:
    details = TrialDetails(run, baseline)
    overview = _overview(run, report) | {"noBaselineConversations": details.why_no_baseline}
    write_document(path, _ASSETS, overview, (packed(details.of(trial)) for trial in run.plan))


def _overview(run: Run, report: Report) -> Json:
    review, gate = latest_review(run.path, None), report.gate
    is_open = gate and gate.verdict == "inconclusive" and sentences.colour(report) == "red"
    began = {test: how_it_began(each) for each in report.origins.groups for test in each.tests}
    return {
        "report": report.model_dump(),
        "verdict": {
            "headline": sentences.headline(report),
            "answer": answer(report),
            "details": "; ".join(sentences.details(report)),
            "colour": "undecided" if is_open else sentences.colour(report),
            "remarks": sentences.remarks(report),
        },
        "gateChecks": [
            (check.verdict, sentences.GATE_WORDS[check.verdict], sentences.check_in_words(check))
            for check in (gate.checks if gate else ())
        ],
        "scored": {name: each.model_dump() for name, each in tables.summaries(report).items()},
        "lines": _lines(report),
        "tables": {
            "scores": tables.scores(report),
            "reliability": tables.reliability(report),
            "usage": tables.usage(report),
        },
        "changedTasks": _changed_tasks(report),
        "changes": sentences.changes(report),
        "facts": sentences.facts(report),
        "review": review
        and {
            "whose": reviews.heading(review),
            "causes": [each.model_dump() for each in review.causes],
        },
        "promptDiffs": sentences.prompt_diffs(report),
        "notNeeded": _why_not_needed(report),
        "trials": [
            _trial(run, trial, report) | {"began": began.get(trial.name)} for trial in run.plan
        ],
    }


def _lines(report: Report) -> dict[str, list[Json]]:
    """List the lines to draw across each row's bar, each with its label."""
    rows = tables.summaries(report)
    lines: dict[str, list[Json]] = {name: [] for name in rows}
    whole = next(reversed(rows), "")

    def add(row: str, kind: str, value: float | None) -> None:
        if row in lines and value is not None:
            lines[row].append({"kind": kind, "value": value, "label": f"{kind} {percent(value)}"})

    for threshold in thresholds_of(report):
        add(threshold.scope or whole, "threshold", None if threshold.k else threshold.value)
    if (comparison := report.comparison) and comparison.tasks:
        add(whole, "baseline", comparison.before)
        allowed = (
            comparison.tolerance or None if comparison.max_drop is None else comparison.max_drop
        )
        add(whole, "limit", None if allowed is None else max(comparison.before - allowed, 0))
    for name, summary in rows.items():
        add(name, "floor", summary.floor)
    return lines


def _changed_tasks(report: Report) -> dict[str, list[Json]]:
    """Group the tasks by how they changed. The page's address names a group by its key."""
    if not (comparison := report.comparison):
        return {}
    groups: dict[str, list[TaskChange]] = {
        "broke": comparison.surely_broke,
        "not measured": comparison.not_measured,
        "fixed": comparison.surely_fixed,
        "may be flaky": comparison.maybe_flaky,
    }
    return {key: [task.model_dump() for task in tasks] for key, tasks in groups.items()}


def _why_not_needed(report: Report) -> Json | None:
    if not (stop := report.early_stop):
        return None
    return {
        "text": f"The run stopped early, after {stop.played:,} of "
        f"{count(report.summary.planned, 'trial')}, since its verdict was sure. "
        "This trial counts in no score.",
        "command": next(step.command for step in report.next_steps if step.kind == "play_the_rest"),
    }


def _trial(run: Run, trial: TrialKey, report: Report) -> Json:
    record = run.records.get(trial)
    return {
        **trial.identity(),
        "name": trial.name,
        "task_name": trial.task_name,
        "status": record.status if record else report.unplayed_status,
        "cause": record.cause if record else None,
        "party": record.origin.party if record and record.origin else None,
    }
