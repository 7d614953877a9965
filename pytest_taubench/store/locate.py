"""Finding stored runs: the one that a path stands for, and all that a folder holds."""

import contextlib
from dataclasses import replace
from pathlib import Path

from pytest_taubench._util.documents import read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.json_report import JsonReport
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.store import layout
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.reader import RunReader, read_manifest
from pytest_taubench.store.replay_source import ReplaySource
from pytest_taubench.store.tau2_import import parse_tau2_results

_DEPTH = 3


def open_run(path: Path) -> RunReader:
    """A run folder, or the one that its manifest, its summary or its JSON report belongs to."""
    path = layout.folder_named_by(path)
    if not path.is_file():
        return RunReader.open(path)
    with well_formed(path, "our JSON report, or a run folder"):
        report = JsonReport.model_validate(read_json(path)).taubench
        if report is None:
            raise KeyError("taubench")
    if folder := folder_of(report, path):
        return RunReader.open(folder)
    raise Refusal(
        f"{path} holds no conversations, and its run folder is no longer at {report.run.folder}. "
        "Give that folder."
    )


def read_replay_source(path: Path) -> ReplaySource:
    """From one of our run folders, or from tau2's results."""
    folder = layout.folder_named_by(path)
    if layout.is_run_folder(folder):
        return ReplaySource.of_run(RunReader.open(folder))
    if path.is_dir():
        if not (path / "results.json").is_file():
            raise Refusal(
                f"{path} holds neither our {layout.MANIFEST} nor tau2's results.json. "
                "Give a run folder, or a results file."
            )
        path = path / "results.json"
    source = parse_tau2_results(read_json(path), path)
    # Release 0.2 did not note in a shard's export that it is one.
    config = stored_config(path.parent.parent) if path.parent.name == layout.EXPORTS else None
    if config and config.is_lone_shard:
        return replace(source, gap=f"is only shard {config.shard}")
    return source


def stored_config(folder: Path) -> RunConfig | None:
    """Of the run in this folder, also where a resume must first rebuild its manifest."""
    with contextlib.suppress(Refusal):
        return read_manifest(folder).config
    with contextlib.suppress(Refusal), well_formed(folder, "a run"):
        return Report.model_validate(read_json(folder / layout.SUMMARY)).config
    return None


def folder_of(report: Report, path: Path) -> Path | None:
    """Where the run was made or, as in a CI job's artifact, near its report at `path`."""
    made_at, near = Path(report.run.folder or ""), path.absolute().parent
    for folder in (made_at, near / made_at.name, near / made_at.parent.name / made_at.name, near):
        with contextlib.suppress(Refusal):
            manifest = read_manifest(folder)
            if (manifest.created, manifest.config.shard) == (report.run.created, report.run.shard):
                return folder
    return None


def runs_in(folder: Path, depth: int = _DEPTH) -> list[Path]:
    """Itself, if it is one. Links are not followed, so that a `latest` adds no second copy."""
    if layout.is_run_folder(folder):
        return [folder]
    if depth == 0:
        return []
    inside = [path for path in sorted(folder.glob("*")) if path.is_dir() and not path.is_symlink()]
    return [run for path in inside for run in runs_in(path, depth - 1)]
