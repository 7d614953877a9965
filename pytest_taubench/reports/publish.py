"""Writing a run's reports. A new report is a module here, and a line below."""

import os
from collections import Counter
from pathlib import Path

from pytest_taubench._util.files import write_json, write_text
from pytest_taubench._util.secrets import scrub
from pytest_taubench.analysis.exit_status import exit_status
from pytest_taubench.reports.markdown import markdown
from pytest_taubench.reports.page.run_page import write_page
from pytest_taubench.reports.spreadsheet import spreadsheet
from pytest_taubench.schema.prompts import PromptTexts
from pytest_taubench.schema.record import TrialEntry
from pytest_taubench.schema.report import JsonReport, Metadata, Report, ReportedTest
from pytest_taubench.store import layout
from pytest_taubench.store.errors import writing
from pytest_taubench.store.formats.tau2_results import write_tau2_results
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter

_MOST_PROMPTS = 100


def write_into_folder(run: RunWriter, report: Report) -> None:
    with writing(run.path):
        run.save_manifest()
        write_json(run.path / layout.SUMMARY, report.model_dump(), indent=2)
        write_text(run.path / layout.MARKDOWN, markdown(report))
        write_text(run.path / layout.SPREADSHEET, spreadsheet(run, report))
        write_tau2_results(run)


def write_elsewhere(run: Run, report: Report, baseline: Run | None, html: Path | None) -> None:
    """Write the reports that an option or the CI job asks for."""
    write_html(run, report, baseline, html)
    add_to_job_summary(report)


def write_html(run: Run, report: Report, baseline: Run | None, html: Path | None) -> None:
    if html:
        with writing(html):
            write_page(html, run, report, baseline)


def add_to_job_summary(report: Report) -> None:
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(job_summary).open("a", encoding="utf-8") as file:
                file.write(f"\n{scrub(markdown(report))}")
        except OSError as error:  # as in a container that inherits only the variable
            report.notices.append(f"cannot write to GITHUB_STEP_SUMMARY: {error.strerror}.")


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
    """List the trials with no result. They have no test, but stay in the denominator."""
    return [
        TrialEntry(**entry.key.identity(), **entry.digests._asdict())
        for entry in run.manifest.plan
        if entry.key not in run.records
    ]


def reported_prompts(run: Run) -> PromptTexts:
    """Read the most used prompts, so that a report can be a baseline without its folder."""
    records = (run.records[trial] for trial in run.plan if trial in run.records)
    uses = Counter(name for record in records for name in record.prompts)
    return run.prompt_texts(name for name, _ in uses.most_common(_MOST_PROMPTS))
