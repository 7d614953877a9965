from tests.support.settings import resolve


def where(endpoint):
    return endpoint.id, endpoint.base_url, endpoint.protocol, endpoint.key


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
