import itertools

from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.analysis.alignment import NOT_GIVEN, ArgumentChange, align
from pytest_taubench.schema.conversation import turns_in


def conversation(*steps):
    """A step is the customer's words, or a list of the agent's calls, each a name and arguments."""
    messages = []
    for step in steps:
        if isinstance(step, str):
            messages.append({"role": "user", "content": step})
        else:
            calls = [{"name": name, "arguments": arguments} for name, arguments in step]
            messages.append({"role": "assistant", "tool_calls": calls})
            messages += [{"role": "tool", "content": "done"} for _ in step]
    return turns_in(messages)


FIND, GET = ("find", {}), ("get", {"id": 1})


def test_other_words_and_parallel_calls_are_no_parting():
    ours = conversation("Hi", [FIND, GET], "Yes", [("cancel", {"id": 1, "why": "a"})], [GET])
    theirs = conversation(
        "Hello", "there", [FIND], [GET], "Yes", "Do", [("cancel", {"id": 2})], "More", [GET]
    )
    alignment = align(ours, theirs)
    parting = alignment.parting
    assert (parting.turn, parting.other_turn, parting.other_from) == (5, 8, 7)
    assert parting.arguments == [
        ArgumentChange("id", "1", "2"),
        ArgumentChange("why", '"a"', NOT_GIVEN),
    ]
    assert alignment.rows == [(0, 0), (1, 2), (5, 8), (7, 11)]


def test_with_the_same_calls_they_part_at_their_words():
    parting = align(conversation([GET], "Bye"), conversation([GET], "Thanks")).parting
    assert (parting.turn, parting.call, parting.other_call) == (2, None, None)


CALLS = st.lists(st.sampled_from([FIND, GET, ("get", {"id": 2})]), min_size=1, max_size=3)
CONVERSATIONS = st.lists(st.sampled_from("ab") | CALLS, max_size=6).map(
    lambda steps: conversation(*steps)
)


@given(CONVERSATIONS, CONVERSATIONS)
def test_rows_hold_each_turn_once_and_one_begins_at_the_first_call_that_differs(ours, theirs):
    alignment = align(ours, theirs)
    rows, parting = alignment.rows, alignment.parting
    for side, turns in enumerate((ours, theirs)):
        starts = [row[side] for row in rows]
        assert [t for a, b in itertools.pairwise([*starts, None]) for t in turns[a:b]] == turns
    assert (parting is None) == (ours == theirs)
    if parting:
        assert rows[alignment.parting_row] == (parting.turn, parting.other_turn)
        calls = ([call for turn in side for call in turn.calls] for side in (ours, theirs))
        differing = (pair for pair in itertools.zip_longest(*calls) if pair[0] != pair[1])
        assert (parting.call, parting.other_call) == next(differing, (None, None))
