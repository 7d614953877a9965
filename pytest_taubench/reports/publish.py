"""Writing every report of a run. A new report is one more line in `publish`."""

import os
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import write_json, write_text
from pytest_taubench._util.secrets import scrub
from pytest_taubench.reports.markdown import markdown
from pytest_taubench.reports.page import write_page
from pytest_taubench.reports.spreadsheet import spreadsheet
from pytest_taubench.store.folder import SUMMARY, Run, cannot_write
from pytest_taubench.store.tau2_export import write_tau2_results


def publish(run: Run, report: Json, *, html: Path | None, into_folder: bool) -> None:
    target = run.folder
    try:
        if into_folder:
            run.save_manifest()
            write_json(run.folder / SUMMARY, report, indent=2)
            write_text(run.folder / "summary.md", markdown(report))
            write_text(run.folder / "results.csv", spreadsheet(run))
            write_tau2_results(run)
        if html:
            write_page(target := html, run, report)
    except OSError as error:
        raise cannot_write(target, error) from None
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(job_summary).open("a", encoding="utf-8") as file:
                file.write(f"\n{scrub(markdown(report))}")
        except OSError as error:  # as in a container that inherits only the variable
            report["notices"].append(f"cannot write to GITHUB_STEP_SUMMARY: {error.strerror}.")
