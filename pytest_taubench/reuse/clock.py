"""Whether two time stamps differ only because the clock has moved between two plays."""

import contextlib
import datetime
import itertools
import re
import time

from pytest_taubench.backends.states.words import DAY, Time, time_in
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.exchanges import Clock

_PREFIX = re.compile(r"\D*")  # of an id that is made of a time


def clock_of(turns: list[Turn], started: float) -> Clock:
    """Find when the backend was opened, and when each call ran."""
    moments = [_seconds(turn) for turn in turns]
    spans = [(started, min((each for each in moments if each >= started), default=started))]
    calls = zip(turns[1:], itertools.pairwise(moments), strict=True)
    spans += [span for turn, span in calls if turn.result_of]
    seconds = [[int(start), int(end)] for start, end in spans]
    return Clock(spans=seconds, utc_offset=time.localtime(started).tm_gmtoff)


def _seconds(turn: Turn) -> float:
    with contextlib.suppress(ValueError):  # an own agent may have written it
        return datetime.datetime.fromisoformat(turn.timestamp or "").timestamp()
    return 0.0


def stamp_in(word: str) -> Time | None:
    rest = _PREFIX.sub("", word, count=1)
    return time_in(rest) if rest else None


def has_moved(stored: str, live: str, then: Clock, now: Clock, *, within_a_day: bool) -> bool:
    """Tell whether one and the same call, or the opening, could have made both stamps."""
    old, new = stamp_in(stored), stamp_in(live)
    is_alike = _PREFIX.findall(stored)[0] == _PREFIX.findall(live)[0]
    if not (old and new and is_alike) or (old.has_date, old.resolution) != new[:2]:
        return False
    if within_a_day and old.seconds // DAY != new.seconds // DAY:
        return False
    return any(
        _fits(old, new, _readings(first, offsets[0], old), _readings(second, offsets[1], new))
        for first, second in zip(then.spans, now.spans, strict=False)
        for offsets in ((0, 0), (then.utc_offset, now.utc_offset))
    )


def _readings(span: list[int], offset: int, like: Time) -> list[int]:
    """Give the first and the last that a clock showed, in the resolution of a time."""
    return [(second + offset) // like.resolution * like.resolution for second in span]


def _fits(old: Time, new: Time, then: list[int], now: list[int]) -> bool:
    if old.has_date and old.resolution < DAY:  # it may lie ahead, as an expiry does
        return now[0] - then[1] <= new.seconds // 1 - old.seconds // 1 <= now[1] - then[0]
    # A date or an hour alone might have been edited by just as much, so it must be the clock's own.
    return _was_shown(old, then) and _was_shown(new, now)


def _was_shown(moment: Time, readings: list[int]) -> bool:
    since = moment.seconds // 1 - readings[0]
    return 0 <= (since if moment.has_date else since % DAY) <= readings[1] - readings[0]
