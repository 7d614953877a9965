import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.resolve import CONFIG_KEYS, resolve_settings
from tests.support.strategies import json_values

JSON = '{\n"category": ["retail"],\n\n"model": {"id": "modèle"}\n}\n'
TOML = 'category = ["retail"]\n\n[model]\nid = "modèle"\n'


def resolve(config=None, environ=None, cwd=Path(), **flags):
    if config is not None:
        flags["config"] = config if isinstance(config, str) else json.dumps(config)
    return resolve_settings(flags, environ or {}, cwd)


def where(endpoint):
    return endpoint.id, endpoint.base_url, endpoint.protocol, endpoint.key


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
    ("text", "phrase"),
    [
        ("a." * 200_000 + "a=1", "deeper than the limit"),
        ("[" + "a." * 200_000 + "a]", "deeper than the limit"),
        ("x = {" + '"a" . ' * 100_000 + "a = 1}", "deeper than the limit"),
        ("".join(f"k{n}.{'a.' * 90}a = 1\n" for n in range(4000)), "20,000 keys"),
    ],
    ids=["key", "table", "quoted", "many"],
)
def test_keys_that_would_be_slow_to_parse_are_refused_unparsed(tmp_path, monkeypatch, text, phrase):
    monkeypatch.setattr("tomllib.loads", lambda _: pytest.fail("it was parsed"))
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(Refusal, match=phrase):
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


def test_flags_beat_the_environment_which_beats_the_config():
    config = {
        "model": {"id": "config", "base_url": "http://a/v1", "params": {"top_p": 1}},
        "trials": 2,
    }
    assert resolve(config, {"MODEL_NAME": "env"}).endpoints["agent"].id == "env"
    settings = resolve(config, {"MODEL_NAME": "env"}, model="flag", trials="3")
    assert (
        settings.endpoints["agent"].id,
        settings.endpoints["agent"].params,
        settings.trials,
    ) == ("flag", {"top_p": 1}, 3)


def test_paths_in_a_config_file_are_relative_to_it(tmp_path):
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/a.toml").write_text('out = "run"')
    assert resolve("ci/a.toml", cwd=tmp_path).out == tmp_path / "ci/run"


def test_roles_take_only_what_is_theirs():
    agent = {
        "id": "m",
        "base_url": "http://a/v1",
        "api_key": "key-a\n",
        "api_protocol": "openai-responses",
    }
    ambient = {"OPENAI_API_KEY": "key-o", "OPENAI_BASE_URL": "http://o/v1"}

    def role(name, **config):
        return where(resolve({"model": agent} | config, ambient).endpoints[name])

    assert role("user") == role("reranker") == ("m", "http://a/v1", "openai-responses", "key-a")
    assert role("user", user_model={"id": "u", "api_protocol": "anthropic"}) == (
        "u",
        "http://a",
        "anthropic",
        "key-a",
    )
    assert role("user", user_model={"base_url": "http://a:81/v1"}) == (
        "m",
        "http://a:81/v1",
        "openai-responses",
        None,
    )
    assert role("judge", judge_model="j") == ("j", "http://o/v1", "openai-chat", "key-o")
    assert role("embedding", embedding_model={"id": "e", "base_url": "http://a/v1"})[3] is None
    assert not {"judge", "embedding"} & resolve({"model": agent}).endpoints.keys()


def test_a_key_does_not_follow_an_override_to_another_host():
    environ = {"MODEL_NAME": "m", "MODEL_BASE_URL": "http://a/v1", "MODEL_API_KEY": "key-a"}
    assert (
        resolve(None, environ, **{"model.base_url": "http://b/v1"}).endpoints["agent"].key is None
    )
    assert (
        resolve(None, environ, **{"model.base_url": "http://a/v2"}).endpoints["agent"].key
        == "key-a"
    )


@pytest.mark.parametrize(
    "kwargs", [{"top_k": "5"}, {"top_k": True}, {"top_k": 0}, {"case_sensitive": 1}, {"topk": 5}]
)
def test_retrieval_kwargs_are_checked(kwargs):
    with pytest.raises(Refusal, match="retrieval_kwargs"):
        resolve({"retrieval_kwargs": kwargs})


model_fields = st.sampled_from(
    ["id", "base_url", "api_key", "api_protocol", "params", "prices", "headers"]
)


@given(st.sampled_from(CONFIG_KEYS), json_values | st.dictionaries(model_fields, json_values))
def test_any_config_is_read_or_refused(key, value):
    with contextlib.suppress(Refusal):
        assert json.dumps(resolve({key: value}).public(), allow_nan=False)


@given(
    content=st.binary(max_size=60) | st.text("[]{}=\"'.,\n\\ limt01", max_size=40).map(str.encode)
)
def test_any_file_is_read_or_refused(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed-config"
    path.write_bytes(content)
    with contextlib.suppress(Refusal):
        assert resolve(str(path)).trials == 1
