"""Playing a task's calls, or a conversation's again, on a fresh backend."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import compact, one_line
from pytest_taubench.backends.interface import BackendError, Domain
from pytest_taubench.backends.references import Returned, reference_in, resolved, with_each_value
from pytest_taubench.backends.session import Output, Patience, Session
from pytest_taubench.backends.states.compare import (
    Circumstances,
    Comparison,
    are_identical,
    changes_between,
    compare,
)
from pytest_taubench.backends.states.pairing import Change
from pytest_taubench.backends.states.tables import State, as_tables, leaves, remove
from pytest_taubench.backends.states.words import DAY, Span, time_in, words_in
from pytest_taubench.schema.conversation import ToolCall
from pytest_taubench.schema.definition import gold_actions, initial_calls, initial_state

# A random id may look fixed, by its punctuation or by being drawn twice. Another draw will not.
DRAWS = 3

# When a play reads the state, apart from at its end.
Reading = Literal["end", "start", "each step"]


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
        """The words that its arguments spell out."""
        values = (value for step in self.steps for _, value in leaves(step.arguments))
        return words_in([value for value in values if not reference_in(value)])


def setup_of(definition: Json) -> list[Step]:
    calls = initial_state(definition).get("initialization_actions") or []
    return [Step(call["func_name"], call["arguments"]) for call in calls]


class StepFailed(BackendError):
    """A task's call failed, or a conversation's did not succeed or fail as it had."""


def _is_small_number(text: str) -> bool:
    """Such an id may as well be a quantity or another table's, so only a name can tell."""
    return bool(re.fullmatch(r"0|[1-9]\d?\d?", text))


def _is_date(text: str) -> bool:
    """Today's date in an output says nothing about the same date in an argument."""
    moment = time_in(text) if text else None
    return moment is not None and moment.resolution == DAY


class Renaming:
    """What one play's new ids are called in another."""

    def __init__(self) -> None:
        self._words: dict[str, str] = {}
        self._whole_values: dict[str, str] = {}
        self._small_numbers: dict[int, list[tuple[str, int]]] = {}  # with where each came from

    def learn(self, found: Comparison, *, backwards: bool = False, source: str = "") -> None:
        """Learn the actual id for each expected one, or `backwards`."""
        for values in found.values_with_ids:
            before, after = map(str, values[::-1] if backwards else values)
            if not (_is_small_number(before) or _is_date(before)):
                self._whole_values[before] = after
        for pair in found.expected_ids.items():
            old, new = pair if backwards else pair[::-1]
            if isinstance(old.scope, tuple) or _is_date(old.text):
                continue
            if _is_small_number(old.text) and new.text.isdecimal():
                origin = f"{old.scope} {source}".lower()
                self._small_numbers.setdefault(int(old.text), []).insert(0, (origin, int(new.text)))
            else:
                self._words[old.text] = new.text

    def applied_to(self, data: Any) -> Any:
        return with_each_value(data, self._renamed)

    def _renamed(self, name: str, value: Any) -> Any:
        if type(value) not in (str, int, float):
            return value
        text = str(value)
        if _is_small_number(text) and name:
            stem = re.sub(r"_?(ids?|no|number)$", "", name.lower()).rpartition("_")[2][:4]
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
        self.outputs: list[Output] = []  # of the same calls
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
        self.outputs.append(output)
        self.returned.append(Returned(name, arguments, output.data))
        return output


@dataclass
class Played:
    play: Play
    end: State
    opening: State  # these two are empty unless they were asked for
    start: State  # after the setup
    outputs: list[Output]
    changes: list[list[Change]]  # by each step, if the play was watched
    ignored: dict[str, list[Any]] = field(default_factory=dict)  # in the end state, by pattern

    @property
    def calls(self) -> Sequence[Returned]:
        """The steps as they were made, without the setup."""
        return self.play.returned[len(self.play.returned) - len(self.outputs) :]

    def as_recording(self) -> Script:
        made = zip(self.play.returned, self.play.outputs, strict=True)
        return Script([], [Step(call.tool, call.arguments, output) for call, output in made])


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

    def play(self, script: Script, reading: Reading = "end") -> Played:
        with self.opened() as play:
            start = opening = {} if reading == "end" else self.state_of(play)[0]
            for step in script.setup:
                play.take(step)
            if script.setup and reading != "end":
                start, _ = self.state_of(play)
            outputs, changes, state = [], [], start
            for step in script.steps:
                outputs.append(play.take(step))
                if reading == "each step":
                    before, (state, _) = state, self.state_of(play)
                    changes.append(changes_between(before, state))
            end, ignored = self.state_of(play)
        return Played(play, end, opening, start, outputs, changes, ignored)

    def contest(self, gold: Script, actual: Script, *, watched: bool = False) -> "Contest":
        for _ in range(DRAWS):
            contest = self._contest(gold, actual, watched)
            if not contest.comparison.may_be_chance:
                break
        return contest

    def _contest(self, gold: Script, actual: Script, watched: bool) -> "Contest":
        started = time.time()
        expected = self.play(gold, "each step" if watched else "start")
        found = self.play(actual, "each step" if watched else "end")
        if are_identical(expected.end, found.end):
            return Contest(expected, found, Comparison([], [], {}, []))
        passed = words_in([call.arguments for call in expected.calls])

        def compared() -> Comparison:
            twins = self.play(gold).end, self.play(actual).end
            span = Span(started, time.time())
            known = Circumstances(span, expected.start, gold.words, passed, actual.words)
            return compare((expected.end, twins[0]), (found.end, twins[1]), known)

        played_at, comparison = time.time(), compared()
        if time.time() // 1 > started // 1 and any(map(_may_be_a_stamp, comparison.changes)):
            # Twins from a later second show a stamp in a form unknown to us for what it is.
            time.sleep(max(0, played_at // 1 + 1 - time.time()))
            comparison = compared()
        return Contest(expected, found, comparison)


def _may_be_a_stamp(change: Change) -> bool:
    return bool(re.search(r"\d{6}", f"{change.path} {change.expected}"))


@dataclass(frozen=True)
class Contest:
    """The gold actions and a conversation's calls, each played, and how their ends differ."""

    expected: Played
    actual: Played
    comparison: Comparison
