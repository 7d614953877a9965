"""Playing a task's calls, or a conversation's again, on a fresh backend."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import one_line
from pytest_taubench.backends.interface import BackendError, Domain
from pytest_taubench.backends.references import Returned, resolved
from pytest_taubench.backends.renaming import Renaming
from pytest_taubench.backends.script import Script, Step
from pytest_taubench.backends.session import Output, Patience, Session
from pytest_taubench.backends.states.compare import (
    Circumstances,
    Comparison,
    are_identical,
    changes_between,
    compare,
)
from pytest_taubench.backends.states.pairing import Change
from pytest_taubench.backends.states.tables import State, as_tables, remove
from pytest_taubench.backends.states.words import Span, words_in

# A random id may look fixed, by its punctuation or by being drawn twice. Another draw will not.
DRAWS = 3

# When a play reads the state, apart from at its end.
Reading = Literal["end", "start", "each step"]


class StepFailed(BackendError):
    """A task's call failed, or a conversation's did not succeed or fail as it had."""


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
class ScriptResult:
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

    def play(self, script: Script, reading: Reading = "end") -> ScriptResult:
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
        return ScriptResult(play, end, opening, start, outputs, changes, ignored)

    def contest(self, gold: Script, actual: Script, *, watched: bool = False) -> "GoldComparison":
        for _ in range(DRAWS):
            contest = self._contest(gold, actual, watched)
            if not contest.comparison.may_be_chance:
                break
        return contest

    def _contest(self, gold: Script, actual: Script, watched: bool) -> "GoldComparison":
        started = time.time()
        expected = self.play(gold, "each step" if watched else "start")
        found = self.play(actual, "each step" if watched else "end")
        if are_identical(expected.end, found.end):
            return GoldComparison(expected, found, Comparison([], [], {}, []))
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
        return GoldComparison(expected, found, comparison)


def _may_be_a_stamp(change: Change) -> bool:
    return bool(re.search(r"\d{6}", f"{change.path} {change.expected}"))


@dataclass(frozen=True)
class GoldComparison:
    """The gold actions and a conversation's calls, each played, and how their ends differ."""

    expected: ScriptResult
    actual: ScriptResult
    comparison: Comparison
