"""A stored run for notebooks and scripts. It needs no engine, no key and no pytest."""

import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_taubench.analysis.metrics import metrics
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates, stored_gate_options
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Report, RunSummary
from pytest_taubench.store.baseline_copy import read_baseline_copy
from pytest_taubench.store.load import read_its_folder
from pytest_taubench.store.run import Run


def load_run(path: str | os.PathLike[str]) -> "StoredRun":
    """Open a run folder, or the folder of a JSON report. Raises Refusal if that cannot be done."""
    return StoredRun(read_its_folder(Path(path).expanduser()).without_unchecked())


class StoredRun:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.folder: Path = run.path
        self.tags: dict[str, str] = dict(run.manifest.config.tag)

    def __repr__(self) -> str:
        return f"<StoredRun {self.folder}: {self.summary.passed} of {self.summary.needed} passed>"

    @functools.cached_property
    def records(self) -> list[TrialRecord]:
        """The records, in the order of the plan. A trial that never finished has none."""
        return list(filter(None, map(self._run.whole_record, self._run.plan)))

    @functools.cached_property
    def conversations(self) -> Mapping[str, list[Turn]]:
        """The conversations by test id. Each is read when it is asked for."""
        self._run.require_conversations()
        return _Conversations(self._run)

    @functools.cached_property
    def report(self) -> Report:
        """The JSON report's `taubench` key, with the gates that the run was given."""
        gates = Gates.parse(stored_gate_options(self._run.manifest.config))
        return build_report(
            self._run, gates, read_baseline_copy(self.folder) if gates.baseline else None
        )

    @property
    def summary(self) -> RunSummary:
        return self.report.summary

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """The report's figures by name, for a tracker. One that is unknown is left out."""
        return metrics(self.report)


class _Conversations(Mapping[str, list[Turn]]):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._trials = {
            trial.name: trial for trial in run.plan if run.archive.has_conversation(trial)
        }

    def __getitem__(self, test_id: str) -> list[Turn]:
        return self._run.turns(self._trials[test_id])

    def __iter__(self) -> Iterator[str]:
        return iter(self._trials)

    def __len__(self) -> int:
        return len(self._trials)
