"""A stored run. `docs/reports.md` describes the folder."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json, digest, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench.data.digests import task_differs, task_digests
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.simulation import UNGRADABLE
from pytest_taubench.schema.task import Task
from pytest_taubench.store.conditions import identity
from pytest_taubench.store.record_json import MEASURED, add_usage, new_record, slim

FORMAT_VERSION = 1
MANIFEST = "run.json"
TASKS = "tasks.json"
SUMMARY = "summary.json"
BASELINE_COPY = "baseline.json"
_OURS = (MANIFEST, "records", "simulations", "tau2-results", SUMMARY, "results.csv")
_MANIFEST_KEYS = (
    *("agent", "config", "created", "dataset", "engine", "failed_tests", "notices"),
    *("other_usage", "source_gap", "split_sizes", "stopped", "subset", "whole_digest"),
)


class Damaged(Refusal):
    """A file of a run folder is missing or cannot be read."""

    def __init__(self, path: Path, problem: str) -> None:
        self.path, self.problem = path, problem
        super().__init__(f"{problem} To mend the folder, repeat its run with --taubench-resume.")


@dataclass
class Run:
    folder: Path
    manifest: Json
    records: dict[Task, Json] = field(default_factory=dict)  # slim ones
    _unsaved: dict[Task, Json] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path) -> "Run":
        if not is_run_folder(folder):
            raise Refusal(
                f"{folder} is not a run folder: it has no {MANIFEST}. "
                "Our JSON report names its folder in taubench.run.folder. "
                "To make one from tau2's results, run pytest --taubench-replay=PATH."
            )
        run = cls(folder.absolute(), read_manifest(folder))
        for task in run.plan:
            run.load_record(task)
        if not all(entry.get("setup_digest") for entry in run.manifest["plan"]):
            with contextlib.suppress(Damaged):  # the scores do not need them
                run.complete_digests(run.definitions())
        return run

    def load_record(self, task: Task) -> None:
        if (path := self.path("records", task)).exists():
            with reading(path, "a record"):
                self.records[task] = slim(_valid(task, read_json(path)))

    def complete_digests(self, definitions: Definitions) -> None:
        """Release 0.1 stored no `setup_digest`, but it did store the definitions."""
        for entry in self.manifest["plan"]:
            definition = definitions.get((entry["domain"], entry["task_id"]))
            if definition and not entry.get("setup_digest"):
                digests = task_digests(definition)
                if not task_differs(entry, digests):  # as it may, where a key was masked in it
                    entry |= digests

    @property
    def plan(self) -> list[Task]:
        return [Task.of(entry) for entry in self.manifest["plan"]]

    @property
    def never_stored(self) -> set[Task]:
        """The trials that a replay's source lacks. They stay missing, and have no test."""
        return {Task.of(entry) for entry in self.manifest["plan"] if entry.get("never_stored")}

    @property
    def config(self) -> Json:
        return dict(self.manifest["config"])

    def finished(self) -> "Run":
        """The run to report on. A task whose own checks have not run has no verdict yet."""
        records = {task: each for task, each in self.records.items() if not each["checks_pending"]}
        return replace(self, records=records)

    def create(self, definitions: Definitions) -> None:
        """The manifest comes last: without it, a folder holds no run."""
        entries = [{"domain": domain, "task": task} for (domain, _), task in definitions.items()]
        write_json(self.folder / TASKS, entries)
        self.save_manifest()

    def save_manifest(self) -> None:
        write_json(self.folder / MANIFEST, self.manifest)

    def definitions(self) -> Definitions:
        with reading(self.folder / TASKS, "a run's tasks"):
            entries = read_json(self.folder / TASKS)
            found = {(entry["domain"], entry["task"]["id"]): entry["task"] for entry in entries}
            return {(t.domain, t.task_id): found[t.domain, t.task_id] for t in self.plan}

    def record(self, task: Task) -> Json | None:
        """The whole record, with the path of its simulation."""
        if task not in self.records:
            return None
        record = self._unsaved.get(task) or read_json(self.path("records", task))
        path = self.path("simulations", task)
        return _valid(task, record) | {"simulation": str(path) if path.exists() else None}

    def save_record(self, record: Json) -> None:
        """If the disk refuses it, the record is still held for this process's reports."""
        task = Task.of(record)
        self._unsaved[task] = record = scrub_json(record) | {"simulation": None}
        self.records[task] = slim(record)
        if (simulation := self.path("simulations", task)).exists():
            record["simulation"] = simulation.relative_to(self.folder).as_posix()
        write_json(self.path("records", task), record)
        del self._unsaved[task]

    def simulation(self, task: Task) -> Json | None:
        if not (path := self.path("simulations", task)).exists():
            return None
        with reading(path, "a simulation"):
            simulation = valid_simulation(read_json(path))
            if str(simulation["task_id"]) != task.task_id:
                raise ValueError("it belongs to another task")
            if simulation["termination_reason"] not in UNGRADABLE and "messages" not in simulation:
                raise KeyError("messages")
            return simulation

    def require_conversations(self) -> None:
        """Without the folder of them, a replay or a merge would quietly hold less."""
        folder = self.folder / "simulations"
        if not folder.exists() and any(r["termination_reason"] for r in self.records.values()):
            raise Damaged(folder, f"{folder} is missing.")

    def save_simulation(self, task: Task, simulation: Json) -> None:
        write_json(self.path("simulations", task), simulation)

    def is_measured(self, task: Task) -> bool:
        return task in self.records and self.records[task]["status"] in MEASURED

    def path(self, kind: str, task: Task) -> Path:
        name = task.name.removeprefix(f"{task.domain}-")
        return self.folder / kind / file_name(task.domain) / f"{name}.json"


def read_manifest(folder: Path) -> Json:
    with reading(folder / MANIFEST, "a run's manifest"):
        manifest: Json = read_json(folder / MANIFEST)
        if (version := manifest["format_version"]) == FORMAT_VERSION:
            if absent := [key for key in _MANIFEST_KEYS if key not in manifest]:
                raise KeyError(absent[0])
            identity(manifest)  # which reads the settings, the engine and the data
            if len(set(map(Task.of, manifest["plan"]))) < len(manifest["plan"]):
                raise ValueError("it holds a trial twice in its plan")
            return manifest
    raise Refusal(
        f"{folder} has format version {version}, and this release reads up to "
        f"{FORMAT_VERSION}. Upgrade pytest-taubench."
    )


def export_path(folder: Path, domain: str) -> Path:
    # Not beside `simulations/`, or tau2 would read the file as its directory format.
    return folder / "tau2-results" / f"{file_name(domain)}.json"


def file_name(domain: str) -> str:
    """A domain's name comes from users and from files, so it may not be a safe one."""
    plain = domain.replace("-", "_").isidentifier() and len(domain) <= 100
    return domain if plain else digest(domain)[:16]


def is_run_folder(folder: Path) -> bool:
    """Even one that has lost its manifest. tau2's directory format has `simulations` too."""
    return any((folder / name).exists() for name in (MANIFEST, "records"))


def holds_a_run(folder: Path) -> bool:
    """Also true of a user's own files under our names, which must not be overwritten."""
    return any((folder / name).exists() for name in _OURS) or (
        (folder / TASKS).exists() and not (folder / ".lock").exists()
    )


def lock_folder(folder: Path) -> contextlib.ExitStack:
    """Be the folder's only writer until the result is closed, or the process dies."""
    import filelock

    held = contextlib.ExitStack()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held.enter_context(filelock.FileLock(folder / ".lock", timeout=0, thread_local=False))
        for place in ("", "tau2-results/", "records/*/", "simulations/*/"):
            for partial in folder.glob(f"{place}.*.partial"):  # left by a run that was killed
                partial.unlink()
    except filelock.Timeout:
        raise Refusal(f"another run is writing to {folder}. Wait, or use another folder.") from None
    except OSError as error:
        raise cannot_write(folder, error) from None
    return held


def require_no_overwrite(outputs: Iterable[Path | None], sources: Iterable[Path | None]) -> None:
    """A report may go into a run folder, but not in the place of one of its files."""
    protected = []
    for source in filter(None, sources):
        folder = source.parent if source.name in (MANIFEST, SUMMARY) else source
        inside = [*_OURS, TASKS, BASELINE_COPY]
        if (folder / "simulations").is_dir() and not is_run_folder(folder):
            inside.append("results.json")  # tau2's directory format
        protected += [source] if source.is_file() else []
        protected += [folder / name for name in inside]
    for output in filter(None, outputs):
        if any(output.resolve().is_relative_to(path.resolve()) for path in protected):
            raise Refusal(f"a report would overwrite {output}, a stored result. Give another path.")


def cannot_write(path: Path, error: OSError) -> Refusal:
    return Refusal(f"cannot write to {path}: {error.strerror}. Free space, or choose another path.")


@contextlib.contextmanager
def well_formed(source: Path, what: str) -> Iterator[None]:
    """Turn the errors of reading JSON of the wrong shape into a refusal."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Refusal(f"{source} cannot be read as {what}: {problem}.") from None


@contextlib.contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """For a run folder's own files, which a resume can mend."""
    try:
        with well_formed(path, what):
            yield
    except Refusal as refusal:
        raise Damaged(path, str(refusal) if path.exists() else f"{path} is missing.") from None


def valid_simulation(simulation: Any) -> Json:
    if not isinstance(simulation["termination_reason"], str):
        raise ValueError("its termination reason is not text")
    if not all(isinstance(message["role"], str) for message in simulation.get("messages") or []):
        raise ValueError("a message has no role")
    return dict(simulation)


def _valid(task: Task, record: Any) -> Json:
    if Task.of(record) != task or record["status"] not in (*MEASURED, "error", "skipped"):
        raise ValueError("it belongs to another task, or has no valid status")
    blank = new_record(task, "")
    for key, empty in blank.items():
        if isinstance(empty, dict | list) and type(record.get(key, empty)) is not type(empty):
            raise ValueError(f"its {key} has the wrong type")
    add_usage({}, record.get("usage", {}))  # which raises unless it is amounts by role
    if record["status"] in MEASURED and not isinstance(record["reward"], int | float):
        raise ValueError("it has no reward")
    return blank | dict(record)
