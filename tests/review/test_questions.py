import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.review.questions import read_causes, read_opinion
from pytest_taubench.schema.conversation import Call, Turn

TURNS = [
    Turn(0, "agent", "Hi!"),
    Turn(1, "customer", "I don\u2019t want **the red one**.\nTake it back."),
    Turn(2, "agent", "", (Call("refund", {"order_id": "#W1"}),)),
    Turn(3, "agent", '{"status": "refunded"}', result_of="refund"),
]


def opinion(turn=2, party="agent", evidence=((2, 'refund({"order_id": "#W1"})'),), **more):
    quoted = [{"turn": number, "text": text} for number, text in evidence]
    return json.dumps(
        {"turn": turn, "party": party, "rule": "r", "fix": "f", "evidence": quoted} | more
    )


@pytest.mark.parametrize(
    "quoted",
    [(1, "don't want the red one. take it"), (3, '\\"status\\": \\"refunded\\"'), (0, "Hi!")],
)
def test_a_faithful_quotation_is_taken(quoted):
    reply = f"<think>Hm.</think>Here:\n```json\n{opinion(evidence=[quoted], reward=1)}\n```"
    found = read_opinion(reply, TURNS)
    assert (found.turn, found.evidence[0].turn, found.model_extra) == (2, quoted[0], {})


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (opinion(turn=4), "no turn 4"),
        (opinion(turn=-1), "turn"),
        (opinion(turn=True), "turn"),
        (opinion(evidence=[(9, "Take it back.")]), "no turn 9"),
        (opinion(evidence=[(2, "Take it back.")]), "turn 2 does not say"),
        (opinion(evidence=[(1, "Take it back."), (1, "I want the red one")]), "does not say"),
        (opinion(evidence=[(1, "red")]), "too short"),
        (opinion(evidence=[(1, "")]), "too short"),
        (opinion(evidence=[]), "no evidence"),
        (opinion(party="fate"), "none of the parties"),
        ("The agent did it.", "no JSON"),
        ("[]", "the object"),
    ],
)
def test_what_is_not_in_the_conversation_is_rejected(reply, problem):
    with pytest.raises(ValueError, match=problem):
        read_opinion(reply, TURNS)


@given(st.lists(st.lists(st.sampled_from("abcdefgh"), min_size=1), min_size=1))
def test_each_test_has_one_cause_and_the_largest_comes_first(groups):
    reply = json.dumps({"causes": [{"cause": "c", "fix": "f", "tests": each} for each in groups]})
    causes = read_causes(reply, list("abcdefgh"))
    tests, sizes = [t for each in causes for t in each.tests], [len(each.tests) for each in causes]
    assert (len(set(tests)), sizes) == (len(tests), sorted(sizes, reverse=True)[:5])


def test_a_cause_of_an_unknown_test_is_rejected():
    with pytest.raises(ValueError, match="none of the tests"):
        read_causes('{"causes": [{"cause": "c", "fix": "f", "tests": ["z"]}]}', ["a"])
