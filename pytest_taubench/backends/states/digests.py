"""Digests of states that stay the same from run to run, whatever the new ids and the date."""

import datetime
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.documents import digest, short_digest
from pytest_taubench.backends.states.compare import changes_between
from pytest_taubench.backends.states.new_rows import counted_ids
from pytest_taubench.backends.states.rows import BLANK, Id, Masking, ids_in
from pytest_taubench.backends.states.tables import (
    Key,
    Path,
    Place,
    State,
    leaves,
    spelt,
    without_shared_rows,
)
from pytest_taubench.backends.states.words import (
    DATE_OR_TIME,
    DAY,
    UUID,
    WORD,
    Span,
    Time,
    instants_in,
    same_times,
    time_in,
    words_in,
)
from pytest_taubench.schema.own_domain import EndStateDigests

_BETWEEN_TWINS = 600  # seconds, at most
_EPOCH = datetime.date(1970, 1, 1)
_PART_OF_A_STAMP = re.compile(rf"{DATE_OR_TIME.pattern}|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b")


def end_state_digests(start: State, end: State, twin: State, given: set[str]) -> EndStateDigests:
    """Digest what some calls change, field by field. `given` are the words of their arguments.

    A time may be fixed, or reckoned from today, so each field has a digest for either reading.
    """
    tables, fixed = list(end), instants_in(given)
    ours, twins = (ids_in(part, tables) for part in without_shared_rows([end, twin]))
    written = list(_written(start, end))
    words = words_in([values for _, *values in written])
    new_ids = _new_ids(ours, twins)
    new_ids |= {Id(None, word) for word in words - given if UUID.fullmatch(word)}
    [_, changed] = without_shared_rows([start, end])
    new_ids |= counted_ids(start, changed, changed, given)
    movable = {w: t for w in words if (t := time_in(w)) and t.seconds not in fixed}
    readings = [
        Masking(new_ids, times, tables)
        for times in ({}, {word: _from_today(moment) for word, moment in movable.items()})
    ]
    values: dict[str, list[list[str]]] = defaultdict(lambda: [[], []])
    for path, row, value in written:
        shapes = [each.shape_of(row, path[:1]) + each.shape_of(value, path) for each in readings]
        as_fixed, from_today = values[column_of(path, readings[0])]
        as_fixed.append(shapes[0])
        from_today.append(_without_today(shapes[1]))
    return {name: [digest(sorted(each))[:8] for each in both] for name, both in values.items()}


def start_digest(start: State, twin: State) -> str:
    """Digest a starting state without its ids and times, which a seed may make afresh."""
    tables = list(start)
    ours, twins = (ids_in(part, tables) for part in without_shared_rows([start, twin]))
    times = {each for each in ids_in(start, tables) if time_in(each.text)}
    [table_rows, _] = without_shared_rows([start, {}])
    rows = Masking((ours - twins) | times, {}, tables).rows(table_rows, set(), set())
    shapes = ([r.address.shape, sorted(f.masked.shape for f in r.fields.values())] for r in rows)
    return short_digest(sorted(shapes))


def _new_ids(ours: set[Id], twins: set[Id]) -> set[Id]:
    """Pick what the twin lacks, apart from times: a random number only looks like one."""
    now = time.time()
    same = same_times([each.text for each in ours ^ twins], Span(now - _BETWEEN_TWINS, now), set())
    stamps = {*same, *same.values()}
    return {each for each in ours - twins if each.text not in stamps}


def _written(start: State, end: State) -> Iterator[tuple[Path, Any, Any]]:
    """Give the path of each value that has changed, its row's key, and what it now is."""
    for change in changes_between(start, end):
        row = next((key for key in change.path[1:2] if not isinstance(key, Place)), None)
        now = change.actual if change.actual_path else "removed"
        yield from ((path, row, value) for path, value in leaves(now, change.path))


def column_of(path: Path, masking: Masking) -> str:
    """Name a field for all of its rows, as `ignore` would."""

    def varies(place: int, key: Key) -> bool:
        if isinstance(key, int) or (place == 1 and len(path) > 2):
            return True
        return BLANK in masking.shape_of(key, ()) or any(map(time_in, WORD.findall(key)))

    return spelt(tuple("*" if varies(*step) else step[1] for step in enumerate(path)))


def _without_today(text: str) -> str:
    """Take out today's date where it is not in ISO form, as in `RMA-20270104` or `Jan 4, 2027`."""
    for day in {datetime.date.today(), _EPOCH + datetime.timedelta(seconds=time.time())}:
        text = text.replace(f"{day:%Y%m%d}", "today")
        if {day.year, day.day} <= set(map(int, re.findall(r"(?<!\d)\d{1,4}(?!\d)", text))):
            text = _PART_OF_A_STAMP.sub("today", text)
    return text


def _from_today(moment: Time) -> str:
    if not moment.has_date:
        return "a time"
    if moment.resolution == DAY:
        return f"day {moment.seconds // DAY - (datetime.date.today() - _EPOCH).days}"
    return f"day {round((moment.seconds - time.time()) / DAY)}"
