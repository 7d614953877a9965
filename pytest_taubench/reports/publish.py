"""Writing a run's reports. A new report is a module here, and a line below."""

import os
from pathlib import Path

from pytest_taubench._util.files import write_json, write_text
from pytest_taubench._util.secrets import scrub
from pytest_taubench.reports.markdown import markdown
from pytest_taubench.reports.page.run_page import write_page
from pytest_taubench.reports.spreadsheet import spreadsheet
from pytest_taubench.schema.report import Report
from pytest_taubench.store import layout
from pytest_taubench.store.errors import writing
from pytest_taubench.store.formats.tau2_export import write_tau2_results
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter


def write_into_folder(run: RunWriter, report: Report) -> None:
    with writing(run.path):
        run.save_manifest()
        write_json(run.path / layout.SUMMARY, report.model_dump(), indent=2)
        write_text(run.path / layout.MARKDOWN, markdown(report))
        write_text(run.path / layout.SPREADSHEET, spreadsheet(run, report))
        write_tau2_results(run)


def write_elsewhere(run: Run, report: Report, baseline: Run | None, html: Path | None) -> None:
    """The reports that an option or the CI job asks for."""
    if html:
        with writing(html):
            write_page(html, run, report, baseline)
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(job_summary).open("a", encoding="utf-8") as file:
                file.write(f"\n{scrub(markdown(report))}")
        except OSError as error:  # as in a container that inherits only the variable
            report.notices.append(f"cannot write to GITHUB_STEP_SUMMARY: {error.strerror}.")
