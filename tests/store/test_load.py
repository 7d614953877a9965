import contextlib
import json
import shutil

from hypothesis import given

from pytest_taubench._util.errors import Refusal
from pytest_taubench.store.load import read_outcomes
from tests.support.shared import read, write
from tests.support.strategies import damaged

RESULTS = {
    "info": {
        "max_steps": 9,
        "max_errors": 1,
        "agent_info": {"implementation": "llm_agent", "llm": "a"},
        "user_info": {"llm": "u"},
        "environment_info": {"domain_name": "retail"},
    },
    "tasks": [
        {
            "id": "0",
            "user_scenario": {"instructions": "Hi"},
            "evaluation_criteria": {"actions": [{"name": "a", "arguments": {}}]},
        }
    ],
    "simulations": [
        {
            "task_id": "0",
            "trial": 0,
            "termination_reason": "user_stop",
            "reward_info": {"reward": 1},
            "messages": [{"role": "user"}],
        }
    ],
}


@given(results=damaged(RESULTS))
def test_any_results_file_is_read_or_refused(tmp_path_factory, results):
    path = tmp_path_factory.getbasetemp() / "fuzzed-results.json"
    path.write_text(json.dumps(results))
    with contextlib.suppress(Refusal):
        run = read_outcomes(path)
        assert run.outcome(run.plan[0]) in (True, False, None)


def test_a_run_that_was_cut_short_has_one_score_in_every_form(run, taubench):
    outcome = run("-x", model="idle", category="airline", task="0,1,7,8,11", trials=2)
    as_released = outcome.report_path.with_name("released.json")
    write(as_released, {k: v for k, v in outcome.json.items() if k != "taubench_unplayed"})

    def score(path):
        taubench("history", path, report="history.json")
        [entry] = read("history.json")["runs"]
        return entry["passed"], entry["trials"], entry["tasks"]

    forms = [outcome.folder, outcome.folder / "tau2-results/airline.json", as_released]
    assert [score(path) for path in forms] == [(4, 10, 5)] * 3
    shutil.rmtree(outcome.folder)
    assert [score(path) for path in (outcome.report_path, as_released)] == [(4, 10, 5)] * 2
