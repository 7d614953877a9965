"""The page of one run."""

from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench.config.gate_values import thresholds
from pytest_taubench.reports import reviews, sentences, tables
from pytest_taubench.reports.page.document import Assets, write_document
from pytest_taubench.reports.page.trial_details import TrialDetails
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.reviews import latest_review
from pytest_taubench.store.run import Run

_ASSETS = Assets(
    body="run.html",
    styles=("base.css", "charts.css", "overview.css", "trial.css"),
    scripts=(
        "dom.js",
        "charts.js",
        "address.js",
        "details.js",
        "overview.js",
        "grid.js",
        "conversation.js",
        "explanation.js",
        "trial.js",
        "run.js",
    ),
)


def write_page(path: Path, run: Run, report: Report, baseline: Run | None) -> None:
    details = TrialDetails(run, baseline)
    overview = _overview(run, report) | {"noBaselineConversations": details.why_no_baseline}
    write_document(path, _ASSETS, overview, map(details.of, run.plan))


def _overview(run: Run, report: Report) -> Json:
    review = latest_review(run.path, None)
    return {
        "report": report.model_dump(),
        "verdict": {
            "text": sentences.verdict(report),
            "colour": sentences.colour(report),
            "remarks": sentences.remarks(report),
        },
        "gateChecks": [
            (check.name, check.verdict, sentences.GATE_WORDS[check.verdict], check.reason)
            for check in (report.gate.checks if report.gate else ())
        ],
        "scored": {name: each.model_dump() for name, each in tables.summaries(report).items()},
        "thresholds": _thresholds(report),
        "tables": {
            "scores": tables.scores(report),
            "reliability": tables.reliability(report),
            "usage": tables.usage(report),
            "origins": tables.origins(report),
        },
        "changes": sentences.changes(report),
        "facts": sentences.facts(report),
        "review": review
        and {"whose": reviews.heading(review), "lines": list(reviews.cause_lines(review))},
        "promptDiffs": sentences.prompt_diffs(report),
        "trials": [_trial(run, trial, report) for trial in run.plan],
    }


def _thresholds(report: Report) -> dict[str, float]:
    """List the thresholds on the pass rate, each under the name of its row."""
    given, rows = report.config.model_dump().get("fail_under"), list(tables.summaries(report))
    if not (given and rows):
        return {}
    on_the_rate = [each for each in thresholds("fail_under", given) if not each.k]
    return {each.scope or rows[-1]: each.value for each in on_the_rate}


def _trial(run: Run, trial: TrialKey, report: Report) -> Json:
    record = run.records.get(trial)
    return {
        **trial.identity(),
        "name": trial.name,
        "task_name": trial.task_name,
        "status": record.status if record else report.unplayed_status,
        "cause": record.cause if record else None,
    }
