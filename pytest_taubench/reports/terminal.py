"""The summary and the progress line. Both are plain lines, fit for a CI log."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_taubench._util.text import LONGEST_LINE, money, one_line, percent, printable, whole_line
from pytest_taubench.reports import sentences, tables
from pytest_taubench.reports.answer import answer
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.usage import sum_usage, total_cost, total_tokens
from pytest_taubench.store.run import Run

_MAX_CAUSES = 12
_MAX_DIFF_LINES = 40


@dataclass(frozen=True)
class StyledLine:
    text: str
    colour: sentences.Colour | None = None
    bold: bool = False


def summary_lines(report: Report, *, with_resume: bool = True) -> Iterator[StyledLine]:
    if report.summary.planned:
        yield from map(StyledLine, _findings(report))
    for notice in report.notices:
        yield StyledLine(f"note: {whole_line(notice)}", "yellow")
    colour = sentences.colour(report)
    for check in report.gate.checks if report.gate else ():
        text = f"[{sentences.GATE_WORDS[check.verdict]}] {sentences.check_in_words(check)}"
        yield StyledLine(whole_line(text), None if check.met else colour)
    for sentence in answer(report):
        yield StyledLine(whole_line(sentence), bold=True)
    for remark in sentences.remarks(report):
        yield StyledLine(whole_line(remark), "yellow")
    for step in report.next_steps:
        if step.kind != "resume" or with_resume:
            yield StyledLine(f"{whole_line(step.text)}:")
            yield StyledLine(printable(f"  {step.command}"))
    verdict = whole_line(sentences.verdict(report))
    yield StyledLine(verdict, colour, bold=True)


def progress_line(run: Run, finished_now: int, seconds: float) -> str:
    records, planned = run.records.values(), len(run.manifest.plan)
    usage = sum_usage(record.usage for record in records)
    passed = sum(record.status == "passed" for record in records)
    cost = total_cost(usage)
    parts = [
        f"taubench: {len(records)}/{planned} done",
        f"{percent(passed / (len(records) or 1))} passed",
        f"{total_tokens(usage):,} tokens" + (f" ({money(cost)})" if cost else ""),
    ]
    if finished_now:
        left = round((planned - len(records)) * seconds / finished_now)
        parts.append(f"about {datetime.timedelta(seconds=left)} left")
    return ", ".join(parts)


def _findings(report: Report) -> Iterator[str]:
    for table in (tables.scores(report), tables.reliability(report), tables.usage(report)):
        yield from aligned(table)
    yield from aligned(tables.causes(report)[: _MAX_CAUSES + 1], left=(0, 2))
    if len(report.causes) > _MAX_CAUSES:
        yield f"({len(report.causes) - _MAX_CAUSES} more causes are in summary.md)"
    yield from aligned(tables.origins(report)[: _MAX_CAUSES + 1], left=(0, 1, 3))
    if (more := len(report.origins.groups) - _MAX_CAUSES) > 0:
        yield f"({more} more origins are in summary.md)"
    for fact in [*sentences.changes(report), *sentences.facts(report)]:
        yield whole_line(fact)
    yield from _prompt_diffs(report)
    yield f"run folder: {whole_line(report.run.folder or '')}"


def _prompt_diffs(report: Report) -> Iterator[str]:
    for heading, lines in sentences.prompt_diffs(report):
        yield heading
        if (hidden := len(lines) - _MAX_DIFF_LINES) > 0:  # a diff's added lines come last
            half = _MAX_DIFF_LINES // 2
            lines = [*lines[:half], f"({hidden} more lines are in summary.md)", *lines[-half:]]
        for line in lines:
            yield printable(f"  {line[:LONGEST_LINE]}")


def aligned(table: tables.Table, left: tuple[int, ...] = (0,), widest: int = 90) -> Iterator[str]:
    rows = [[one_line(cell, widest) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if n in left else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
    if rows:
        yield ""
