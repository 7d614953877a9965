"""Which words of a tool's output may differ, and what a reused reply then says."""

import datetime
import json
import time

import pytest

from pytest_taubench.reuse.renaming import WordPairing
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.conversation import Call, Turn
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.exchanges import Clock, Exchanges

OWN = Variation.of(domain_named("shop"))
A, B, C = (f"{letter * 8}-1111-4111-8111-{letter * 12}" for letter in "abc")
NOW = datetime.datetime(2027, 3, 9, 12, 30, 20, tzinfo=datetime.UTC).timestamp()
HOUR, DAY = 3600, 86_400


@pytest.fixture(autouse=True)
def _clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    monkeypatch.setattr(time, "localtime", time.gmtime)


def turns(result, arguments, at):
    stamp = datetime.datetime.fromtimestamp(at).isoformat()
    call = Turn(0, "agent", "", (Call("tool", arguments),), timestamp=stamp)
    return [call, Turn(1, "agent", result, (), "tool", timestamp=stamp)]


def renaming(stored, live, second_play=None, ago=7 * DAY, arguments=None, offset=0):
    """The stored backend was opened ten minutes before its call."""
    arguments, then = {"a": 1} if arguments is None else arguments, int(NOW - ago)
    exchanges = Exchanges(
        exchanges=[],
        new_ids=OWN.new_ids([stored], [second_play or stored]),
        clock=Clock(spans=[[then - 600] * 2, [then, then + 1]], utc_offset=offset),
    )
    before, now = turns(stored, arguments, then), turns(live, arguments, NOW)
    return WordPairing(OWN, exchanges, before, lambda: now)


def is_the_same(stored, live, *others, **options):
    return renaming(stored, live, *others, **options).aligned(stored, live) == live


def shown(seconds_ago, form="%Y-%m-%dT%H:%M:%S"):
    return datetime.datetime.fromtimestamp(NOW - seconds_ago, datetime.UTC).strftime(form)


@pytest.mark.parametrize(
    ("stored", "second_play", "live", "expected"),
    [
        (f"id {A}", f"id {B}", f"id {C}", True),
        (json.dumps(f"a\n{A}"), json.dumps(f"a\n{B}"), json.dumps(f"a\n{C}"), True),
        ("TKT-9f3a21", "TKT-90be77", "TKT-11aa00", True),
        ("no. 48213", "no. 90177", "no. 7712", True),
        ("no. 1482130011", "no. 2901770011", "no. 3771200113", True),  # only like a time
        ("Zx-9_kQ2mP", "a_bC7-dE1f", "QQ3rt-uv_w", True),
        (f"id {A}", f"id {A}", f"id {C}", False),  # a fixed one has changed
        ("price 4900", "price 4900", "price 5900", False),
        (f"{A} 4900", f"{B} 4900", f"{C} 5900", False),
        ("TKT-9f3a21", "TKT-90be77", "REF-11aa00", False),
        ("9f3a21bb", "90be77cc", C, False),
        (f"{A} {A}", f"{B} {B}", f"{B} {C}", False),  # two rows, where there was one
        (f"{A} {B}", f"{C} {C[:-1]}d", f"{C} {C}", False),
    ],
)
def test_an_id_may_differ_only_if_a_second_play_showed_that_it_does(
    stored, second_play, live, expected
):
    assert is_the_same(stored, live, second_play) is expected


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%S.%f+00:00",
        "%Y-%m-%d",
        "T%Y%m%d%H%M%S",
    ],
)
def test_a_time_stamp_moves_with_the_clock_and_by_no_other_amount(form):
    stored = shown(7 * DAY, form)
    assert is_the_same(stored, shown(0, form))
    assert not is_the_same(stored, shown(-DAY, form))
    assert not is_the_same(stored, shown(6 * DAY, form))


def test_an_expiry_may_move_with_the_clock_but_may_not_grow():
    stored, twin = (shown(7 * DAY - 14 * DAY - late, "%Y-%m-%dT%H:%M:%S.%f") for late in (0, 0.5))
    assert is_the_same(stored, shown(-14 * DAY), twin)
    assert not is_the_same(stored, shown(-30 * DAY), twin)
    assert not is_the_same(stored, shown(-14 * DAY - 180), twin)


def test_a_row_that_was_made_at_the_opening_moves_with_the_opening():
    assert is_the_same(shown(7 * DAY + 600), shown(0))


def test_a_fixed_date_that_was_edited_by_just_the_days_since_is_a_change():
    assert not is_the_same("on 2027-05-01", "on 2027-05-08")


def test_local_stamps_from_another_time_zone_match():
    assert is_the_same(shown(7 * DAY - 2 * HOUR), shown(0), offset=2 * HOUR)


def test_a_tool_that_only_tells_the_time_may_not_tell_another_day():
    assert is_the_same(shown(HOUR), shown(0), ago=HOUR, arguments={})
    assert not is_the_same(shown(7 * DAY), shown(0), arguments={})


def test_a_date_that_no_tool_has_given_yet_is_a_change():
    dates = shown(7 * DAY, "%Y-%m-%d"), shown(0, "%Y-%m-%d")
    assert not renaming(dates[0], "nothing so far").allows([dates])


def test_a_reply_names_the_new_ids_except_where_it_is_signed():
    names = renaming(f"{A} 48213", f"{C} 7712", f"{B} 90177")
    names.learn([(A, C), ("48213", "7712")])
    reply = {"text": f"It is {A}.", "input": {"no": 48213, A: 1.5}, "thinking": A, "other": B}
    assert names.applied_to(reply) == reply | {"text": f"It is {C}.", "input": {"no": 7712, C: 1.5}}


def test_a_date_that_the_customer_named_stays_although_a_stamp_had_it_too():
    then, today = shown(7 * DAY, "%Y-%m-%d"), shown(0, "%Y-%m-%d")
    names = renaming(then, today)
    pairs = [(then, then), (then, today)]
    assert names.allows(pairs)
    names.learn(pairs)
    assert names.applied_to({"text": then}) == {"text": then}


def test_telecoms_new_bill_is_an_id_by_its_form():
    telecom = Variation.of(domain_named("telecom"))
    assert telecom.new_ids(['["B1001", "B9f3a21bb"]'], None) == {"B9f3a21bb": ""}
