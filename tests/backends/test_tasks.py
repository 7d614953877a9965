"""Task files, and what playing their gold actions shows before a run."""

import datetime
import json
import uuid
from decimal import Decimal

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from pytest_taubench import Backend, Domain, Refusal
from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.backends.tasks import nodes
from pytest_taubench.backends.tasks.schema import tasks_schema
from pytest_taubench.drafts.tasks import as_yaml
from pytest_taubench.schema.definition import gold_actions, reward_basis
from tests.support.backends import GYM, domain_of, opening
from tests.support.shared import ROOT, read


class Address(BaseModel):
    zip: str
    floor: int | None = None


class Shop:
    def __init__(self, tables=None, shown=("orders", "tickets")):
        self._tables = {"orders": {}, "tickets": {}} if tables is None else tables
        self._shown = shown

    def order(
        self,
        zip: str = "",
        count: int = 1,
        gift: bool = False,
        day: datetime.date | None = None,
        price: Decimal = Decimal(0),
        to: list[Address] = (),
        extra=None,
    ):
        if count < 0:
            raise ValueError("too few")
        self._tables["orders"][new := str(uuid.uuid4())] = {
            "zip": zip,
            "at": datetime.datetime.now(),
        }
        return {"id": new}

    def complain(self, order_id: str, text: str):
        self._tables["tickets"][order_id] = {"text": text}

    def find(self):
        return list(self._tables["orders"])

    def dump(self):
        return {name: self._tables[name] for name in self._shown}


def task(*actions, name="a"):
    return f"- id: {name}\n  customer: Hi\n  actions:\n" + "".join(
        f"    - {each}\n" for each in actions
    )


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("zip: 02110", "02110"),
        ("zip: no", "no"),
        ("zip: null", "null"),
        ("zip: 1.10", "1.10"),
        ("zip: 12:30", "12:30"),
        ("count: 010", 10),
        ("gift: no", False),
        ("day: 2027-01-04", "2027-01-04"),
        ("day: ~", None),
        ("price: 49.90", 49.9),
        ("price: 0.12345678901234567890", "0.12345678901234567890"),
        ("to: [{zip: 02110, floor: 2}]", [{"zip": "02110", "floor": 2}]),
        ("extra: [02110, no, true, 5, '5', null]", ["02110", "no", True, 5, "5", None]),
    ],
)
def test_a_value_follows_the_tools_signature(tmp_path, written, value):
    [definition] = domain_of(opening(Shop), task(f"order: {{{written}}}"), tmp_path).definitions(
        "base"
    )
    assert repr(gold_actions(definition)[0]["arguments"]) == repr({written.split(":")[0]: value})


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (task("ordr: {}"), "line 4: unknown tool 'ordr'. Did you mean 'order'?"),
        (
            task("order:\n        zpi: 1"),
            "line 5: unknown argument 'zpi'. Did you mean 'zip'?",
        ),
        (task("find", "order: {day: soon}"), "line 5: order: day: Input should be a valid date"),
        (task("order: {to: [{zip: a, flor: 2}]}"), "Did you mean 'floor'?"),
        (task("complain: {text: Late, again}"), "Put a text with a comma in quotes"),
        (task("complain: {text: a}"), "line 4: complain: order_id: Missing required"),
        (task("order: {}", "complain: {order_id: $ordr.id, text: a}"), "Did you mean 'order'?"),
        (task("order: {}", "complain: {order_id: $order@2.id, text: a}"), "are @1 to @1"),
        (task("order:\n      zip: a"), "line 4: a call is one tool"),
        (task("order: {zip: a, zip: b}"), "line 4: the key 'zip' appears twice"),
        (task("order:\n        zip: #W12"), "line 5: a # begins a comment"),
        (task(), "line 3: actions is empty. To say that nothing may change, write []"),
        (task("find") + "  sais: [a]", "line 5: unknown key 'sais'. Did you mean 'says'?"),
        (task("find") + "  history: [user: Hi]", "line 5: unknown speaker 'user'"),
        (task("find") + "  says: ['']", "line 5: this text is empty"),
        (task("find") * 2, "line 5: 'a' is also the id at"),
        ("- {id: a, customer: Hi, says: []}", "line 1: any conversation would pass"),
        ("- {id: a, actions: []}", "line 1: this task has no `customer`"),
        ("- {customer: Hi}", "line 1: this task has no id"),
        ("- id: a\n  customer: Say this: hello", "line 2: not valid YAML"),
        ("- id: a\x07", "line 1: it holds a control character"),
        ("# nothing yet", "holds no task"),
        ("- " * 2000, "nested deeper"),
        ("- &a [*a]", "nested deeper"),
        (
            "- &0 [a]\n" + "".join(f"- &{n + 1} [{f'*{n}, ' * 9}]\n" for n in range(9)),
            "over the limit",
        ),
    ],
    ids=lambda text: text[-40:],
)
def test_a_mistake_is_reported_with_its_place(tmp_path, text, phrase):
    domain = domain_of(opening(Shop), text, tmp_path)
    with pytest.raises(Refusal) as refusal:
        domain.check_calls(domain.definitions("base"))
    assert "tasks.yaml" in str(refusal.value)
    assert phrase in str(refusal.value)


def test_what_a_task_states_is_what_counts(tmp_path):
    text = """
        - {id: 1, customer: Hi, actions: []}
        - &second {id: 2, customer: Hi, says: ["1,200", 490]}
        - {<<: *second, id: 3, judge: It was polite.}
    """
    tasks = domain_of(opening(Shop), text, tmp_path).definitions("base")
    assert list(map(reward_basis, tasks)) == [
        ["DB"],
        ["COMMUNICATE"],
        ["COMMUNICATE", "NL_ASSERTION"],
    ]
    assert tasks[2]["evaluation_criteria"]["communicate_info"] == ["1200", "490"]


def test_a_folder_may_hold_lists_single_tasks_and_tau2s_format(tmp_path):
    criteria = {"actions": [{"action_id": "1", "name": "order", "arguments": {"zip": "1"}}]}
    tau2s = {"id": "c", "user_scenario": {"instructions": "Hi 😀"}, "evaluation_criteria": criteria}
    (tmp_path / "more").mkdir()
    (tmp_path / "a.yaml").write_text(task("find"), "utf-16")
    (tmp_path / "more/b.yml").write_bytes(b"\xef\xbb\xbfid: b\r\ncustomer: Hi\r\nactions: []\r\n")
    (tmp_path / "more/c.json").write_text(json.dumps([tau2s], indent="\t"))
    (tmp_path / "tasks.schema.json").write_text(json.dumps(tasks_schema()))
    domain = BackendDomain(Domain("shop", policy="Be kind.", tasks=tmp_path, backend=opening(Shop)))
    assert (list(domain.tasks), domain.definitions("base")[2]) == (["a", "b", "c"], tau2s)


_values = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | st.text("01a:#'\" \n-é", max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(_values)
def test_what_a_draft_writes_reads_back(value):
    node = yaml.compose(as_yaml([{"value": value}]), yaml.BaseLoader)
    assert nodes.value_of(node, {}, {}) == [{"value": value}]


def test_the_published_schema_is_current_and_takes_our_tasks():
    assert read(ROOT / "docs/tasks.schema.json") == tasks_schema()
    validator = jsonschema.Draft202012Validator(tasks_schema())
    for path in (GYM / "tasks.yaml", ROOT / "pytest_taubench/commands/starter/tasks.yaml.txt"):
        validator.validate(tasks := yaml.safe_load(path.read_text()))
    assert not validator.is_valid([tasks[0] | {"sais": []}])


ORDER, COMPLAIN = "order: {zip: a}", "complain: {order_id: $order.id, text: Late}"


def flaws(domain, *, is_parallel=False, chosen=slice(None)):
    found = domain.flaws(domain.definitions("base")[chosen], is_parallel=is_parallel)
    return {name: flaw.rule for name, flaw in found.items()}


def test_the_survey_lists_what_is_set_aside(tmp_path):
    domain = domain_of(
        opening(Shop), task("find", ORDER, COMPLAIN), tmp_path, ["tickets.*.text", "no"]
    )
    survey = domain.survey(*domain.definitions("base"))
    assert survey.set_aside == {"orders.*": "id", "orders.*.at": "time", "tickets.*": "id"}
    assert (survey.matched_patterns, survey.free_arguments) == ({"tickets.*.text"}, {"Late"})
    assert (survey.writes, flaws(domain, is_parallel=True)) == ([False, True, True], {})


def test_tasks_that_cannot_be_graded(tmp_path):
    tasks = task(ORDER, COMPLAIN) + task("order: {count: -1}", name="b") + task(ORDER, name="c")
    tasks += task(ORDER, "complain: {order_id: $order.key, text: a}", name="d")
    domain = domain_of(opening(Shop, None, ["orders"]), tasks, tmp_path)
    assert flaws(domain) == {"a": "unseen-write", "b": "gold-write-fails", "d": "gold-write-fails"}


def test_a_state_that_follows_no_write_is_found_although_the_chosen_task_has_none(tmp_path):
    tasks = "- {id: none, customer: Hi, actions: []}\n" + task(ORDER)
    domain = domain_of(opening(Shop, None, []), tasks, tmp_path)
    assert flaws(domain, chosen=slice(1)) == {"a": "unseen-write"}


def test_a_state_that_no_task_changes_is_refused_where_it_counts(tmp_path):
    tasks = "- {id: none, customer: Hi, actions: []}\n- {id: said, customer: Hi, says: Hello}"
    assert flaws(domain_of(opening(Shop), tasks, tmp_path)) == {"none": "unseen-write"}


def test_a_tool_that_is_not_repeatable_is_found(tmp_path):
    lengths = iter(range(1, 99))

    def backend():
        notes = {}

        def order(zip: str):
            notes["n1"] = {"text": "so " * next(lengths)}

        return Backend([order], lambda: {"notes": notes})

    assert flaws(domain_of(backend, task(ORDER), tmp_path)) == {"a": "unrepeatable"}
    assert flaws(domain_of(backend, task(ORDER), tmp_path, ["notes.*.text"])) == {}


def test_a_state_that_is_shared_is_refused(tmp_path):
    domain = domain_of(opening(Shop, {"orders": {}, "tickets": {}}), task(ORDER), tmp_path)
    with pytest.raises(Refusal, match="shared between conversations: one began with orders"):
        flaws(domain)


def test_a_state_that_is_reset_serves_only_one_conversation_at_a_time(tmp_path):
    tables = {}

    def backend():
        tables.update(orders={}, tickets={})
        return opening(Shop, tables)()

    assert flaws(domain_of(backend, task(ORDER), tmp_path)) == {}
    with pytest.raises(Refusal, match=r"open at once .* no -n and no concurrency"):
        flaws(domain_of(backend, task(ORDER), tmp_path), is_parallel=True)


@pytest.mark.parametrize(
    ("changed", "phrase"),
    [
        ({"name": "my shop"}, "cannot name a domain"),
        ({"policy": "policy.md"}, "cannot read policy.md"),
        ({"policy": " "}, "policy is empty"),
        ({"backend": Backend([], dict)}, "do not call it"),
        ({"ignore": "a.b"}, "must be a list"),
    ],
)
def test_a_malformed_domain_is_refused(changed, phrase):
    given = {"name": "shop", "policy": "Be kind.", "tasks": "", "backend": dict} | changed
    with pytest.raises(Refusal, match=phrase):
        BackendDomain(Domain(**given))
