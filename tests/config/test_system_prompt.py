import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.system_prompt import filled, read_template

TEMPLATE = 'Be brief, s\'il te plaît.\nAnswer as {"ok": true}, not {0} or {ticket}.\n{policy}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_prompt_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "prompt.md").write_text(f"{TEMPLATE}\n\n", encoding, newline=newline)
    assert read_template(path) == TEMPLATE


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b" \n", "is empty"),
        (b"{domain_policy}", r"has \{domain_policy\}.* Write \{policy\}"),
        (b"{{ policy }}", r"Write \{policy\}"),
        (b"{Policy}", r"Write \{policy\}"),
        (b"PK\x03\x04 and \x00", "not a text file"),
        (b"caf\xe9 {policy}", "Save it as UTF-8"),
        (b"x" * 1_100_000, "over the limit of 1 MB"),
    ],
    ids=range(7),
)
def test_a_bad_prompt_is_refused(tmp_path, content, phrase):
    (path := tmp_path / "prompt.md").write_bytes(content)
    with pytest.raises(Refusal, match=phrase):
        read_template(path)


texts = st.lists(st.sampled_from(["{policy}", "{ticket}", "\\1", "{", "}", "a"])).map("".join)


@given(texts, texts)
def test_what_is_filled_in_stays_as_it_is(policy, ticket):
    assert filled("{policy}|{ticket}|{x}", policy, ticket) == f"{policy}|{ticket}|{{x}}"
    assert filled("{policy}|{ticket}", policy, None) == f"{policy}|{{ticket}}"
    assert filled("{policy}", policy, ticket) == f"{policy}\n<ticket>\n{ticket}\n</ticket>"
