"""The words that differ between two plays of one conversation: new ids, time stamps and timings."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pytest_taubench.backends.states.words import UUID, WHOLE_TIME, time_in
from pytest_taubench.reuse.steps import shared_start
from pytest_taubench.schema.domain import Domain

# In JSON, a word may begin straight after an escape.
_AT_A_START = r"(?:(?<![\w\\-])|(?<=\\[nrt])|(?<=\\u[\da-f]{4}))"
_ID_OR_TIME = re.compile(
    rf"{_AT_A_START}(?:{UUID.pattern}(?![\w-])|{WHOLE_TIME}|(?=[\w-]*\d|[\w-]+[A-Z])[\w-]{{4,200}})",
    re.ASCII,
)
_NEW_BILL = re.compile(rf"{_AT_A_START}B[\da-f]{{8}}\b", re.ASCII)
_SEARCH_TIMINGS = re.compile(r"\[Timing: [a-z=\d., ]*\]")
_SECONDS_BETWEEN_PLAYS = 3600  # at most, from a conversation to its grading


@dataclass(frozen=True)
class Variation:
    """What may vary in one domain."""

    words: re.Pattern[str] | None = None  # each that might be a new id or a time stamp
    ids: re.Pattern[str] | None = None  # those that are new ids by their form alone
    noise: re.Pattern[str] | None = None  # which means nothing, so that no reply depends on it

    @classmethod
    def of(cls, domain: Domain) -> "Variation":
        if not domain.is_standard:
            return cls(_ID_OR_TIME, UUID)
        if domain.folder == "telecom":
            return cls(_NEW_BILL, _NEW_BILL)
        return cls(noise=_SEARCH_TIMINGS if domain.has_knowledge_base else None)

    def without_noise(self, text: str) -> str:
        return self.noise.sub("", text) if self.noise else text

    def words_in(self, *texts: str) -> list[str]:
        return [word for text in texts for word in self.words.findall(text)] if self.words else []

    def replaced(self, text: str, replace: Callable[[str], str]) -> str:
        return self.words.sub(lambda found: replace(found[0]), text) if self.words else text

    def new_ids(self, results: list[str], second_play: list[str] | None) -> dict[str, str]:
        """Find the new ids in the tools' results, each with the prefix that such ids have.

        With the results of a `second_play` of the same calls, they are the words that it lacks.
        """
        words = dict.fromkeys(self.words_in(*results))
        if second_play is None:
            return {word: "" for word in words if self.ids and self.ids.fullmatch(word)}
        again = set(self.words_in(*second_play))
        twins = again - words.keys()
        return {
            word: _shared_prefix(word, twins)
            for word in words
            if word not in again and not _is_a_stamp(word, twins)
        }


def _shared_prefix(word: str, others: Iterable[str]) -> str:
    """Find a prefix such as `TKT-`. One that ends inside the random part is shared by chance."""
    shared = (word[: shared_start(word, other)] for other in others)
    return max((re.sub(r"[^_-]*$", "", each) for each in shared), key=len, default="")


def _is_a_stamp(word: str, twins: Iterable[str]) -> bool:
    """Tell a time from a random number that looks like one: only a time has a twin close by."""
    if not (moment := time_in(word)):
        return False
    others = filter(None, map(time_in, twins))
    is_close = any(abs(each.seconds - moment.seconds) < _SECONDS_BETWEEN_PLAYS for each in others)
    return is_close or not word.isdecimal()
