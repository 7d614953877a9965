"""The table of tasks by runs, whose cells open a trial beside another run's."""

import functools
import itertools
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.documents import MEGABYTE, Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.arguments import show_command
from pytest_taubench.reports.page.document import packed
from pytest_taubench.reports.page.trial_details import TrialDetails
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.load import read_whole
from pytest_taubench.store.run import Run

MOST_BYTES = 8 * MEGABYTE  # of conversations in one page

Trials = list[TrialRecord]  # those of one task that one run measured


@dataclass
class _Cell:
    run: int
    task: TaskKey
    trials: Trials
    other: int | None = None  # the run that it is compared with
    gap: float = 0.0  # from that run's rate
    is_beside_it: bool = False
    detail: int | None = None  # its place among the page's packed details
    lack: str | None = None

    @property
    def passes(self) -> int:
        return sum(trial.status == "passed" for trial in self.trials)

    @property
    def rate(self) -> float:
        return self.passes / len(self.trials)

    @property
    def shown(self) -> TrialRecord:
        """A trial that shows the difference: a pass if it did better, and else a failure."""
        return min(self.trials, key=lambda trial: (trial.status == "passed") != (self.gap > 0))


def task_table(runs: dict[str, Run], first: list[str]) -> tuple[Json, list[bytes]]:
    """Make the table's data, and the details that fit. `first` names the tasks to lead with."""
    names, stored = list(runs), list(runs.values())
    rows: dict[TaskKey, dict[int, _Cell]] = {}
    for number, run in enumerate(stored):
        for record in run.measured:
            row = rows.setdefault(task := record.key.task, {})
            row.setdefault(number, _Cell(number, task, [])).trials.append(record)
    for row in rows.values():
        _pair(list(row.values()))
    places = {name: place for place, name in enumerate(first)}
    order = sorted(
        rows, key=lambda task: (places.get(task.name, len(places)), _dullness(rows[task]))
    )
    cells = [cell for task in order for cell in rows[task].values()]
    details = _pack(cells, names, stored)
    table = {
        "runs": names,
        "rows": [
            {"task": task.name, "cells": [_as_json(each, stored) for each in rows[task].values()]}
            for task in order
        ],
        "lacking": sum(cell.detail is None for cell in cells),
    }
    return table, details


def _pair(row: list[_Cell]) -> None:
    """Compare each cell with the nearest earlier one that differs, or else a later one."""
    for cells in (row, row[::-1]):
        unlike = None
        for before, cell in itertools.pairwise(cells):
            unlike = before if before.rate != cell.rate else unlike
            if unlike and not cell.gap:
                cell.other, cell.gap = unlike.run, cell.rate - unlike.rate
                cell.is_beside_it = unlike is before
            elif cell.other is None:
                cell.other = before.run


def _dullness(row: dict[int, _Cell]) -> tuple[float, float]:
    rates = [cell.rate for cell in row.values()]
    return min(rates) - max(rates), sum(rates) / len(rates)


def _pack(cells: list[_Cell], names: list[str], runs: list[Run]) -> list[bytes]:
    """Pack the cells' trials while there is room: those at a change first, and the largest."""

    @functools.cache
    def opened(number: int) -> Run | Refusal:
        try:
            return read_whole(Path(runs[number].source))
        except Refusal as refusal:
            return refusal

    @functools.cache
    def viewer(number: int, other: int | None) -> TrialDetails:
        if isinstance(run := opened(number), Refusal):
            raise run
        if other is None:
            return TrialDetails(run, None)
        theirs = opened(other)
        return TrialDetails(run, theirs if isinstance(theirs, Run) else runs[other], names[other])

    details: list[bytes] = []
    size = 0
    for cell in sorted(cells, key=lambda c: (not c.is_beside_it, -abs(c.gap), c.rate == 1, -c.run)):
        if size >= MOST_BYTES:
            break
        try:
            details.append(packed(viewer(cell.run, cell.other).of(cell.shown.key)))
        except Refusal as refusal:
            cell.lack = str(refusal)
        else:
            cell.detail, size = len(details) - 1, size + len(details[-1])
    return details


def _as_json(cell: _Cell, runs: list[Run]) -> Json:
    trial, against = cell.shown, None if cell.other is None else runs[cell.other].source
    found = {
        "run": cell.run,
        "passes": cell.passes,
        "trials": len(cell.trials),
        "test": trial.name,
        "status": trial.status,
    }
    if cell.detail is not None:
        return found | {"index": cell.detail}
    if cell.lack:
        return found | {"lack": cell.lack}
    return found | {"command": show_command(runs[cell.run].source, trial.name, against)}
