"""What `@pytest.mark.taubench(...)` says about the run's tasks."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pytest

from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.config import values
from pytest_taubench.data.selection import named
from pytest_taubench.schema.domain import STANDARD_DOMAINS
from pytest_taubench.schema.task import TaskKey, TrialKey


@dataclass(frozen=True)
class Markers:
    available: list[TrialKey]  # one trial of everything in the run's domains and split
    registered_domains: Callable[[], list[str]]  # slow, since it imports the engine

    def selected_by(self, marker: pytest.Mark, trials: list[TrialKey]) -> list[TrialKey]:
        values.table("marker", dict(marker.kwargs), ("tasks", "skip", "xfail"))
        names = marker.kwargs.get("tasks")
        if names is None:
            wanted = self._in_its_domains(marker)
        else:
            wanted = self._named(marker, _one_or_many(names))
        keys = {trial.task for trial in wanted}
        return [trial for trial in trials if trial.task in keys]

    def known_bad(self, items: list[pytest.Item]) -> dict[TaskKey, list[pytest.MarkDecorator]]:
        """Collect the skips and xfails of each task. They hold for every test of it, ours too."""
        found = (item.get_closest_marker("taubench") for item in items)
        distinct = {id(marker): marker for marker in found if marker}
        marks: dict[TaskKey, list[pytest.MarkDecorator]] = {}
        for marker in distinct.values():
            for trial, mark in self._marks_of(marker):
                marks.setdefault(trial.task, []).append(mark)
        return marks

    def _marks_of(self, marker: pytest.Mark) -> Iterator[tuple[TrialKey, pytest.MarkDecorator]]:
        for kind in ("skip", "xfail"):
            given = marker.kwargs.get(kind)
            if given is None or given is False:  # 0 is a task's id
                continue
            reasons = given if isinstance(given, dict) else {}
            for name in _one_or_many(given):
                reason = reasons.get(name, "known to be bad")
                for trial in self._named(marker, [name]):
                    yield trial, getattr(pytest.mark, kind)(reason=reason)

    def _in_its_domains(self, marker: pytest.Mark) -> list[TrialKey]:
        listed = [name for each in marker.args for name in values.words("its domains", each)]
        domains = {name.lower() for name in listed}
        familiar = {*STANDARD_DOMAINS, *(trial.domain.lower() for trial in self.available)}
        if not domains <= familiar:
            registered = [name.lower() for name in self.registered_domains()]
            if strange := domains - familiar - set(registered):
                raise unknown("domain in a taubench marker", min(strange), registered)
        return [trial for trial in self.available if not domains or trial.domain.lower() in domains]

    def _named(self, marker: pytest.Mark, names: Iterable[object]) -> list[TrialKey]:
        """Find these tasks. An unknown id may be in another split, so it is only a warning."""
        found, candidates = [], self._in_its_domains(marker)
        for name in names:
            try:
                found += named(candidates, (str(name),))
            except Refusal:
                if candidates:
                    text = f"a taubench marker names task {name!r}, which this split lacks"
                    warnings.warn(pytest.PytestCollectionWarning(text), stacklevel=1)
        return found


def _one_or_many(names: object) -> Iterable[object]:
    return names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
