"""A stored run in the form of pytest-json-report's file, as far as our keys go."""

from pytest_taubench.analysis.exit_status import exit_status
from pytest_taubench.schema.json_report import JsonReport, Metadata, ReportedTest
from pytest_taubench.schema.report import Report
from pytest_taubench.store.reader import RunReader


def json_report(run: RunReader, report: Report) -> JsonReport:
    tests = []
    for task in run.plan:
        if record := run.whole_record(task):
            nodeid, metadata = f"taubench::test_task[{task.name}]", Metadata(taubench=record)
            tests.append(ReportedTest(nodeid=nodeid, outcome=record.status, metadata=metadata))
    return JsonReport(exitcode=int(exit_status(report)), tests=tests, taubench=report)
