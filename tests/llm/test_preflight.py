import pytest

from tests.support.server import error


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(401, "bad key"), "JUDGE_MODEL_API_KEY"),
        (error(403, "no"), "JUDGE_MODEL_API_KEY"),
        (error(404, "The model `judge` does not exist"), "a model named 'judge'"),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "credit"),
    ],
)
def test_a_refusal_stops_the_run_early_or_late(play, server, reply, fix):
    server.intercept = lambda seen: reply if seen.model == "judge" else None
    play("19").refused("judge model", server.root, fix)
    assert not server.started()
    server.intercept = lambda seen: reply if seen.model == "judge" and seen.in_simulation else None
    late = play("19,20")
    assert (late.status, late.counts(), late.summary["missing"]) == (2, (0, 0, 1), 1)
    assert late.text.strip().splitlines()[-1].endswith("--taubench-resume")


def test_a_wrong_url_names_the_likely_fix(run, server):
    run(model={"id": "agent", "base_url": server.root}).refused(
        "/v1 is missing", f"try base_url {server.url}"
    )
    run(model=run.model("agent", "anthropic", base_url=server.url)).refused("/v1 is doubled")
    server.stop()
    run().refused("agent model", server.url, "Is the server up?")
