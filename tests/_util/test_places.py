import pytest

from pytest_taubench._util.places import without_places, without_places_in


@pytest.mark.parametrize(
    "place",
    [
        "/home/al/q.gguf",
        "~/m/q",
        "C:\\models\\q",
        "10.0.0.7",
        "gpu7.corp:8000",
        "gpu7.corp.example",
    ],
)
def test_a_servers_message_loses_its_paths_and_hosts(place):
    assert without_places(f"no room at {place}, sorry") == "no room at ***, sorry"


@pytest.mark.parametrize(
    "text", ["meta-llama/Llama-3.1-8B", "accounts/a/models/b", "us.anthropic.claude-v1:0", "1.0.1"]
)
def test_a_models_id_stays(text):
    assert without_places_in(text) == text


def test_settings_that_were_masked_stay_as_they_are():
    masked = without_places_in({"a": ["http://gpu7/v1", "/home/al/q"]})
    assert without_places_in(masked) == masked != {"a": ["http://gpu7/v1", "/home/al/q"]}
