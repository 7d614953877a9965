"""The `taubench` command."""

import argparse
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import printable
from pytest_taubench.analysis.exit_status import ExitStatus
from pytest_taubench.config.options import GATE_OPTIONS, OPTIONS, Option
from pytest_taubench.store.layout import RUNS


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has a τ
    try:
        options = _parser().parse_args(arguments)
        # Imported only now, since the commands on stored runs need neither pytest nor an engine.
        return int(pkgutil.resolve_name(f"{__package__}.commands.{options.run}")(options))
    except Refusal as refusal:
        print(printable(scrub(f"taubench: {refusal}")), file=sys.stderr)
        return ExitStatus.USAGE_ERROR
    except KeyboardInterrupt:
        return ExitStatus.INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitStatus.FAILED


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message.partition('{')[0].strip()}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="taubench", description="Work with τ-bench runs, tasks and set-up.")
    release = f"pytest-taubench {version('pytest-taubench')}"
    parser.add_argument("--version", action="version", version=release)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str, run: str, keys: Sequence[str] | None) -> _Parser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(run=run)
        for option in OPTIONS:
            if keys is None or option.key.partition(".")[0] in keys:
                _add_option(sub, option)
        return sub

    gated = (*(option.key for option in GATE_OPTIONS), "html")
    report = command("report", "Report on a run folder, and gate it.", "stored_runs:report", gated)
    report.add_argument("folder", type=Path)
    compare = command(
        "compare", "Gate a run folder against a baseline.", "stored_runs:compare", gated
    )
    compare.add_argument(
        "baseline", help="a baseline, run folder, our JSON report or tau2's results"
    )
    compare.add_argument("folder", type=Path)
    baseline = command("baseline", "Write a run as a small folder to commit.", "baseline:run", ())
    baseline.add_argument("source", type=Path, metavar="RUN", help="a run folder")
    baseline.add_argument("folder", type=Path, metavar="DIR", help="new, or an earlier baseline")

    merge = command("merge", "Join shards, and gate the whole.", "stored_runs:merge", gated)
    merge.add_argument(
        "--out", "--taubench-out", type=Path, required=True, help="a new folder for the whole run"
    )
    merge.add_argument("shards", type=Path, nargs="+", metavar="folder")
    runs = "run folders, folders of them, JSON reports or tau2's results"
    rank = command("rank", "Rank runs on the tasks that they share.", "many_runs:rank", ("html",))
    rank.add_argument("runs", type=Path, nargs="+", metavar="RUN", help=runs)
    history = command(
        "history", "Show runs over time or over a tag.", "many_runs:history", ("html",)
    )
    history.add_argument(
        "runs",
        type=Path,
        nargs="*",
        default=[Path(RUNS)],
        metavar="RUN",
        help=f"{runs} (default: {RUNS})",
    )
    history.add_argument(
        "--by", "--tag", metavar="TAG", help="order the runs by this tag, not by time"
    )
    for each in (report, compare, merge, rank, history):
        each.add_argument("--json", type=Path, help="write a JSON report to this path")
    showing = command("show", "Print a conversation with its explanation.", "show:run", ())
    showing.add_argument("folder", type=Path, metavar="RUN", help="a run, in any form")
    showing.add_argument("test", metavar="TEST", help="a test id, such as retail-19-trial1")
    showing.add_argument(
        "--against", type=Path, metavar="RUN", help="add that run's, from the first difference"
    )
    showing.add_argument("--full", action="store_true", help="do not cut long tool results")
    asking = ("review_model", "judge_model", "config", "budget", "concurrency", "retry_seconds")
    review = command("review", "Have a model read a run's failures.", "review:run", asking)
    review.add_argument("folder", type=Path, metavar="RUN", help="a run folder")
    review.add_argument("tests", nargs="*", metavar="TEST", help="only these (default: all)")
    review.add_argument("--estimate", action="store_true", help="only say what it would cost")
    review.add_argument("--json", type=Path, help="write the reviews to this path too")
    _add_export(command("export", "Write training data or traces.", "export:run", ("data",)))
    choosing = ("category", "task_split", "limit", "sample", "seed", "data", "config")
    listing = command("tasks", "List tasks, or show the ones named.", "tasks:run", choosing)
    listing.add_argument("ids", nargs="*", help="task ids, sample ids or test ids")
    command("doctor", "Check the engine, data, endpoints and sandbox.", "doctor:run", None)
    linting = command("lint", "Find faulty tasks, with no model.", "lint:run", None)
    linting.add_argument(
        "--json",
        type=Path,
        nargs="?",
        const="-",
        help="write the findings here, or else print them",
    )
    starting = command("init", "Write a small project that tests an agent.", "init:run", ())
    starting.add_argument("folder", type=Path, nargs="?", default=".", help="where (default: here)")
    starting.add_argument(
        "--tutorial", action="store_true", help="add a stand-in for the models, which needs no key"
    )
    models = ("category", "config", "data", "model", "user_model", "retry_seconds")
    drafting = command("draft", "Write tasks from real conversations.", "draft:run", models)
    drafting.add_argument(
        "transcripts",
        type=Path,
        nargs="+",
        metavar="TRANSCRIPT",
        help="messages as JSON or JSON Lines, or a run",
    )
    drafting.add_argument("--out", type=Path, help="a new file for the tasks (default: print them)")
    planning = command("plan", "Say what a run would play, detect and cost.", "plan:run", None)
    planning.add_argument("-n", dest="processes", default="1", help="pytest's -n (default: 1)")
    planning.add_argument("--like", type=Path, metavar="RUN", help="a stored run to estimate from")
    schemas = command("schema", "Print a JSON Schema.", "stored_runs:schema", ())
    schemas.add_argument(
        "of", nargs="?", choices=("report", "tasks", "rank", "history"), default="report"
    )
    return parser


def _add_export(export: argparse.ArgumentParser) -> None:
    export.add_argument("source", type=Path, metavar="RUN", help="a run, in any form")
    export.add_argument("--format", required=True, choices=("chat", "preference", "otlp"))
    export.add_argument("--out", type=Path, metavar="FILE", help="the JSON Lines to write")
    export.add_argument(
        "--collector", metavar="URL", help="otlp: send the traces to this collector"
    )
    for flag, text in {
        "--failed": "chat: add the failed conversations",
        "--all-splits": "chat, preference: add the tasks outside the train split",
        "--all-pairs": "preference: add the pairs that part at a turn that is not the agent's",
        "--arguments-as-text": "chat, preference: write calls' arguments as OpenAI's API has them",
    }.items():
        export.add_argument(flag, action="store_true", help=text)


def _add_option(parser: argparse.ArgumentParser, option: Option) -> None:
    how: dict[str, Any] = {"action": option.action, "dest": option.dest, "default": None}
    if option.action != "store_true":
        how["metavar"] = "VALUE"
    parser.add_argument(f"--{option.flag}", help=option.help, **how)
    # So that pytest's flags can be pasted.
    parser.add_argument(f"--taubench-{option.flag}", help=argparse.SUPPRESS, **how)
