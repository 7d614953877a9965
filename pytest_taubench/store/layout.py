"""The files of a run folder and of a baseline, which `docs/reference/run-folder.md` describes."""

from collections.abc import Iterable
from pathlib import Path

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.task import TrialKey

PAGE_DETAIL = "detail-"  # begins the id of a trial in a page, as its details.js has it too
RUNS = "taubench-runs"  # holds the folders that no --taubench-out names

MANIFEST = "run.json"
TASKS = "tasks.json"
BASELINE_COPY = "baseline.json"
SUMMARY = "summary.json"
MARKDOWN = "summary.md"
SPREADSHEET = "results.csv"
RECORDS = "records"
SIMULATIONS = "simulations"
PROMPTS = "prompts"
REVIEWS = "reviews"
# Not beside `simulations/`, or tau2 would read a file there as its directory format.
EXPORTS = "tau2-results"
SET_ASIDE = "set-aside"
SPARE = ".spare"  # see spare_copies.py
LOCK = ".lock"

BASELINE_INDEX = "taubench-baseline.json"
BASELINE_PROMPTS = "prompts.json"
BASELINE_TRIALS = "trials"

_WRITTEN = (
    MANIFEST,
    TASKS,
    RECORDS,
    SIMULATIONS,
    EXPORTS,
    BASELINE_COPY,
    SUMMARY,
    MARKDOWN,
    SPREADSHEET,
)


def record_path(folder: Path, trial: TrialKey) -> Path:
    return folder / RECORDS / _trial_file(trial)


def simulation_path(folder: Path, trial: TrialKey) -> Path:
    return folder / SIMULATIONS / _trial_file(trial)


def review_path(folder: Path, trial: TrialKey | None) -> Path:
    """Locate a trial's reviews or, with none given, those of the whole run."""
    return folder / REVIEWS / (_trial_file(trial) if trial else "causes.json")


def agent_output_path(folder: Path, trial: TrialKey) -> Path:
    return simulation_path(folder, trial).with_suffix(".log")


def export_path(folder: Path, domain: str) -> Path:
    return folder / EXPORTS / f"{_safe_name(domain)}.json"


def baseline_trial_path(folder: Path, trial: TrialKey) -> Path:
    name = trial.name.removeprefix(f"{trial.domain}-")
    return folder / BASELINE_TRIALS / _safe_name(trial.domain) / f"{name}.json"


def baseline_trial_paths(folder: Path) -> list[Path]:
    return list(folder.glob(f"{BASELINE_TRIALS}/*/*.json"))


def is_baseline_folder(folder: Path) -> bool:
    """Whether it is one, even with its index lost."""
    has_the_rest = (folder / BASELINE_PROMPTS).is_file() and (folder / BASELINE_TRIALS).is_dir()
    return has_the_rest or (folder / BASELINE_INDEX).exists()


def is_run_folder(folder: Path) -> bool:
    """Whether it is ours, even with no manifest. tau2's directory has `simulations` too."""
    return (folder / MANIFEST).exists() or (folder / RECORDS).exists()


def folder_named_by(path: Path) -> Path:
    """Return the folder for which a run's manifest or summary stands, or else the path."""
    return path.parent if path.name in (MANIFEST, SUMMARY, BASELINE_INDEX) else path


def holds_a_run(folder: Path) -> bool:
    """Whether it holds a run, even one that has lost nearly all of its files."""
    return is_run_folder(folder) or any((folder / n).exists() for n in (SIMULATIONS, EXPORTS))


def require_no_foreign_files(folder: Path) -> None:
    """Refuse a folder with files of our names and no run: they are somebody else's."""
    if is_baseline_folder(folder):
        raise Refusal(
            f"{folder} is a baseline. Choose a folder of its own for the run, and then write it "
            "there with `taubench baseline`."
        )
    taken = [name for name in _WRITTEN if (folder / name).exists()]
    if (folder / LOCK).is_file() and (folder / LOCK).stat().st_size:  # ours is empty
        taken.append(LOCK)
    if taken and not holds_a_run(folder):
        raise Refusal(
            f"{folder} holds {', '.join(taken)}, which a run there would overwrite. "
            "Choose a folder of its own for the run."
        )


def require_no_overwrite(outputs: Iterable[Path | None], sources: Iterable[Path | None]) -> None:
    """Refuse a report in the place of a run's file. Elsewhere in its folder it may go."""
    protected = [path.resolve() for source in sources if source for path in _files_of(source)]
    for output in outputs:
        if output and any(output.resolve().is_relative_to(path) for path in protected):
            raise Refusal(f"a report would overwrite {output}, a stored result. Give another path.")


def _files_of(source: Path) -> list[Path]:
    folder = folder_named_by(source)
    paths = [folder / name for name in (*_WRITTEN, PROMPTS, REVIEWS)]
    if (folder / SIMULATIONS).is_dir() and not is_run_folder(folder):
        paths.append(folder / "results.json")  # tau2's directory format
    if is_baseline_folder(folder):
        paths += [folder / name for name in (BASELINE_INDEX, BASELINE_PROMPTS, BASELINE_TRIALS)]
    if source.is_file():
        paths.append(source)
    return paths


def _trial_file(trial: TrialKey) -> Path:
    name = trial.name.removeprefix(f"{trial.domain}-")
    if "-" in trial.task_id:  # a part of the format
        name = name.replace(trial.short_id, trial.sample_id[-8:], 1)
    return Path(_safe_name(trial.domain), f"{name}.json")


def _safe_name(domain: str) -> str:
    """Make a file's name of a domain's, which comes from users and from files."""
    is_plain = domain.replace("-", "_").isidentifier() and len(domain) <= 100
    return domain if is_plain else short_digest(domain)
