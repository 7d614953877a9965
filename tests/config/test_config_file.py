import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from tests.support.settings import resolve

JSON = '{\n"category": ["retail"],\n\n"model": {"id": "modèle"}\n}\n'
TOML = 'category = ["retail"]\n\n[model]\nid = "modèle"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(("name", "text"), [("a.json", JSON), ("a.toml", TOML), ("a.conf", JSON)])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, name, text):
    (tmp_path / name).write_bytes(f"\n{text}".replace("\n", "\r\n").encode(encoding))
    assert resolve(name, cwd=tmp_path).public() == resolve(JSON).public()


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("a.json", '{\n"limit": 1,\n"seed" 2}', r"a\.json, line 3"),
        ("a.toml", "limit = 1\nseed 2", r"a\.toml.*line 2"),
        ("a.json", '{"limit": 1, "limit": 2}', "'limit' appears twice"),
        ("a.toml", "limit = 1\nlimit = 2\n", "appears twice.*line 2"),
        ("a.json", '{"model":' * 5000 + "1" + "}" * 5000, "deeper than the limit"),
        ("a.toml", "model = " + "[" * 5000 + "]" * 5000, "deeper than the limit"),
        ("a.toml", "limit = 0x" + "f" * 5000, "too many digits"),
        ("a.toml", "\n", "is empty"),
        ("a.toml", 'fail_under = ""', "fail_under is empty"),
        ("a.toml", 'model = {id = "m", api_key = "k", base_url = ""}', "empty base_url"),
        ("a.toml", 'model = {params = {temperature = "0.2"}}', "without quotes"),
        ("a.json", " " * 2**20 + "{}", "over the limit of 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_the_place(tmp_path, name, text, phrase):
    (tmp_path / name).write_text(text)
    with pytest.raises(Refusal, match=phrase):
        resolve(name, cwd=tmp_path)


@pytest.mark.parametrize(
    "text",
    ["a." * 200_000 + "a=1", "[" + "a." * 200_000 + "a]", "x = {" + '"a" . ' * 100_000 + "a = 1}"],
    ids=["key", "table", "quoted"],
)
def test_keys_that_would_be_slow_to_parse_are_refused_unparsed(tmp_path, monkeypatch, text):
    monkeypatch.setattr("tomllib.loads", lambda _: pytest.fail("it was parsed"))
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(Refusal, match="deeper than the limit"):
        resolve("a.toml", cwd=tmp_path)


@given(
    text=st.text("a. #=", max_size=5),
    form=st.sampled_from(
        ['"%s"', "'%s'", '"""\n"%s""""', "'''\n'%s''''", '"\\"%s"', "1 # it's %s"]
    ),
)
def test_dots_in_text_are_no_keys(tmp_path_factory, text, form):
    path = tmp_path_factory.getbasetemp() / "dotted.toml"
    value = form % (text + "a." * 200)
    path.write_text(f"model.id = 'm'\nmodel.params.stop = {value}\nmodel.params.end = {value}")
    assert resolve(str(path)).endpoints["agent"].params.keys() == {"stop", "end"}


@given(
    content=st.binary(max_size=60) | st.text("[]{}=\"'.,\n\\ limt01", max_size=40).map(str.encode)
)
def test_any_file_is_read_or_refused(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed-config"
    path.write_bytes(content)
    with contextlib.suppress(Refusal):
        assert resolve(str(path)).trials == 1
