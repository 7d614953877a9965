"""The files that a command's --html and --json name."""

import argparse
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.store.layout import require_no_overwrite


def path_or_none(given: str | None) -> Path | None:
    return Path(given) if given else None


def require_usable_outputs(options: argparse.Namespace, *sources: Path | None) -> None:
    html = path_or_none(options.taubench_html)
    require_no_overwrite([html, options.json], sources)
    if html and options.json and html.resolve() == options.json.resolve():
        raise Refusal(f"--html and --json both name {html}. Give each its own path.")
    for flag, path in (("html", html), ("json", options.json)):
        if path and path.is_dir():
            raise Refusal(f"--{flag} names a folder. Try {path / f'report.{flag}'}.")
