"""What a stored conversation's new ids and time stamps are called in the one being played."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.backends.states.words import DAY, Time, time_in
from pytest_taubench.reuse.requests import SIGNED
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.exchanges import Clock, Exchanges

_LENGTH_VARIES_BY = 2  # as a random number's does
_PREFIX = re.compile(r"\D*")  # of an id that is made of a time


class Renaming:
    """Pairs two words only if tools gave both, and they differ only by chance or by the clock."""

    def __init__(
        self,
        variation: Variation,
        stored: Exchanges,
        stored_turns: list[Turn],
        turns: Callable[[], list[Turn]],
    ) -> None:
        """`turns` gives those of the conversation that is being played."""
        self._variation, self._stored, self._turns = variation, stored, turns
        self._started = time.time()
        self._given = set(variation.words_in(*results_in(stored_turns)))
        self._of_rows = set(variation.words_in(*_results_of_calls_with_arguments(stored_turns)))
        self._pairs: set[tuple[str, str]] = set()
        self._names: dict[str, str] = {}

    def learn(self, pairs: Iterable[tuple[str, str]]) -> bool:
        """Take each stored word with the one in its place. Take none unless all may pair."""
        new = [pair for pair in dict.fromkeys(pairs) if pair not in self._pairs]
        names, results = dict(self._names), None
        for stored, live in new:
            if stored != live:
                results = results or "\n".join(results_in(self._turns()))
                if live not in results or not self._may_pair(stored, live, names):
                    return False
            elif names.get(stored, live) != live and stored in self._stored.new_ids:
                return False
            if names.get(stored) != stored:  # a fixed date may be that of the day of the recording
                names[stored] = live
        self._pairs.update(new)
        self._names = names
        return True

    def aligned(self, stored: str, live: str) -> str:
        """Rewrite a stored text with the live one's words, wherever they may pair."""
        words = iter(self._variation.words_in(live))

        def paired(word: str) -> str:
            other = next(words, word)
            return other if self.learn([(word, other)]) else word

        return self._variation.replaced(stored, paired)

    def applied_to(self, answer: Json) -> Json:
        if all(stored == live for stored, live in self._names.items()):
            return answer
        return dict(self._renamed(answer))

    def _renamed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self._renamed(key): each if key in SIGNED else self._renamed(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return list(map(self._renamed, value))
        if type(value) in (str, int, float):
            text = self._variation.replaced(str(value), lambda word: self._names.get(word, word))
            with contextlib.suppress(ValueError):
                return type(value)(text)
        return value

    def _may_pair(self, stored: str, live: str, names: dict[str, str]) -> bool:
        if (prefix := self._stored.new_ids.get(stored)) is None:
            return stored in self._given and self._has_moved_with_the_clock(stored, live)
        is_alike = live.startswith(prefix) and abs(len(live) - len(stored)) <= _LENGTH_VARIES_BY
        return is_alike and stored not in names and live not in names.values()

    def _has_moved_with_the_clock(self, stored: str, live: str) -> bool:
        before, now, then = stamp_in(stored), stamp_in(live), self._stored.clock
        is_alike = _PREFIX.findall(stored)[0] == _PREFIX.findall(live)[0]
        if not (before and now and then and is_alike) or before[:2] != now[:2]:
            return False
        # A tool that takes no argument may be the agent's calendar, and replies depend on the day.
        if stored not in self._of_rows and before.seconds // DAY != now.seconds // DAY:
            return False
        clock = clock_since(self._started)
        return any(
            _has_moved(before, now, _readings(then, before, local), _readings(clock, now, local))
            for local in (False, True)
        )


def clock_since(start: float) -> Clock:
    return Clock(start=start, end=time.time(), utc_offset=time.localtime(start).tm_gmtoff)


def stamp_in(word: str) -> Time | None:
    rest = _PREFIX.sub("", word, count=1)
    return time_in(rest) if rest else None


def _readings(clock: Clock, like: Time, local: bool) -> tuple[float, float]:
    """Give the first and the last that a clock showed, in the resolution of a time."""
    offset, step = clock.utc_offset if local else 0, like.resolution
    return (clock.start + offset) // step * step, (clock.end + offset) // step * step


def _has_moved(
    before: Time, now: Time, then: tuple[float, float], since: tuple[float, float]
) -> bool:
    if before.has_date and before.resolution < DAY:  # it may lie ahead, as an expiry does
        return since[0] - then[1] <= now.seconds // 1 - before.seconds // 1 <= since[1] - then[0]
    # A date or an hour alone might have been edited by just as much, so it must be the clock's own.
    return _was_shown(before, then) and _was_shown(now, since)


def _was_shown(moment: Time, readings: tuple[float, float]) -> bool:
    since = moment.seconds // 1 - readings[0]
    return 0 <= (since if moment.has_date else since % DAY) <= readings[1] - readings[0]


def results_in(turns: list[Turn]) -> list[str]:
    return [turn.text for turn in turns if turn.result_of]


def _results_of_calls_with_arguments(turns: list[Turn]) -> list[str]:
    tools = {call.name for turn in turns for call in turn.calls if call.arguments}
    return [turn.text for turn in turns if turn.result_of in tools]
