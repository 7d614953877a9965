from tests.support.server import Http

KEYS = {
    name: f"sk-{name}-4f9a81c27be05d36"
    for name in ("inline", "env", "header", "query", "login", "ambient")
}


def test_a_key_goes_only_to_its_own_host(run, server, servers, monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_API_KEY", KEYS["ambient"])
        monkeypatch.setenv(
            f"{vendor}_CUSTOM_HEADERS", f"X-Gate: {KEYS['header']}\nauthorization: {KEYS['header']}"
        )
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEYS["ambient"])
    monkeypatch.setenv("OPENAI_ORG_ID", KEYS["env"])
    other, third = servers(), servers()
    outcome = run(
        task="19",
        model={"id": "agent", "base_url": third.url, "api_key": KEYS["inline"]},
        user_model={"id": "user", "base_url": other.url},
        judge_model={"id": "judge", "base_url": other.root, "api_protocol": "anthropic"},
    )
    assert (outcome.status, server.seen) == (0, [])
    assert not any("sk-" in str(seen.headers) for seen in other.seen)
    assert {value for seen in third.seen for value in seen.headers.values() if "sk-" in value} == {
        f"Bearer {KEYS['inline']}"
    }


def test_a_redirect_is_not_followed(run, server, servers):
    other = servers()
    server.intercept = lambda seen: Http(307, "", {"Location": f"{other.url}/chat/completions"})
    run(task="0").refused("Redirects are not followed")
    assert not other.seen
