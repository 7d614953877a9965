import contextlib
import json

from hypothesis import given

from pytest_taubench._util.errors import Refusal
from pytest_taubench.store.baselines import read_baseline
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
        assert read_baseline(path).trials[0].correct in (True, False, None)
