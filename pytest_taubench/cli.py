"""The `taubench` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NoReturn

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import printable
from pytest_taubench.commands import doctor, stored_runs, tasks
from pytest_taubench.config.gates import GATE_KEYS
from pytest_taubench.config.options import ACTIONS, OPTIONS, SWITCH, destination

USAGE_ERROR = 4


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has a τ
    try:
        options = _parser().parse_args(arguments)
        return int(options.run(options))
    except Refusal as refusal:
        print(printable(scrub(f"taubench: {refusal}")), file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return 2
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message.partition('{')[0].strip()}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="taubench", description="Work with τ-bench runs, tasks and set-up.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str, run: object, keys: Sequence[str] | None) -> _Parser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(run=run)
        for flag, key, form, about in OPTIONS:
            if keys is None or key in keys:
                shared: dict[str, Any] = {
                    "action": ACTIONS[form],
                    "dest": destination(flag),
                    "default": None,
                }
                named: dict[str, Any] = {} if form == SWITCH else {"metavar": "VALUE"}
                sub.add_argument(f"--{flag}", help=about, **shared | named)
                # So that pytest's flags can be pasted.
                sub.add_argument(f"--taubench-{flag}", help=argparse.SUPPRESS, **shared)
        return sub

    gated = (*GATE_KEYS, "html")
    report = command("report", "Report on a run folder, and gate it.", stored_runs.report, gated)
    report.add_argument("folder", type=Path)
    compare = command(
        "compare", "Gate a run folder against a baseline.", stored_runs.compare, gated
    )
    compare.add_argument("baseline", help="a run folder, our JSON report or tau2's results")
    compare.add_argument("folder", type=Path)
    merge = command("merge", "Join shards, and gate the whole.", stored_runs.merge, gated)
    merge.add_argument(
        "--out", "--taubench-out", type=Path, required=True, help="a new folder for the whole run"
    )
    merge.add_argument("shards", type=Path, nargs="+", metavar="folder")
    for each in (report, compare, merge):
        each.add_argument("--json", type=Path, help="write a JSON report to this path")
    choosing = ("category", "task_split", "limit", "data", "config")
    listing = command("tasks", "List tasks, or show the ones named.", tasks.run, choosing)
    listing.add_argument("ids", nargs="*", help="task ids, sample ids or test ids")
    command("doctor", "Check the engine, data, endpoints and sandbox.", doctor.run, None)
    command("schema", "Print the JSON Schema of our report keys.", _schema, ())
    return parser


def _schema(_: argparse.Namespace) -> int:
    print(resources.files("pytest_taubench.reports").joinpath("schema.json").read_text("utf-8"))
    return 0
