"""A team's `Domain`, checked and read."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import json
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from pytest_taubench._util.documents import MEGABYTE, Json, read_text, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench.backends.freshness import FreshState, require_isolated
from pytest_taubench.backends.interface import BackendError, Domain
from pytest_taubench.backends.plays import Player
from pytest_taubench.backends.script import Script
from pytest_taubench.backends.states.digests import start_digest
from pytest_taubench.backends.states.tables import State
from pytest_taubench.backends.survey import Flaw, Survey, survey
from pytest_taubench.backends.tasks.files import WrittenTask, read_tasks
from pytest_taubench.backends.tools import FunctionTool, Tool
from pytest_taubench.data.catalogue import Splits, match_split
from pytest_taubench.schema.definition import gold_actions, reward_basis

_NAME = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)
_MISTAKES_SHOWN = 10
_FILE_NAME = re.compile(r"\S+\.\w{1,4}|.*\.(md|txt)")


class BackendDomain:
    def __init__(self, declared: Domain) -> None:
        _require_well_formed(declared)
        self.name, self.declared = declared.name, declared
        self.policy = _read_policy(declared)
        self.player = Player(declared, patience=lambda: None)
        self._tasks_path = Path(declared.tasks).absolute()
        self._surveys: dict[str, Survey] = {}
        self._fresh_state: FreshState | None = None
        self._reading = threading.Lock()

    @functools.cached_property
    def tools(self) -> dict[str, Tool]:
        """The tools of a backend that is closed again: for their schemas, not for calling."""
        with self.refusing(), self.player.opened() as play:
            tools = play.session.tools
        if not tools:
            raise Refusal(f"{self.name}'s backend has no tools. List its functions in `tools`.")
        return tools

    @functools.cached_property
    def tasks(self) -> dict[str, WrittenTask]:
        return read_tasks(self._tasks_path, self.tools)

    def splits(self) -> Splits:
        return {}

    def definitions(self, split: str) -> list[Json]:
        match_split(self.name, split, ["base"])
        return [task.definition for task in self.tasks.values()]

    def written(self, definition: Json) -> WrittenTask | None:
        """Find a task in the files. One that a replay brings may no longer be there."""
        task = self.tasks.get(definition["id"])
        return task if task and task.definition == definition else None

    def check_calls(self, definitions: list[Json]) -> None:
        """Refuse those of these tasks that were written with a mistake."""
        written = filter(None, map(self.written, definitions))
        if mistakes := [task.mistake for task in written if task.mistake]:
            raise Refusal("\n".join(mistakes[:_MISTAKES_SHOWN]))

    def code(self) -> list[object]:
        """List the functions and classes that the backend is made of."""
        functions = [t.function for t in self.tools.values() if isinstance(t, FunctionTool)]
        inner = [getattr(each, "func", each) for each in (self.declared.backend, *functions)]
        return [type(each.__self__) if inspect.ismethod(each) else each for each in inner]

    def defining_texts(self) -> list[str]:
        """List what defines the domain, apart from its tasks, its code and its data."""
        schemas = [[tool.name, tool.description, tool.parameters] for tool in self.tools.values()]
        return [self.policy, json.dumps(schemas), *self.declared.ignore]

    @property
    def start(self) -> State:
        """The state before any task's setup."""
        return self.fresh_state().twins[0]

    def start_digest(self) -> str:
        return start_digest(*self.fresh_state().twins)

    def survey(self, definition: Json) -> Survey:
        key, written = short_digest(definition), self.written(definition)
        if written and written.mistake:
            return Survey(Flaw("cannot-start", written.mistake))
        if key not in self._surveys:
            is_first_write = not any(any(each.writes) for each in self._surveys.values())
            with self.refusing():
                fresh = self.fresh_state()
                found = survey(self.player, definition)
                if written and found.flaw:
                    placed = found.flaw._replace(text=f"{written.place}: {found.flaw.text}")
                    found = dataclasses.replace(found, flaw=placed)
                self._surveys[key] = found
                # A shared state would make the task look wrong, and a later task may undo this one.
                if found.flaw or (is_first_write and any(found.writes)):
                    fresh.require_unchanged(self.player)
        return self._surveys[key]

    def flaws(self, definitions: list[Json], *, is_parallel: bool) -> dict[str, Flaw]:
        """Find the tasks that cannot be graded, by id. Refuse a state that is shared.

        If none of these writes, another task must show that the state follows the writes.
        """
        surveyed = list(definitions)
        telling = list(filter(self._tells_of_writes, surveyed))  # which surveys them all
        if not telling:
            others = (t.definition for t in self.tasks.values() if gold_actions(t.definition))
            surveyed += itertools.islice(filter(self._tells_of_writes, others), 1)
        writing = next((each for each in surveyed if any(self.survey(each).writes)), None)
        with self.refusing():
            self.fresh_state().require_unchanged(self.player)
            if writing and is_parallel:
                require_isolated(self.player, Script.of_gold(writing))
        found = {each["id"]: flaw for each in surveyed if (flaw := self.survey(each).flaw)}
        if writing or found:
            return found
        unproven = Flaw(
            "unseen-write",
            "no task's gold actions change the state, so nothing shows that `state` would see an "
            "agent's change. Add a task whose actions write, or leave `actions` out.",
        )
        return {each["id"]: unproven for each in definitions if "DB" in reward_basis(each)}

    def _tells_of_writes(self, definition: Json) -> bool:
        found = self.survey(definition)
        return any(found.writes) or (found.flaw is not None and found.flaw.rule == "unseen-write")

    @contextlib.contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except BackendError as error:
            raise Refusal(f"{self.name}: {error}") from None

    def fresh_state(self, player: Player | None = None) -> FreshState:
        """Read the state as it is opened. The first call must come before any conversation."""
        with self._reading:
            self._fresh_state = self._fresh_state or FreshState(player or self.player)
        return self._fresh_state


def _require_well_formed(declared: Domain) -> None:
    if not isinstance(declared, Domain):
        raise Refusal(
            f"pytest_taubench_domains must return Domain objects, not {type(declared).__name__}."
        )
    if not (isinstance(declared.name, str) and _NAME.fullmatch(declared.name)):
        raise Refusal(
            f"{declared.name!r} cannot name a domain. Use up to 40 letters, digits, _ and -."
        )
    if not callable(declared.backend):
        raise Refusal(
            f"{declared.name}: `backend` must be a function that makes a fresh Backend for each "
            "conversation. Give the function itself, and do not call it."
        )
    if isinstance(declared.ignore, str) or not all(isinstance(p, str) for p in declared.ignore):
        raise Refusal(f'{declared.name}: `ignore` must be a list, as in ["tickets.*.summary"].')


def _read_policy(declared: Domain) -> str:
    given = declared.policy
    is_the_text = isinstance(given, str) and not _FILE_NAME.fullmatch(given)
    text = given if isinstance(given, str) and is_the_text else read_text(Path(given), MEGABYTE)
    if not text.strip():
        raise Refusal(
            f"{declared.name}'s policy is empty. Write the rules that the agent is given."
        )
    return text
