"""What a stored conversation's new ids and time stamps are called in the one being played."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable
from typing import Any, cast

from pytest_taubench.reuse.clock import clock_of, has_moved
from pytest_taubench.reuse.requests import SIGNED
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.exchanges import Answer, Exchanges

Pair = tuple[str, str]  # a stored word, and the live one in its place

_LENGTH_VARIES_BY = 2  # as a random number's does


class WordPairing:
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
        self._pairs: set[Pair] = set()
        self._names: dict[str, str] = {}

    @property
    def taken_for_new_ids(self) -> set[str]:
        return {live for old, live in self._pairs if old != live and old in self._stored.new_ids}

    def allows(self, pairs: Iterable[Pair]) -> bool:
        """Tell whether these fit each other, and those that were learnt."""
        names, turns = dict(self._names), functools.cache(self._turns)
        for pair in dict.fromkeys(pairs):
            if pair not in self._pairs:
                if not self._may_pair(*pair, names, turns):
                    return False
                _add(names, pair)
        return True

    def learn(self, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            if pair not in self._pairs:
                self._pairs.add(pair)
                _add(self._names, pair)

    def aligned(self, stored: str, live: str) -> str:
        """Rewrite a stored text with the live one's words, wherever they may pair."""
        words, found = iter(self._variation.words_in(live)), list[Pair]()

        def paired(word: str) -> str:
            if (other := next(words, word)) == word or not self.allows([*found, (word, other)]):
                return word
            found.append((word, other))
            return other

        return self._variation.replaced(stored, paired)

    def applied_to(self, answer: Answer) -> Answer:
        if all(stored == live for stored, live in self._names.items()):
            return answer
        return cast(Answer, self._renamed(answer))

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

    def _may_pair(
        self, stored: str, live: str, names: dict[str, str], turns: Callable[[], list[Turn]]
    ) -> bool:
        prefix, then = self._stored.new_ids.get(stored), self._stored.clock
        if stored == live:
            return prefix is None or names.get(stored, live) == live
        if not (stored in self._given and any(live in text for text in results_in(turns()))):
            return False
        if prefix is not None:
            is_alike = live.startswith(prefix) and abs(len(live) - len(stored)) <= _LENGTH_VARIES_BY
            return is_alike and stored not in names and live not in names.values()
        # A tool that takes no argument may be the agent's calendar, and replies depend on the day.
        now, is_a_reading = clock_of(turns(), self._started), stored not in self._of_rows
        return bool(then and has_moved(stored, live, then, now, within_a_day=is_a_reading))


def _add(names: dict[str, str], pair: Pair) -> None:
    stored, live = pair
    if names.get(stored) != stored:  # a fixed date may be that of the day of the recording
        names[stored] = live


def results_in(turns: list[Turn]) -> list[str]:
    return [turn.text for turn in turns if turn.result_of]


def _results_of_calls_with_arguments(turns: list[Turn]) -> list[str]:
    tools = {call.name for turn in turns for call in turn.calls if call.arguments}
    return [turn.text for turn in turns if turn.result_of in tools]
