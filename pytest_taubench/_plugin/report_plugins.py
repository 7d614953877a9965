"""Our results in the reports of other plugins: json-report, JUnit and pytest-html."""

import html
import json
from pathlib import Path

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import whole_line
from pytest_taubench.reports import sentences
from pytest_taubench.reports.answer import answer
from pytest_taubench.reports.publish import reported_prompts, unplayed_trials
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Report
from pytest_taubench.store.run import Run


class RecordsInReports:
    """Adds its trial's record to each test's reports."""

    def __init__(
        self, config: pytest.Config, coordinator: Coordinator, collected: Collected
    ) -> None:
        self._coordinator, self._tests = coordinator, collected.by_id
        self._wants_junit = bool(config.getoption("xmlpath", None))
        self._wants_html = bool(config.getoption("htmlpath", None))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Add to the reports that were asked for, and no others, since pytest keeps it all."""
        if report.when != "teardown" or not (self._wants_junit or self._wants_html):
            return
        record = self._record_of(report.nodeid)
        if record and self._wants_junit:
            report.user_properties = [*report.user_properties, *_junit_properties(record)]
        if record and self._wants_html:
            extras = [*getattr(report, "extras", []), *_html_extras(record)]
            report.extras = extras  # type: ignore[attr-defined]

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_json_modifyreport(self, json_report: Json) -> None:
        untested = self._coordinator.snapshot().records  # as those of a resume that has -k
        for test in json_report.get("tests", ()):
            if record := self._record_of(test["nodeid"]):
                untested.pop(record.key, None)
                test["metadata"] = {**test.get("metadata", {}), "taubench": record.model_dump()}
            if test["outcome"] == "rerun" and test.get("call", {}).get("outcome") == "passed":
                test["outcome"] = "passed"
        json_report["taubench_untested"] = [record.model_dump() for record in untested.values()]

    def _record_of(self, node_id: str) -> TrialRecord | None:
        test = self._tests.get(node_id)
        return self._coordinator.record(test.trial) if test else None


class VerdictInReports:
    """The run's report. It is registered once that exists, just before the others are written."""

    def __init__(self, config: pytest.Config, run: Run, report: Report) -> None:
        self._run, self._report = run, report
        compat.add_junit_property(config, "taubench_agent", whole_line(sentences.agent(report)))
        if report.gate:
            compat.add_junit_property(config, "taubench_gate", report.gate.verdict)
        if report.gate and report.gate.settle:
            compat.add_junit_property(config, "taubench_gate_settle", "; ".join(report.gate.settle))
        if report.early_stop:
            compat.add_junit_property(
                config, "taubench_early_stop", whole_line(sentences.verdict(report))
            )

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_json_modifyreport(self, json_report: Json) -> None:
        json_report["taubench"] = self._report.model_dump()
        json_report["taubench_unplayed"] = [t.model_dump() for t in unplayed_trials(self._run)]
        json_report["taubench_prompts"] = reported_prompts(self._run)

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        report = self._report
        lines = [sentences.verdict(report), *answer(report), *sentences.remarks(report)]
        prefix += [f"<p>taubench: {html.escape(whole_line(line))}</p>" for line in lines]


def _junit_properties(record: TrialRecord) -> list[tuple[str, object]]:
    properties = {
        "sample_id": record.sample_id,
        "trial": record.trial,
        "status": record.status,
        "reward": record.reward,
        "termination_reason": record.termination_reason,
        "simulation": record.simulation,
        "reward_info": json.dumps(record.reward_info),
        "fault": json.dumps(record.fault.model_dump() if record.fault else None),
    }
    return [(f"taubench_{name}", value) for name, value in properties.items() if value is not None]


def _html_extras(record: TrialRecord) -> list[object]:
    from pytest_html import extras

    added = [extras.json(record.reward_info, name="reward_info")]
    if record.simulation:
        added.append(extras.url(Path(record.simulation).as_uri(), name="simulation"))
    return added
