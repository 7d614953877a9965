"""Reading the stored run that a path stands for, in whichever form."""

from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.store import layout
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.formats.baseline_folder import read_baseline_folder
from pytest_taubench.store.formats.folder import read_folder
from pytest_taubench.store.formats.json_report import read_json_report
from pytest_taubench.store.formats.tau2_results import read_tau2_results
from pytest_taubench.store.run import Archive, ArchiveElsewhere, NoConversation, Run

_DEPTH = 3
_TAU2_RESULTS = "results.json"  # in its directory format


def read_run(path: Path) -> Run:
    """Read a run folder, a baseline, our JSON report or tau2's results."""
    source = file = layout.folder_named_by(path)
    if layout.is_run_folder(source):
        return read_folder(source)
    if layout.is_baseline_folder(source):
        return read_baseline_folder(source)
    if source.is_dir() and not (file := source / _TAU2_RESULTS).is_file():
        raise Refusal(
            f"{source} holds neither our {layout.MANIFEST} nor tau2's {_TAU2_RESULTS}. "
            "Give a run folder, a baseline or a results file."
        )
    document = _read_runs_file(file)
    with well_formed(file, "a run (our JSON report, or tau2's results)"):
        if "schema_version" in document:
            raise Refusal(f"{file} is only a summary. Give its run folder, or the JSON report.")
        is_ours = "exitcode" in document
    return (
        read_json_report(document, file) if is_ours else read_tau2_results(document, file, source)
    )


def _read_runs_file(path: Path) -> Any:
    """Read a file's JSON, and refuse the kinds of file that are often taken for a run."""
    try:
        document = read_json(path)
    except Refusal:
        if path.suffix != ".jsonl" or not path.is_file():
            raise
        document = {"messages": []}
    first = document[0] if isinstance(document, list) and document else document
    keys = first.keys() if isinstance(first, dict) else set()
    if "traj" in keys:
        raise Refusal(
            f"{path} holds trajectories of the original τ-bench, whose tasks and tools are not "
            "tau2's, so they cannot be graded or compared. Play the tasks again, with pytest "
            "--taubench-category."
        )
    if keys & {"role", "messages"} and "simulations" not in keys:
        raise Refusal(
            f"{path} holds chat transcripts, which have no task and no reward, so it is no run. "
            f"To write tasks from it, run `taubench draft {path}`."
        )
    if not isinstance(document, dict):
        raise Refusal(f"{path} is no run. Give a run folder, our JSON report or tau2's results.")
    return document


def read_outcomes(path: Path) -> Run:
    """Read a run to score or to compare with. None of its conversations stays in memory."""
    run = read_run(path).without_unchecked()
    run.prompts = run.used_prompts()
    run.archive = archive_at(run.path, run.source, run.manifest.created)
    return run


def archive_at(path: Path, source: str, created: str | None) -> Archive:
    """Stand for a run's archive, which is opened on demand unless another run is there by then."""

    def open_archive() -> Archive:
        run = read_run(path)
        run.require_conversations()
        if created and created != run.manifest.created:
            raise NoConversation(f"no conversations of it are left: {path} now holds another run.")
        return run.archive

    return ArchiveElsewhere(source, open_archive)


def read_its_folder(path: Path) -> Run:
    """Read a run folder, or the one that its manifest, its summary or its JSON report is of."""
    path = layout.folder_named_by(path)
    if not path.is_file():
        return read_folder(path)
    document = _read_runs_file(path)
    if "simulations" in document:
        raise Refusal(
            f"{path} holds tau2's results, and this needs a run folder. To make one, run pytest "
            f"--taubench-replay={path} --taubench-out=FOLDER."
        )
    reported = read_json_report(document, path)
    if reported.path.is_file():
        reported.require_conversations()
    return read_folder(reported.path)


def read_whole(path: Path) -> Run:
    """Read a run in any form, with its conversations and, for a report, its folder's records."""
    run = read_run(path)
    run.require_conversations()
    return read_folder(run.path) if isinstance(run.archive, ArchiveElsewhere) else run


def runs_at(path: Path) -> list[Path]:
    """List the stored runs at a path: itself, or the run folders under it."""
    if not path.exists():
        raise Refusal(f"{path} does not exist. Give a run folder, a folder of them or a report.")
    if path.is_file() or (path / _TAU2_RESULTS).is_file() or layout.is_baseline_folder(path):
        return [path]
    if found := _run_folders_in(path, _DEPTH):
        return found
    raise Refusal(f"{path} holds no run folder. Give JSON reports by name, as in {path}/*.json.")


def _run_folders_in(folder: Path, depth: int) -> list[Path]:
    if layout.is_run_folder(folder):
        return [folder]
    if depth == 0:
        return []
    # Links are not followed, so that a `latest` adds no second copy.
    inside = [path for path in sorted(folder.glob("*")) if path.is_dir() and not path.is_symlink()]
    return [run for path in inside for run in _run_folders_in(path, depth - 1)]
