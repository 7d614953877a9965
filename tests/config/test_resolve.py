import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.resolve import CONFIG_KEYS
from tests.support.settings import resolve
from tests.support.strategies import json_values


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
