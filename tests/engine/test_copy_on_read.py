import copy
import pickle
import types

import pytest

from pytest_taubench.engine.shortcuts.databases import CopyOnRead, changes


def after_a_pop(table):
    return table.popitem()[1]


def in_a_loop_named_like_a_search(table):
    def find_user_id_by_email():
        return next(iter(table.items()))[1]

    return find_user_id_by_email()


ROUTES = {
    "[]": lambda table: table["a"],
    "get": lambda table: table.get("a"),
    "setdefault": lambda table: table.setdefault("a", None),
    "pop": lambda table: table.pop("a"),
    "popitem": after_a_pop,
    "values": lambda table: next(iter(table.values())),
    "items": lambda table: next(reversed(table.items()))[1],
    "a search's name": in_a_loop_named_like_a_search,
    "dict": lambda table: dict(table)["a"],
    "**": lambda table: {**table}["a"],
    "copy": lambda table: table.copy()["a"],
    "|": lambda table: (table | {})["a"],
    "reflected |": lambda table: ({} | table)["a"],
    "copy.copy": lambda table: copy.copy(table)["a"],
    "deepcopy": lambda table: copy.deepcopy(table)["a"],
    "pickle": lambda table: pickle.loads(pickle.dumps(table))["a"],
}


@pytest.mark.parametrize("route", ROUTES)
def test_no_route_reaches_a_shared_record(route):
    shared = {"a": types.SimpleNamespace(items=[])}
    ROUTES[route](CopyOnRead(shared)).items.append(1)
    assert shared["a"].items == []


def test_every_kind_of_change_to_a_table_shows():
    class Record(types.SimpleNamespace):
        def model_dump(self):
            return vars(self)

    for change in (
        lambda table: table.update(b=Record(n=2)),
        lambda table: table.__ior__({"a": Record(n=2)}),
        lambda table: table.__delitem__("a"),
        CopyOnRead.clear,
    ):
        table = CopyOnRead({"a": Record(n=1)})
        assert not changes(table.shared, table)
        change(table)
        assert changes(table.shared, table)
