import json
import re

import pytest

from tests.support.examples import edit_first_task
from tests.support.shared import RELEASED_RUN, read, write


@pytest.fixture
def plan(run, server, taubench):
    def plan(*flags, **config):
        asked = len(server.seen)
        outcome = taubench("plan", run.arguments(**config)[0][0], *flags)
        assert len(server.seen) == asked
        return outcome

    return plan


def close_to(number):
    return pytest.approx(number, rel=0.005)


def figure(outcome, subject):
    found = re.search(rf"^{subject} .*?about \$?([\d,.]+)", outcome.text, re.MULTILINE)
    return float(found[1].replace(",", ""))


def test_with_nothing_to_go_on_it_says_so_and_still_gives_the_size(plan, run):
    run(model="oracle", limit=1)  # which has no usage
    outcome = plan(trials=4, max_drop="5%")
    assert (outcome.status, figure(outcome, "max-drop")) == (0, 8)
    assert "456: 114 tasks (retail 114), with 4 trials each" in outcome.text
    assert "nothing to go on" in outcome.text
    assert "Yours is 5, so it would often be inconclusive" in outcome.text
    assert figure(plan(trials=4), "catches") == 7
    assert "no drop reliably" in plan(limit=3).text
    assert "nothing to go on" in plan(f"--like={RELEASED_RUN}").text


def test_it_foretells_a_runs_tokens_and_dollars_at_that_runs_prices(plan, run):
    baseline = str(run(limit=2, out="baseline").folder)
    config = {"limit": 2, "trials": 2, "baseline": baseline}
    assert "give prices for model" in plan(**config).text
    config |= run.models("openai-chat", prices={"input": 450, "output": 1350})
    foretold, summary = plan(budget="$1", **config), run(**config).summary
    assert figure(foretold, "tokens") == close_to(
        sum(role["tokens"] for role in summary["usage"].values())
    )
    assert figure(foretold, "cost") == pytest.approx(summary["cost"], abs=0.005)
    assert f"covers about {1 / summary['cost']:.0%} of this" in foretold.text
    assert "would be refused" not in foretold.text
    assert "would be refused: the baseline" in plan(**config | {"limit": 4}).text


def test_it_finds_the_latest_run_and_scales_it_to_other_tasks_and_workers(plan, run):
    played = run(limit=1)
    record = played.folder / "records/retail/0.json"
    write(record, read(record) | {"seconds": 60.0})
    tokens = sum(role["tokens"] for role in played.summary["usage"].values())
    outcome = plan("-n5", limit=20, concurrency=2, category="retail,airline")
    assert figure(outcome, "tokens") == close_to(20 * tokens)
    assert "has few of these tasks" in outcome.text
    assert "about 0:02:00, at 10 at once" in outcome.text
    assert "leave out 20 trials of airline" in outcome.text
    requests = played.summary["usage"]["agent"]["requests"]
    slow = plan("-n20", limit=20, model=run.model("agent", rpm=requests))
    assert "about 0:20:00" in slow.text


def test_for_a_resume_it_counts_what_is_left(plan, run):
    tokens = sum(role["tokens"] for role in run(limit=1, out="run").summary["usage"].values())
    outcome = plan(limit=1, trials=3, out="run", resume=True, budget=f"{2 * tokens}-tokens")
    assert "covers about 50% of this" in outcome.text
    assert ("of which 2 are left" in outcome.text, figure(outcome, "tokens")) == (
        True,
        close_to(2 * tokens),
    )


def test_it_needs_no_model_and_refuses_bad_input(plan, run, taubench):
    bare = json.dumps({"category": "retail", "data": str(run.data)})
    assert taubench("plan", f"--config={bare}", "-n", "auto").status == 0
    plan("--like=nowhere").refused("nowhere")
    plan("-n", "many").refused("-n must be a whole number")
    plan(fail_under="pass^2=0.5").refused("--taubench-trials=2")


def test_it_foresees_the_refusal_of_a_baseline_that_has_no_task_left(plan, run, own_domain):
    config = {"category": "smart_lock", "model": "oracle", "limit": 1}
    run(out="before", **config)
    assert "would be refused" not in plan(baseline="before", **config).text
    edit_first_task(own_domain / "tasks.json", "ticket")
    assert "would be refused" in plan(baseline="before", **config).text
