"""Playing a task's calls, or a conversation's again, on a fresh backend."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import compact, one_line
from pytest_taubench.backends.interface import BackendError, Domain
from pytest_taubench.backends.references import Returned, resolved, with_each_value
from pytest_taubench.backends.session import Output, Patience, Session
from pytest_taubench.backends.states.compare import (
    Circumstances,
    Comparison,
    changes_between,
    compare,
)
from pytest_taubench.backends.states.pairing import Change
from pytest_taubench.backends.states.tables import State, as_tables, remove
from pytest_taubench.backends.states.words import DAY, Span, time_in, words_in
from pytest_taubench.schema.conversation import ToolCall
from pytest_taubench.schema.definition import gold_actions, initial_calls, initial_state

_LOWEST_RARE_NUMBER = 1000  # a lower one may as well be a quantity, or another table's id


@dataclass(frozen=True)
class Step:
    """A call of a task's, which may hold references, or one that a conversation has `recorded`."""

    name: str
    arguments: Json
    recorded: Output | None = None

    @classmethod
    def of(cls, call: ToolCall) -> "Step":
        return cls(call["name"], call["arguments"], Output(call["result"] or "", call["error"]))

    def __str__(self) -> str:
        return f"{self.name}({compact(self.arguments)})"


@dataclass(frozen=True)
class Script:
    setup: list[Step]
    steps: list[Step]

    @classmethod
    def of_gold(cls, definition: Json) -> "Script":
        actions = [Step(each["name"], each["arguments"]) for each in gold_actions(definition)]
        return cls(setup_of(definition), [*map(Step.of, initial_calls(definition)), *actions])

    @property
    def words(self) -> set[str]:
        return words_in([step.arguments for step in self.steps])


def setup_of(definition: Json) -> list[Step]:
    calls = initial_state(definition).get("initialization_actions") or []
    return [Step(call["func_name"], call["arguments"]) for call in calls]


class StepFailed(BackendError):
    """A task's call failed, or a conversation's did not succeed or fail as it had."""


class Renaming:
    """What one play's new ids are called in another."""

    def __init__(self) -> None:
        self._words: dict[str, str] = {}
        self._whole_values: dict[str, str] = {}
        self._small_numbers: dict[int, list[tuple[str, int]]] = {}  # with where each came from

    def learn(self, found: Comparison, *, backwards: bool = False, source: str = "") -> None:
        """Learn the actual id for each expected one, or `backwards`."""
        for pair in found.expected_ids.items():
            old, new = pair if backwards else pair[::-1]
            moment = time_in(old.text)
            # Today's date in an output says nothing about the same date in an argument.
            if isinstance(old.scope, tuple) or (moment and moment.resolution == DAY):
                continue
            if (old.text + new.text).isdecimal() and int(old.text) < _LOWEST_RARE_NUMBER:
                origin = f"{old.scope} {source}".lower()
                self._small_numbers.setdefault(int(old.text), []).insert(0, (origin, int(new.text)))
                continue
            self._words[old.text] = new.text
            if old in found.spellings and new in found.spellings:
                self._whole_values[found.spellings[old]] = found.spellings[new]

    def applied_to(self, data: Any) -> Any:
        return with_each_value(data, self._renamed) if self._words or self._small_numbers else data

    def _renamed(self, name: str, value: Any) -> Any:
        if type(value) not in (str, int, float):
            return value
        text = str(value)
        if len(text) < 4 and text.isdecimal() and re.search(r"(?i)ids?$", name):
            stem = re.sub(r"_?ids?$", "", name.lower())[:4]
            found = (new for at, new in self._small_numbers.get(int(text), ()) if stem in at)
            return type(value)(next(found, value))
        if text in self._whole_values:
            renamed = self._whole_values[text]
        else:
            renamed = text
            for old in [old for old in self._words if old in text]:
                pattern = rf"(?<![^\W_]){re.escape(old)}(?![\da-z])"
                renamed = re.sub(pattern, self._words[old].replace("\\", ""), renamed)
        with contextlib.suppress(ValueError):
            return type(value)(renamed)
        return value


class Play:
    """The calls made on one session so far."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.returned: list[Returned] = []
        self.from_recorded, self.to_recorded = Renaming(), Renaming()

    def call(self, name: str, arguments: Json) -> Output:
        """Make a conversation's call, whose ids may be those of a recording."""
        return self._call(name, self.from_recorded.applied_to(arguments))

    def resolved(self, arguments: Json) -> Json:
        try:
            return resolved(arguments, lambda reference: reference.value_in(self.returned))
        except Refusal as refusal:
            raise StepFailed(str(refusal)) from None

    def take(self, step: Step) -> Output:
        if step.recorded is None:
            output = self._call(step.name, self.resolved(step.arguments))
            if output.is_error:
                raise StepFailed(f"{step} fails: {one_line(output.text, 400)}")
            return output
        output = self.call(step.name, step.arguments)
        if output.is_error != step.recorded.is_error:
            raise StepFailed(
                f"{step} no longer ends as it did, so the conversation cannot be graded. Its tools "
                "must do the same each time.\n"
                f"stored: {one_line(step.recorded.text, 1000)}\n"
                f"now:    {one_line(output.text, 1000)}"
            )
        if output.text != step.recorded.text:
            then, now = (as_tables({step.name: each.data}) for each in (step.recorded, output))
            found = compare((then, now), (now, then), Circumstances())
            self.from_recorded.learn(found, source=step.name)
            self.to_recorded.learn(found, backwards=True, source=step.name)
        return output

    def _call(self, name: str, arguments: Json) -> Output:
        output = self.session.call(name, arguments)
        self.returned.append(Returned(name, arguments, output.data))
        return output


@dataclass
class Played:
    play: Play
    end: State
    start: State  # after the setup, if the play was watched
    outputs: list[Output]
    changes: list[list[Change]]  # by each step, if the play was watched
    ignored: dict[str, list[Any]] = field(default_factory=dict)  # in the end state, by pattern

    @property
    def calls(self) -> Sequence[Returned]:
        """The steps as they were made, without the setup."""
        return self.play.returned[len(self.play.returned) - len(self.outputs) :]


@dataclass(frozen=True)
class Player:
    """Plays scripts one after another, so that a backend need not be open twice at once."""

    domain: Domain
    patience: Patience

    def open(self) -> Play:
        return Play(Session(self.domain.backend, self.patience))

    @contextlib.contextmanager
    def opened(self) -> Iterator[Play]:
        play = self.open()
        try:
            yield play
        except BaseException:
            with contextlib.suppress(BackendError):  # the first error says more
                play.session.close()
            raise
        play.session.close()

    def state_of(self, play: Play) -> tuple[State, dict[str, list[Any]]]:
        """Read the state that counts, and what each pattern of `ignore` took out of it."""
        state = play.session.state()
        return state, {pattern: list(remove(state, pattern)) for pattern in self.domain.ignore}

    def play(self, script: Script, *, watched: bool = False) -> Played:
        with self.opened() as play:
            for step in script.setup:
                play.take(step)
            start = state = self.state_of(play)[0] if watched else {}
            outputs, changes = [], []
            for step in script.steps:
                outputs.append(play.take(step))
                if watched:
                    before, state = state, self.state_of(play)[0]
                    changes.append(changes_between(before, state))
            end, ignored = self.state_of(play)
        return Played(play, end, start, outputs, changes, ignored)

    def contest(self, gold: Script, actual: Script, *, watched: bool = False) -> "Contest":
        started = time.time()
        expected, found = self.play(gold, watched=watched), self.play(actual, watched=watched)
        twins = expected, found
        if expected.end != found.end:
            twins = self.play(gold, watched=len(gold.steps) > 1), self.play(actual)
        passed = words_in([call.arguments for call in expected.calls])
        span = Span(started, time.time())
        known = Circumstances(span, twins[0].start, gold.words, passed, actual.words)
        comparison = compare((expected.end, twins[0].end), (found.end, twins[1].end), known)
        return Contest(expected, found, comparison)


@dataclass(frozen=True)
class Contest:
    """The gold actions and a conversation's calls, each played, and how their ends differ."""

    expected: Played
    actual: Played
    comparison: Comparison
