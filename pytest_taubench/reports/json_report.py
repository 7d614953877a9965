"""A stored run in the form of pytest-json-report's file, as far as our keys go."""

from collections import Counter

from pytest_taubench.analysis.exit_status import exit_status
from pytest_taubench.schema.json_report import JsonReport, Metadata, ReportedTest
from pytest_taubench.schema.prompts import PromptTexts
from pytest_taubench.schema.record import TrialEntry
from pytest_taubench.schema.report import Report
from pytest_taubench.store.run import Run

_MOST_PROMPTS = 100


def json_report(run: Run, report: Report) -> JsonReport:
    tests = []
    for trial in run.plan:
        if record := run.whole_record(trial):
            nodeid, metadata = f"taubench::test_task[{trial.name}]", Metadata(taubench=record)
            tests.append(ReportedTest(nodeid=nodeid, outcome=record.status, metadata=metadata))
    return JsonReport(
        exitcode=int(exit_status(report)),
        tests=tests,
        taubench=report,
        taubench_unplayed=unplayed_trials(run),
        taubench_prompts=reported_prompts(run),
    )


def unplayed_trials(run: Run) -> list[TrialEntry]:
    """They have no test in the report, but stay in the denominator of whoever reads it."""
    return [
        TrialEntry(**entry.key.identity(), **entry.digests._asdict())
        for entry in run.manifest.plan
        if entry.key not in run.records
    ]


def reported_prompts(run: Run) -> PromptTexts:
    """So that a report can be a baseline without its folder. The most used, if there are many."""
    records = (run.records[trial] for trial in run.plan if trial in run.records)
    uses = Counter(name for record in records for name in record.prompts)
    return run.prompt_texts(name for name, _ in uses.most_common(_MOST_PROMPTS))
