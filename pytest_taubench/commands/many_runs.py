"""`rank` and `history`. They need no engine and no key."""

import argparse
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json
from pytest_taubench.analysis import history as histories
from pytest_taubench.analysis import ranking as rankings
from pytest_taubench.analysis.run_scores import scored_runs
from pytest_taubench.commands.stored_runs import path_or_none, require_usable_outputs
from pytest_taubench.reports.many_runs.findings import Findings, terminal_lines
from pytest_taubench.reports.many_runs.history import of_history
from pytest_taubench.reports.many_runs.ranking import of_ranking
from pytest_taubench.reports.page import many_runs_page
from pytest_taubench.schema.many_runs import History, Ranking
from pytest_taubench.store.errors import writing
from pytest_taubench.store.load import read_outcomes, runs_at
from pytest_taubench.store.run import Run


def rank(options: argparse.Namespace) -> int:
    runs, notices = _read_runs(options)
    ranking = rankings.rank(runs)
    ranking.notices[:0] = notices
    return _publish(ranking, of_ranking(ranking), runs, options)


def history(options: argparse.Namespace) -> int:
    runs, notices = _read_runs(options)
    found = histories.history(runs, options.by)
    found.notices[:0] = notices
    return _publish(found, of_history(found), runs, options)


def _read_runs(options: argparse.Namespace) -> tuple[list[Run], list[str]]:
    """Read the runs to score, and say which were left out."""
    paths = {path.resolve(): path for given in options.runs for path in runs_at(given)}
    require_usable_outputs(options, *paths)
    for output in filter(None, (path_or_none(options.taubench_html), options.json)):
        if _holds_a_run(output):  # as after `--json a.json b.json`
            raise Refusal(
                f"{output} holds a run's results, and would be overwritten. Give another path."
            )
    runs: dict[Path, Run] = {}
    for run in map(read_outcomes, paths.values()):  # a report and its folder are one run
        runs.setdefault(run.path.resolve(), run)
    return scored_runs(list(runs.values()), set(map(str, options.runs)))


def _holds_a_run(path: Path) -> bool:
    try:
        return path.is_file() and bool(read_outcomes(path))
    except Refusal:
        return False


def _publish(
    result: Ranking | History,
    findings: Findings,
    runs: list[Run],
    options: argparse.Namespace,
) -> int:
    if options.taubench_html:
        with writing(page := Path(options.taubench_html)):
            many_runs_page.write_page(page, result, findings, runs)
    if options.json:
        with writing(options.json):
            write_json(options.json, result.model_dump(), indent=2)
    print("\n".join(terminal_lines(findings)))
    return 0
