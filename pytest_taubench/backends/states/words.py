"""The words of a value, and which of them are times that only the clock has moved."""

import contextlib
import datetime
import itertools
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_taubench.backends.states.tables import leaves

DAY = 86_400
_BETWEEN_TIME_ZONES = 450  # seconds
UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_HOUR = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_TIME = re.compile(
    rf"(?P<date>\d{{4}}-\d\d-\d\d)(?:[T ](?P<its_hour>{_HOUR}))?|(?P<hour>{_HOUR})"
    r"|(?P<compact>20\d{6}T?\d{6})|(?P<milliseconds>[1-3]\d{12})|[1-3]\d{9}(?:\.\d+)?"
)
WHOLE_TIME = r"(?:{})(?!(?!Z\b)[^\W_])".format(re.sub(r"\?P<\w+>", "?:", _TIME.pattern))
# What is short stays with its neighbour, since alone it would be any 3, or any x.
_NUMBERED = r"[A-Za-z]+[-_#]\d{1,3}(?![^\W_]|[-_][\w-]{0,32}[A-Z])"
_RANDOM = r"(?=[^\W_]*[a-z])(?=[^\W_]+[A-Z])[^\W_]+"
_TOKEN = rf"(?:[^\W_][-_]{{1,2}}){{0,2}}{_RANDOM}(?:[-_]+[^\W_](?![^\W_]))*"
_CUT_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4})*-[0-9a-f]{1,3}(?![^\W_])"
WORD = re.compile(
    rf"{UUID.pattern}|{WHOLE_TIME}|[A-Z]{{1,4}}(?={WHOLE_TIME})"
    rf"|{_CUT_UUID}|{_TOKEN}|{_NUMBERED}|[^\W_]+"
)


# In the usual ways of writing one for people. These are only found, and never read.
DATE_OR_TIME = re.compile(
    r"\d+(?:[-/:T]\d+|\.\d+[.:]\d+)+(?:\.\d+)?(?: ?[AP]M)?"
    r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
    r"|(?:\d\d? )?\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* (?:\d\d?\w*, )?\d{4}"
)


class Time(NamedTuple):
    has_date: bool
    resolution: int  # in seconds
    seconds: float  # since 1970 or midnight, with no regard to its time zone


def text_of(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    # The last digits of a sum depend on the order of its terms.
    rounded = value if value.is_integer() else float(f"{round(value, 10):.13g}")
    return str(int(rounded)) if rounded.is_integer() else str(rounded)


def words_in(value: Any) -> set[str]:
    return {word for _, leaf in leaves(value) for word in WORD.findall(text_of(leaf))}


def time_in(word: str) -> Time | None:
    if not (word[0].isdecimal() and (found := _TIME.fullmatch(word))):
        return None
    hour = found["its_hour"] or found["hour"]
    with contextlib.suppress(ValueError):
        if found["compact"]:
            digits = re.sub(r"\D", "", word)
            return Time(True, 1, _seconds(f"{digits[:8]}T{digits[8:]}"))
        if not (hour or found["date"]):
            return Time(True, 1, float(word) / (1000 if found["milliseconds"] else 1))
        resolution = DAY if not hour else 60 if len(hour) == len("00:00") else 1
        moment = f"{found['date'] or '1970-01-01'}T{hour or '00:00'}"
        return Time(bool(found["date"]), resolution, _seconds(moment))
    return None


def _seconds(moment: str) -> float:
    return datetime.datetime.fromisoformat(moment).replace(tzinfo=datetime.UTC).timestamp()


@dataclass(frozen=True)
class Span:
    """The time during which some states were made."""

    start: float = 0.0
    end: float = 0.0

    def movement(self, resolution: int) -> float:
        """Say how far a clock with this resolution moved, in local time or in UTC."""
        ticks = max(
            (self.end + offset) // resolution - (self.start + offset) // resolution
            for offset in self._offsets
        )
        return max(self.end - self.start, ticks * resolution)

    def holds(self, moment: Time) -> bool:
        """Tell whether a clock could have shown this."""
        for offset in self._offsets:
            since = moment.seconds - (self.start + offset) // moment.resolution * moment.resolution
            if 0 <= (since if moment.has_date else since % DAY) <= self.end - self.start + 1:
                return True
        return False

    @property
    def _offsets(self) -> tuple[int, int]:
        return 0, time.localtime(self.start).tm_gmtoff


def instants_in(words: Iterable[str]) -> set[float]:
    return {moment.seconds for moment in map(time_in, words) if moment}


def same_times(words: Iterable[str], span: Span, given: set[str]) -> dict[str, str]:
    """Map times to one spelling where they are no further apart than the clock moved.

    A time that an argument `given` states is never moved.
    """
    fixed = instants_in(given)
    found = ((t, word) for word in words if (t := time_in(word)) and t.seconds not in fixed)
    # A time of day counts from a moment that no time zone has now, so that midnight is no gap.
    dawn = span.start // 1 - _BETWEEN_TIME_ZONES
    times = sorted(
        (t if t.has_date else t._replace(seconds=(t.seconds - dawn) % DAY), word)
        for t, word in found
    )
    movements = {resolution: span.movement(resolution) for resolution in (1, 60, DAY)}
    same: dict[str, str] = {}
    for (earlier, its_word), (later, word) in itertools.pairwise(times):
        is_near = later.seconds - earlier.seconds <= movements[later.resolution]
        if is_near and earlier[:2] == later[:2]:
            same[word] = same.get(its_word, its_word)
    return same
