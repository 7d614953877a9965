"""Opening a backend, calling its tools, and closing it."""

import asyncio
import contextlib
import contextvars
import datetime
import enum
import functools
import sqlite3
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel

from pytest_taubench import Backend
from pytest_taubench.backends.interface import BackendError
from pytest_taubench.backends.session import Session

_tenant = contextvars.ContextVar("tenant")


def opened(backend, patience=lambda: None):
    return contextlib.closing(Session(backend, patience))


def with_tools(*tools, state=dict):
    return opened(lambda: Backend(tools, state))


def _counter(log):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (n)")
    _tenant.set("a")

    def add():
        database.execute("INSERT INTO t VALUES (?)", [_tenant.get()])
        return asyncio.run(asyncio.sleep(0, "plain"))

    async def add_later():
        await asyncio.sleep(0)
        database.execute("INSERT INTO t VALUES (?)", [_tenant.get()])

    async def state():
        return {"t": database.execute("SELECT * FROM t")}

    return Backend([add, add_later], state), lambda: log.append(database.close())


def _yielding(log):
    backend, close = _counter(log)
    yield backend
    close()


async def _yielding_async(log):
    async with asyncio.TaskGroup():  # which must be left by the task that entered it
        backend, close = _counter(log)
        yield backend
    close()


async def _returning_async(log):
    log.append(None)
    return _counter(log)[0]


@pytest.mark.parametrize(
    "opening",
    [
        _yielding,
        _yielding_async,
        _returning_async,
        contextlib.contextmanager(_yielding),
        contextlib.asynccontextmanager(_yielding_async),
    ],
)
def test_plain_and_async_code_share_a_connection_that_is_bound_to_its_thread(opening):
    closed = []
    with opened(lambda: opening(closed)) as session:
        assert [session.call(name, {}).text for name in ("add", "add_later")] == ["plain", "null"]
        assert session.state() == {"t": [["a"], ["a"]]}
    assert closed == [None]


class Plan(enum.Enum):
    ANNUAL = "annual"


class Address(BaseModel):
    zip: str
    fee: Decimal = Decimal(0)


def move(database, day: "datetime.date", plan: Plan, to: Address, /, json: int = 1):
    """Move a member.

    It takes a day.

    Args:
        day: The first one.
    """
    if json == 13:
        raise KeyError("unlucky")
    return [type(each).__name__ for each in (day, plan, to)] + [str(to.fee), database]


MOVE = {"day": "2027-01-04", "plan": "annual", "to": {"zip": "02110", "fee": "1.50"}}


def test_arguments_arrive_typed_and_the_schema_follows_hints_and_docstring():
    with with_tools(functools.partial(move, "db")) as session:
        assert session.call("move", MOVE).data == ["date", "Plan", "Address", "1.5", "db"]
        tool = session.tools["move"]
    assert tool.description == "Move a member.\n\nIt takes a day."
    assert tool.parameters["required"] == ["day", "plan", "to"]
    assert (
        tool.parameters["properties"]["day"].items()
        >= {"format": "date", "description": "The first one."}.items()
    )
    assert tool.parameters["$defs"]["Plan"]["enum"] == ["annual"]


@pytest.mark.parametrize(
    ("name", "changed", "phrase"),
    [
        ("move", {"day": "soon"}, "Error: day: Input should be a valid date"),
        ("move", {"plan": "weekly"}, "plan: Input should be 'annual'"),
        ("move", {"to": {}}, "to.zip: Field required"),
        ("move", {"colour": 1}, "colour: Unexpected"),
        ("move", {"json": 13}, "Error: 'unlucky'"),
        ("mov", {}, "Tool 'mov' not found"),
    ],
)
def test_a_wrong_argument_or_an_exception_is_a_tool_error(name, changed, phrase):
    with with_tools(functools.partial(move, "db")) as session:
        output = session.call(name, MOVE | changed)
    assert output.is_error
    assert phrase in output.text


def _needs(database: sqlite3.Connection):
    pass


@pytest.mark.parametrize(
    ("backend", "phrase"),
    [
        (lambda: 1 / 0, "opening the backend failed: ZeroDivisionError"),
        (dict, "must return or yield a Backend, not dict"),
        (lambda: Backend([move], {}), "`state` must be a function"),
        (lambda: Backend([lambda: 1], dict), "<lambda> cannot be a tool"),
        (lambda: Backend([move, move], dict), "two tools are named move"),
        (lambda: Backend([_needs], dict), "the hints of _needs give no schema"),
        (lambda: Backend([move], lambda: {"a": object()}), "reading the state failed"),
    ],
)
def test_a_backend_that_cannot_be_used_says_why(backend, phrase):
    with pytest.raises(BackendError, match=phrase), opened(backend) as session:
        session.state()


@pytest.mark.parametrize("is_async", [True, False])
def test_teardown_runs_after_a_refused_opening_and_after_a_call_that_hangs(
    is_async, monkeypatch, request
):
    closed, started, released = [], threading.Event(), threading.Event()
    request.addfinalizer(released.set)

    def hang():
        if not is_async:
            monkeypatch.setattr("pytest_taubench.backends.session._UNWINDING_SECONDS", 0)
        started.set()
        return asyncio.Event().wait() if is_async else released.wait()

    def backend(*tools):
        yield Backend(tools, dict)
        closed.append(len(tools))

    def patience():
        if started.is_set():
            raise TimeoutError
        return 0.01

    with pytest.raises(BackendError):
        Session(lambda: backend(hang, hang), patience)
    session = Session(lambda: backend(hang), patience)
    with pytest.raises(TimeoutError):
        session.call("hang", {})
    Session.close_all()
    assert closed == [2, 1]
