"""Which end states count as the gold one."""

import datetime
import itertools
import os
import random
import secrets
import time
import uuid
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_taubench.backends.states.compare import Circumstances, compare
from pytest_taubench.backends.states.digests import end_state_digests
from pytest_taubench.backends.states.tables import as_tables, plain, remove
from pytest_taubench.backends.states.words import DAY, Span
from tests.support.backends import differences, opening

_shared = itertools.count(1)
IDS = {
    "uuid": lambda *_: str(uuid.uuid4()),
    "uuid object": lambda *_: uuid.uuid4(),
    "prefixed": lambda *_: f"bk_{uuid.uuid4().hex[:12]}",
    "url-safe": lambda *_: secrets.token_urlsafe(16),
    "dated": lambda *_: f"BK-20270104-{random.randrange(10**6):06}",
    "cut short": lambda *_: str(uuid.uuid4())[:10],
    "padded counter that goes on": lambda *_: f"INV-2026-{next(_shared):03}",
    "stamped": lambda *_: f"BK-{int(time.time() * 1000)}{os.urandom(4).hex().upper()}",
    "letters": lambda *_: "".join(random.choices("ABCDEFGHJKLMNPQRSTUVWXYZ", k=8)),
    "random number": lambda *_: random.randrange(10**8, 10**11),
    "counter": lambda _, n: n,
    "lettered counter": lambda table, n: f"{table[0]}-{n}",
    "counter that goes on": lambda *_: next(_shared),
    "lettered counter that goes on": lambda *_: f"B{next(_shared)}",
}
SHAPES = {
    "by id": lambda rows: {row["id"]: row for row in rows},
    "only by id": lambda rows: {r["id"]: {k: v for k, v in r.items() if k != "id"} for r in rows},
    "listed": list,
    "sorted by id": lambda rows: sorted(rows, key=lambda row: str(row["id"])),
}


class Gym:
    def __init__(self, new_id=IDS["uuid"], shape=list, now=time.time):
        self._new_id, self._shape, self._now = new_id, shape, now
        self._tables = {"bookings": [], "guests": []}

    def _add(self, table, **fields):
        row = {"id": self._new_id(table, len(self._tables[table]) + 1), **fields, "at": self._now()}
        self._tables[table].append(row)
        return row

    def book(self, day: datetime.date, places: int = 1):
        return self._add("bookings", day=day, places=places)

    def invite(self, booking_id, name: str):
        [booking] = [row for row in self._tables["bookings"] if str(row["id"]) == str(booking_id)]
        return self._add("guests", booking_id=booking["id"], name=name)

    def dump(self):
        return {name: self._shape(rows) for name, rows in self._tables.items()}


MONDAY, TUESDAY = (("book", {"day": day}) for day in ("2027-01-04", "2027-01-05"))


def inviting(booking, name="Eva"):
    return "invite", {"booking_id": f"$book@{booking}.id", "name": name}


GOLD = [MONDAY, TUESDAY, inviting(1)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ids", IDS)
def test_new_ids_need_only_match_up(ids, shape):
    gym = opening(Gym, IDS[ids], SHAPES[shape])
    assert differences(gym, GOLD) == []
    assert differences(gym, GOLD, [TUESDAY, MONDAY, inviting(2)]) == []
    assert differences(gym, GOLD, [MONDAY, TUESDAY, inviting(2)])
    assert differences(gym, GOLD, [TUESDAY, MONDAY, inviting(1)])


@pytest.mark.parametrize(
    "drawn",
    [
        ["re_XqpNRaBz3w", "re_8RjlW316YT", "re_6_D8VcbWds", "re_wqDitczvjz"],
        ["T-04seB6B99Rw", "T-xpD8PetLjc", "T-as_srNgLgck", "T-ab_ByZRbEq"],
    ],
)
def test_where_a_random_ids_punctuation_falls_decides_nothing(drawn):
    """They are for the conversation, the gold actions, the calls again, and each one's twin."""
    ids = itertools.chain(
        [drawn[0], drawn[0], drawn[2], drawn[1], drawn[3]],
        (f"{drawn[0]}{n}" for n in itertools.count()),
    )
    assert differences(opening(Gym, lambda *_: next(ids)), [MONDAY]) == []


def test_an_id_that_two_plays_happen_to_draw_fails_no_right_agent():
    ids = itertools.chain([5011, 5022, 5033, 5044, 5055, 5066, 5033], itertools.count(6000, 7))
    gym = opening(Gym, lambda *_: f"BK-20270104-41{next(ids)}", SHAPES["by id"])
    assert differences(gym, [MONDAY, TUESDAY]) == []


@pytest.mark.parametrize("shape", [*SHAPES, "tuples"])
def test_a_wrong_day_and_a_second_booking_are_named(shape):
    gym = opening(Gym, IDS["uuid"], SHAPES.get(shape, lambda rows: [(*r.values(),) for r in rows]))
    [(path, *values)] = differences(gym, [MONDAY, inviting(1)], [TUESDAY, inviting(1)])
    assert (path[:9], values) == ("bookings.", ["2027-01-04", "2027-01-05"])
    [(path, expected, actual)] = differences(gym, [MONDAY], [MONDAY, MONDAY])
    assert (path.count("."), expected, "2027-01-04" in str(actual)) == (1, None, True)


_visits = st.lists(
    st.tuples(st.integers(1, 2), st.lists(st.sampled_from("AB"), max_size=2)), max_size=3
)


@settings(max_examples=30)
@given(_visits, _visits, st.randoms(use_true_random=True))
def test_states_are_equal_exactly_if_the_same_things_were_done(gold, other, chance):
    def calls(visits):
        booked = [("book", {"day": f"2027-01-0{day}"}) for day, _ in visits]
        invited = [inviting(n, name) for n, (_, names) in enumerate(visits, 1) for name in names]
        return booked + chance.sample(invited, len(invited))

    def done(visits):
        return sorted((day, sorted(names)) for day, names in visits)

    gym = opening(Gym, IDS["uuid"], SHAPES["sorted by id"])
    assert differences(gym, calls(gold), calls(chance.sample(gold, len(gold)))) == []
    assert bool(differences(gym, calls(gold), calls(other))) == (done(gold) != done(other))


NOON = datetime.datetime(2027, 1, 4, 11, 59, 59, 900_000, datetime.UTC)
MIDNIGHT = NOON + datetime.timedelta(hours=12)
STAMPS = {
    "microseconds": lambda now: now.isoformat(),
    "seconds": lambda now: now.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "minutes": lambda now: now.strftime("%Y-%m-%d %H:%M"),
    "date": lambda now: str(now.date()),
    "in a sentence": lambda now: now.strftime("Noted at %H:%M:%S by the desk"),
    "in an id": lambda now: now.strftime("BK%Y%m%d%H%M%S"),
    "epoch": lambda now: int(now.timestamp()),
    "milliseconds": lambda now: int(now.timestamp() * 1000),
}


def _stamped(stamp, start, delays, later=datetime.timedelta(0), stated=()):
    """Compare four plays, made `delays` seconds after `start`, the last two stamping `later`."""
    moments = [start + datetime.timedelta(seconds=delay) for delay in delays]
    moments[2:] = [moment + later for moment in moments[2:]]
    states = [{"notes": {"n1": {"at": stamp(moment)}}} for moment in moments]
    span = Span(start.timestamp(), start.timestamp() + max(delays))
    return compare(states[:2], states[2:], Circumstances(span, stated=set(stated))).changes


@pytest.mark.parametrize("start", [NOON, MIDNIGHT])
@pytest.mark.parametrize("stamp", STAMPS.values(), ids=STAMPS)
def test_the_clock_may_tick_between_any_two_plays(stamp, start):
    for delays in set(itertools.permutations([0, 0, 0.2, 0.2])) | {(0, 0, 0, 0.2), (0, 0.2, 2, 3)}:
        assert _stamped(stamp, start, delays) == []
    assert _stamped(stamp, start, [0, 0, 0.2, 0.2], datetime.timedelta(days=3, minutes=5))


def test_a_time_that_an_argument_states_must_be_exact():
    stamp = STAMPS["minutes"]
    assert _stamped(stamp, NOON, [0, 0, 0.2, 0.2], stated=["2027-01-04T11:59:00"])
    assert _stamped(stamp, NOON, [0, 0, 0, 0.05], datetime.timedelta(minutes=1))


class Mixed:
    """Each of its values holds something new, and something that an argument decides."""

    def __init__(self):
        self._state = {"holds": [], "codes": [], "notes": [], "route": {"stops": []}, "paid": []}

    def hold(self, days: int):
        self._state["holds"].append({"until": datetime.datetime.now() + datetime.timedelta(days)})

    def code(self, member: str):
        self._state["codes"].append(f"{member}-{os.urandom(6).hex()}")

    def note(self, day: str):
        self._state["notes"].append({"text": f"{uuid.uuid4()}: {day}, at {time.time()}"})

    def route(self, stops: list[str]):
        self._state["route"]["stops"] = [{"city": city} for city in stops]

    def pay(self, amount: Decimal):
        self._state["paid"].append(str(amount))

    def dump(self):
        return self._state


@pytest.mark.parametrize(
    ("tool", "name", "right", "wrong"),
    [
        ("hold", "days", 30, 31),
        ("code", "member", "m1", "m2"),
        ("note", "day", "2027-01-04", "2027-01-05"),
        ("route", "stops", ["Oslo", "Rome"], ["Rome", "Oslo"]),
        ("pay", "amount", "49.90", "49.09"),
    ],
)
def test_nothing_that_an_argument_decides_is_set_aside(tool, name, right, wrong):
    gold = [(tool, {name: right})]
    assert differences(opening(Mixed), gold) == []
    assert differences(opening(Mixed), gold, [(tool, {name: wrong})])


def test_an_amount_is_the_same_however_it_is_written():
    gold, calls = ([("pay", {"amount": amount})] for amount in ("49.90", 49.9))
    assert differences(opening(Mixed), gold, calls) == []


class Seeded:
    """Even its first members have new ids, and its bookings lie inside them."""

    def __init__(self):
        made = datetime.datetime.now()
        self._members = {
            str(uuid.uuid4()): {"name": name, "made": made, "bookings": [], "codes": []}
            for name in ("Ana", "Bo")
        }

    def find(self, name: str):
        return f"Found {next(key for key, m in self._members.items() if m['name'] == name)}."

    def book(self, member_id: str, day: str):
        self._members[member_id]["bookings"].append({"id": (new := uuid.uuid4()), "day": day})
        self._members[member_id]["codes"].append(new)

    def dump(self):
        return {"members": self._members}


def test_a_seed_may_have_new_ids_too():
    def booking(name, *days):
        return [("find", {"name": name})] + [
            ("book", {"member_id": "$find.id", "day": d}) for d in days
        ]

    gold = booking("Ana", "mon", "tue")
    assert differences(opening(Seeded), gold, booking("Ana", "tue", "mon")) == []
    assert differences(opening(Seeded), gold, booking("Bo", "mon", "tue"))


class Desk:
    """Rows with numbers from a counter, which a refused booking uses up too."""

    def __init__(self, reference="booking_id", kind=int):
        self._reference, self._kind, self._numbers = reference, kind, itertools.count(1)
        self._state = {"bookings": [], "guests": [], "balance": 179.96}

    def book(self, day: str):
        number = next(self._numbers)
        datetime.date.fromisoformat(day)
        self._state["bookings"].append({"id": number, "day": day})
        return {"id": number}

    def invite(self, booking_id: int, name: str):
        self._state["guests"].append({self._reference: self._kind(booking_id), "name": name})

    def refund(self, amount: float):
        self._state["balance"] -= amount

    def dump(self):
        return self._state


@pytest.mark.parametrize(
    ("reference", "kind", "is_followed"),
    [
        ("booking_id", int, True),
        ("booking", int, True),
        ("booking_no", int, True),
        ("visit", int, False),
        ("booking_id", str, False),
    ],
)
def test_the_same_number_is_a_wrong_reference_once_the_rows_are_swapped(
    reference, kind, is_followed
):
    desk = opening(Desk, reference, kind)
    assert differences(desk, GOLD, [TUESDAY, MONDAY, inviting(1)])
    assert (differences(desk, GOLD, [TUESDAY, MONDAY, inviting(2)]) == []) == is_followed


def test_a_counter_may_skip_a_number_and_a_sum_may_be_made_in_any_order():
    calls = [("book", {"day": "soon"}), MONDAY, inviting(2)]
    assert differences(opening(Desk), [MONDAY, inviting(1)], calls) == []
    refunds = [("refund", {"amount": amount}) for amount in (9.99, 29.99)]
    assert differences(opening(Desk), refunds, refunds[::-1]) == []


class Route:
    def __init__(self, new_id, shape):
        self._stops = [
            {"id": f"s{n}", "city": city} for n, city in enumerate(["Oslo", "Bonn", "Rome"])
        ]
        self._new_id, self._shape = new_id, shape

    def add(self, place: int):
        self._stops.insert(place, {"id": self._new_id("stops", 3), "city": "Graz"})

    def dump(self):
        return self._shape(self._stops)


@pytest.mark.parametrize("ids", ["uuid", "lettered counter"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda stops: {"stops": stops},
        lambda stops: {"stops": [list(stop.values()) for stop in stops]},
        lambda stops: {"routes": {"r1": {"stops": stops}}},
    ],
)
def test_a_new_rows_place_among_the_old_ones_counts(ids, shape):
    route, (first, last) = (
        opening(Route, IDS[ids], shape),
        ([("add", {"place": n})] for n in (0, 3)),
    )
    assert (differences(route, first), differences(route, last)) == ([], [])
    assert differences(route, first, last)
    assert differences(route, last, first)


def test_a_stamp_in_an_unknown_form_may_tick_between_the_plays(monkeypatch):
    clock = [1_800_000_000.7]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))

    def stamped(*_):
        clock[0] += 0.12
        return f"ORD-270104{int(clock[0]) % 10**6:06}"

    assert differences(opening(Gym, stamped, list, int), [MONDAY]) == []


class Rooms:
    def __init__(self):
        self._rooms = []

    def add(self, kind: str, number: int):
        self._rooms.append({"id": number, "kind": kind})

    def dump(self):
        return {"rooms": self._rooms}


def test_numbers_that_the_arguments_gave_are_no_new_ids():
    def adding(*kinds):
        return [("add", {"kind": kind, "number": n}) for n, kind in enumerate(kinds, 104)]

    assert (
        len(differences(opening(Rooms), adding("single", "suite"), adding("suite", "single"))) == 2
    )


@pytest.mark.parametrize(
    ("pattern", "removed"),
    [
        ("tickets.*.summary", ["cold", "hot"]),
        ("tickets.2.summary", ["hot"]),
        ("users.a@b.co.note", ["x"]),
        ("users.*.tags.0", ["new"]),
        ("*.*.note", ["x"]),
        ("tickets.summary", []),
        ("ticket.*.summary", []),
    ],
)
def test_what_a_path_in_ignore_matches(pattern, removed):
    tickets = [{"id": 1, "summary": "cold"}, {"id": 2, "summary": "hot"}]
    state = as_tables({"tickets": tickets, "users": {"a@b.co": {"note": "x", "tags": ["new"]}}})
    assert list(remove(state, pattern)) == removed
    assert list(remove(state, pattern)) == []


def test_plain_data_holds_what_backends_return():
    value = {uuid.UUID(int=1): {3, 1}, 2: (b"\x01", float("nan"), Decimal("1.50"), NOON.date())}
    assert plain(value) == {str(uuid.UUID(int=1)): [1, 3], 2: ["01", "nan", "1.50", "2027-01-04"]}


def test_an_end_states_digests_outlast_new_ids_and_the_date(monkeypatch):
    def digests(days_on, price=490, ends="2028-01-04"):
        now = time.time() + days_on * DAY
        today = datetime.date.fromtimestamp(now)

        def end():
            row = {
                "price": price,
                "ends": ends,
                "on": str(today),
                "at": now,
                "ref": random.randrange(2 * 10**9, 3 * 10**9),
                "rma": f"RMA-{today:%Y%m%d}-{os.urandom(4).hex()}",
                "note": f"Paid {price} on {today:%a %b %d, %Y} 0{days_on}:36 AM",
            }
            return {"plans": {str(uuid.uuid4()): row}}

        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now)
            return end_state_digests({"plans": {}}, end(), end(), set())

    def differing(before, now):
        return [name for name in before | now if set(before[name]).isdisjoint(now[name])]

    assert differing(digests(0), digests(9)) == []
    assert differing(digests(0), digests(9, price=49)) == ["plans.*.price", "plans.*.note"]
    assert differing(digests(0), digests(9, ends="2027-02-04")) == ["plans.*.ends"]
