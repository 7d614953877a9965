"""The summary and the progress line. Both are plain lines, fit for a CI log."""

import datetime
from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import money, one_line, percent
from pytest_taubench.reports import tables
from pytest_taubench.store.folder import Run
from pytest_taubench.store.record_json import add_usage, total_cost

_MAX_CAUSES = 12


def summary_lines(report: Json) -> Iterator[tuple[str, dict[str, bool]]]:
    """Each line with its markup, in the keywords of pytest's terminal writer."""
    if report["summary"]["planned"]:
        causes = tables.causes(report)
        for table in (tables.scores(report), tables.reliability(report), tables.usage(report)):
            yield from ((line, {}) for line in _aligned(table))
        yield from ((line, {}) for line in _aligned(causes[: _MAX_CAUSES + 1], left=(0, 2)))
        if (more := len(causes) - 1 - _MAX_CAUSES) > 0:
            yield f"({more} more causes are in summary.md)", {}
        yield from ((one_line(line, 2000), {}) for line in tables.facts(report))
        yield f"run folder: {one_line(report['run']['folder'], 2000)}", {}
    yield from ((f"note: {one_line(text, 2000)}", {"yellow": True}) for text in report["notices"])
    for name, result, reason in tables.gate_checks(report)[1:]:
        yield one_line(f"gate {name} {result}: {reason}", 2000), {"red": result != "met"}
    yield from ((one_line(text, 2000), {"yellow": True}) for text in tables.how_to_settle(report))
    text, green = tables.verdict(report)
    yield one_line(text, 2000), {"bold": True, "green": green, "red": not green}


def _aligned(table: tables.Table, left: tuple[int, ...] = (0,)) -> Iterator[str]:
    rows = [[one_line(cell, 90) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if n in left else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
    if rows:
        yield ""


def progress_line(run: Run, finished_now: int, seconds: float) -> str:
    records, planned = run.records.values(), len(run.manifest["plan"])
    usage: Json = {}
    for record in records:
        add_usage(usage, record["usage"])
    passed = sum(record["status"] == "passed" for record in records)
    tokens, cost = sum(each["tokens"] for each in usage.values()), total_cost(usage)
    parts = [
        f"taubench: {len(records)}/{planned} done",
        f"{percent(passed / (len(records) or 1))} passed",
        f"{tokens:,} tokens" + (f" ({money(cost)})" if cost else ""),
    ]
    if finished_now:
        left = round((planned - len(records)) * seconds / finished_now)
        parts.append(f"about {datetime.timedelta(seconds=left)} left")
    return ", ".join(parts)
