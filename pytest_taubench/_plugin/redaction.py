"""Keeping keys out of what pytest shows and stores, users' own output included."""

import logging
import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import without_surrogates


class Redaction:
    def __init__(self, config: pytest.Config) -> None:
        make_record = logging.getLogRecordFactory()

        def scrubbed_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
            record = make_record(*arguments, **keywords)
            if record.exc_info:
                traceback = logging.Formatter().formatException(record.exc_info)
                if scrub(traceback) != traceback:
                    record.exc_text = scrub(traceback)
            try:
                message = record.getMessage()
            except Exception:  # logging itself reports a bad format string
                return record
            if (clean := scrub(message)) != message:
                record.msg, record.args = clean, None
            return record

        logging.setLogRecordFactory(scrubbed_record)
        config.add_cleanup(lambda: logging.setLogRecordFactory(make_record))
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):  # which -s leaves uncaptured
            config.add_cleanup(_scrub_writes(stream))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        if session.config.pluginmanager.has_plugin("terminalreporter"):
            _scrub_writes(compat.terminal_writer(session.config))
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        _clean(report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, Any]:
        report = yield
        _clean(report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, Any]:
        """Make a report plain. One object that xdist cannot send would end the run."""
        return _plain((yield))

    @pytest.hookimpl(optionalhook=True, wrapper=True, tryfirst=True)
    def pytest_json_modifyreport(self, json_report: dict[str, Any]) -> Generator[None, Any, Any]:
        # Before our records are added, which are clean already.
        _clean_keys(json_report, "tests", "collectors")
        result = yield
        _clean_keys(json_report, "warnings", "environment", "taubench")
        return result


def _clean_keys(json_report: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if key in json_report:
            json_report[key] = _plain(json_report[key])


def _scrub_writes(stream: Any) -> Callable[[], None]:
    """Redact what is written to a stream, and return the function that undoes that."""
    write = stream.write
    stream.write = lambda msg, **markup: write(scrub(msg), **markup)
    return lambda: setattr(stream, "write", write)


def _clean(report: pytest.TestReport | pytest.CollectReport) -> None:
    if isinstance(report.longrepr, tuple):
        report.longrepr = _plain(report.longrepr)
    elif report.longrepr and scrub(report.longreprtext) != report.longreprtext:
        report.longrepr = scrub(report.longreprtext)
    for name in ("sections", "user_properties"):
        if value := getattr(report, name, None):
            setattr(report, name, _plain(value))


def _plain(value: Any, room: int = 40) -> Any:
    if type(value) is str:
        return scrub(without_surrogates(value))
    if value is None or type(value) in (bool, int, float, bytes):
        return value
    if room and isinstance(value, dict):
        return {_plain(key, 0): _plain(item, room - 1) for key, item in value.items()}
    if room and isinstance(value, list | tuple):
        items = [_plain(item, room - 1) for item in value]
        return items if isinstance(value, list) else tuple(items)
    try:
        return _plain("".join(str(value)))  # joining makes a subclass of str a plain one
    except Exception:
        return f"<{type(value).__name__}>"
