"""Our rewards, requests and files against tau2's own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import needs
from tests.support.playback import RECORDINGS, play_back, playable
from tests.support.protocols import Say
from tests.support.shared import read

TAU2 = Path(sys.executable).with_name("tau2")
VAGUE = ("the reward is not 1", "the database differs", None)


@needs("recordings", "tau3-data")
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_recorded_conversations_end_as_recorded_with_a_specific_cause(server, path):
    info, simulations = playable(path)
    for simulation in simulations:
        played = play_back(server, info, simulation)
        expected = (simulation["reward_info"]["reward"], simulation["termination_reason"])
        assert (played.reward, played.ending) == expected, played.fault
        assert played.reward == 1 or played.explanation.cause not in VAGUE
        assert not [note for note in played.notes if "could not be compared" in note]


def upstream(pytester, server, *arguments, program=(TAU2,)):
    scratch = pytester.path / "upstream"
    if not scratch.exists():
        scratch.mkdir()
        (scratch / "tau2").symlink_to(server.data / "tau2")
    environment = {
        "TAU2_DATA_DIR": str(scratch),
        "OPENAI_API_BASE": server.url,
        "OPENAI_API_KEY": "none",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    command = [*program, *arguments]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.support.protocols.require", lambda *_: None)  # tau2 is not strict
        return subprocess.run(
            command,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            input="1\n1\n2\n6\n",
            timeout=300,
        )


def essence(seen):
    def message(given):
        calls = [(call["id"], call["function"]) for call in given.get("tool_calls") or []]
        return given["role"], given.get("content") or None, calls, given.get("tool_call_id")

    return {key: value for key, value in seen.body.items() if key != "model"} | {
        "messages": list(map(message, seen.messages))
    }


@needs("reference")
@pytest.mark.parametrize(
    "domain", ["airline", "retail", "telecom", "telecom-workflow", "banking_knowledge"]
)
def test_we_send_what_tau2_run_sends(run, server, pytester, domain):
    server.domain = domain
    retrieval = ["--retrieval-config", "bm25"] * (domain == "banking_knowledge")
    models = ["--agent-llm", "openai/agent", "--user-llm", "openai/user"]
    done = upstream(
        pytester,
        server,
        "run",
        "--domain",
        domain,
        *models,
        *retrieval,
        "--num-tasks",
        "3",
        "--max-concurrency",
        "1",
    )
    theirs, server.seen = [essence(seen) for seen in server.seen], []
    outcome = run(limit=3, retrieval_variant="bm25")
    assert theirs, done.stderr[-2000:]
    assert [essence(seen) for seen in server.seen if seen.in_simulation] == theirs
    [results] = pytester.path.glob("upstream/simulations/*/results.json")
    assert [s["reward_info"] for s in read(results)["simulations"]] == [
        r["reward_info"] for r in outcome.records.values()
    ]
    assert run(limit=3, retrieval_variant="bm25", baseline=str(results)).ours["gate"]["met"]


@needs("reference")
def test_we_send_what_tau2_run_sends_in_solo_mode(run, server, pytester):
    """1.0.1's own command cannot build its dummy user, so that one call is repaired."""
    server.domain = "telecom"
    server.when(
        "agent", lambda seen: Say(calls=[("done" if seen.own_turns else "check_status_bar", {})])
    )
    pytester.makepyfile(
        solo="""
        import sys, tau2.cli, tau2.runner.build
        from tau2.user.user_simulator import DummyUser
        tau2.runner.build.build_user = lambda *a, **k: DummyUser()
        tau2.cli.main()
    """
    )
    solo = ["--agent", "llm_agent_solo", "--user", "dummy_user", "--agent-llm", "openai/agent"]
    upstream(
        pytester,
        server,
        "run",
        "--domain",
        "telecom",
        *solo,
        "--num-tasks",
        "1",
        program=[sys.executable, "solo.py"],
    )
    theirs, server.seen = [essence(seen) for seen in server.seen], []
    run(limit=1, solo_mode=True)
    assert [essence(seen) for seen in server.asked("agent")] == theirs != []


@needs("reference")
def test_tau2_reads_our_results_and_agrees_on_pass_hat_k(run, server, pytester):
    server.when(
        "agent",
        lambda seen: (
            Say("") if (seen.body["seed"] + len(seen.messages[2]["content"])) % 3 == 0 else None
        ),
    )
    outcome = run(task="0,1,19,100", trials=4)
    path = outcome.folder / "tau2-results/retail.json"
    program = (
        "import json, sys, pathlib; from tau2.data_model.simulation import Results;"
        "from tau2.metrics.agent_metrics import compute_metrics;"
        "results = Results.load(sys.argv[1]); results.save(pathlib.Path('as-directory'), format='dir');"
        "print(json.dumps(compute_metrics(results).pass_hat_ks))"
    )
    theirs = json.loads(pytester.run(sys.executable, "-c", program, path).outlines[-1])
    assert theirs == pytest.approx(outcome.summary["pass_hat_k"])
    assert 0 < theirs["2"] < theirs["1"] < 1
    viewed = upstream(pytester, server, "view", "--file", str(path))
    assert "Pass^2" in viewed.stdout, viewed.stdout[-3000:] + viewed.stderr[-2000:]
    assert (
        run(replay="as-directory", judge_model=None).summary["pass_hat_k"]
        == outcome.summary["pass_hat_k"]
    )
