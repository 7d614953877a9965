import contextlib
import json
import shutil

import pytest
from hypothesis import given

from pytest_taubench._util.errors import Refusal
from pytest_taubench.analysis.baseline import baseline_tallies
from pytest_taubench.analysis.ranking import rank
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates
from pytest_taubench.reports import publish
from pytest_taubench.schema.manifest import RandomOrder
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.store.baseline_copy import read_baseline_copy, save_baseline_copy
from pytest_taubench.store.load import read_its_folder, read_outcomes, read_run
from pytest_taubench.store.repair import Repair
from pytest_taubench.store.run import NoConversation
from tests.support.runs import conversation, store_run
from tests.support.shared import RELEASED_RUN, read, write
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


def test_history_scores_a_cut_short_run_alike_from_each_of_its_files(run, taubench):
    config = {"model": "idle", "category": "airline", "task": "0,1,7,8,11", "trials": 2}
    run("-x", out="run", **config)
    outcome = run("-k", "airline-8", out="run", resume=True, **config)  # which lists only 2 tests
    as_released = outcome.report_path.with_name("released.json")
    write(as_released, {k: v for k, v in outcome.json.items() if not k.startswith("taubench_un")})

    def score(path):
        taubench("history", path, report="history.json")
        [entry] = read("history.json")["runs"]
        return entry["passed"], entry["trials"], entry["tasks"]

    forms = [outcome.folder, outcome.folder / "tau2-results/airline.json", as_released]
    assert [score(path) for path in forms] == [(4, 10, 5)] * 3
    shutil.rmtree(outcome.folder)
    assert score(outcome.report_path) == (4, 10, 5)
    assert score(as_released)[1:] == (10, 5)


def test_a_malformed_call_does_not_cost_the_other_results(tmp_path):
    said = {"role": "assistant", "tool_calls": [{"name": "a", "arguments": "{}"}]}
    simulation = RESULTS["simulations"][0] | {"messages": [said]}
    write(tmp_path / "results.json", RESULTS | {"simulations": [simulation]})
    assert [record.correct for record in read_outcomes(tmp_path).measured] == [True]


@pytest.mark.parametrize("form", ["run", "run/tau2-results/shop.json", "report.json"])
def test_a_baseline_that_was_replaced_gives_no_conversations(tmp_path, form):
    def store(created):
        run = played(tmp_path / "run", {"0": "p"}, was_sure=False)
        run.manifest.created = created
        report = build_report(run, Gates(), None)
        publish.write_into_folder(run, report)
        write(tmp_path / "report.json", publish.json_report(run, report).model_dump())

    store("Monday")
    read_outcomes(tmp_path / form).require_conversations()
    baseline = read_outcomes(tmp_path / form)
    store("Tuesday")
    with pytest.raises(NoConversation, match="now holds another run"):
        baseline.require_conversations()


def test_a_resume_finds_no_damage_in_an_empty_export_and_keeps_an_unreadable_copy(tmp_path):
    run = played(tmp_path, {"0": "--"}, was_sure=False)
    run.manifest.config = run.manifest.config.with_options({"baseline": "last"})
    publish.write_into_folder(run, build_report(run, Gates(), None))
    write(tmp_path / "baseline.json", {"mine": 1})
    repair = Repair(run)
    repair.make_room_for_baseline()
    repair.apply(run.definitions())
    assert [path.name for path in (tmp_path / "set-aside").rglob("*")] == ["baseline.json.1"]


def played(folder, outcomes, was_sure):
    """As `store_run`, with s skipped, c a failed check of the user's and u an unchecked pass."""
    plain = str.maketrans("cus", "pp-")
    run = store_run(folder, {task: each.translate(plain) for task, each in outcomes.items()})
    for trial in run.plan:
        letter, record = outcomes[trial.task_id][trial.trial], run.whole_record(trial)
        if letter == "s":
            run.save_record(TrialRecord.new(trial, "skipped"))
        elif record and record.is_measured:
            rewarded = {"trial": trial.trial, "reward_info": {"reward": record.reward}}
            run.save_conversation(trial, conversation(trial, **rewarded))
            record.checks_pending = letter == "u"
            if letter == "c":
                record.status, record.failed_checks = "failed", ["too long"]
            run.save_record(record)
    run.manifest.was_sure = was_sure
    return run.without_unchecked()


@pytest.mark.parametrize(
    ("outcomes", "was_sure", "passed", "trials"),
    [
        ({"0": "pp", "1": "pf"}, False, 3, 4),
        ({"0": "pf", "1": "p-", "2": "--"}, False, 2, 6),
        ({"0": "pe", "1": "ss"}, False, 1, 4),
        ({"0": "pc", "1": "pu"}, False, 2, 4),
        ({"0": "ppp", "1": "f"}, False, 3, 4),
        ({"0": "pe", "1": "s-", "2": "--"}, True, 1, 3),
    ],
    ids=["whole", "cut short", "unmeasured", "own checks", "some trials", "stopped early"],
)
def test_a_run_has_one_score_in_every_form(tmp_path, outcomes, was_sure, passed, trials):
    run = played(tmp_path / "run", outcomes, was_sure)
    run.manifest.config.stop_early, run.manifest.order = True, RandomOrder(seed=0, by_task=False)
    report = build_report(run, Gates.parse({"fail_under": 0.5} if was_sure else {}), None)
    assert (report.summary.passed, report.summary.needed) == (passed, trials)
    publish.write_into_folder(run, report)
    write(tmp_path / "report.json", publish.json_report(run, report).model_dump())
    save_baseline_copy(run, run)

    forms = [read_outcomes(run.path), read_outcomes(run.path / "tau2-results/shop.json")]
    copy = read_baseline_copy(run.path)
    shutil.rmtree(run.path)
    forms.append(read_outcomes(tmp_path / "report.json"))

    for form in forms:
        [score] = rank([form]).runs
        assert (score.passed, score.trials) == (passed, trials), form.source
        assert (score.pass_hat_k, score.interval) == (
            report.summary.pass_hat_k,
            report.summary.interval,
        )
    for form in (*forms, copy):
        assert baseline_tallies(form) == baseline_tallies(run)


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("a.json", '[{"task_id": 0, "reward": 1.0, "traj": []}]', "the original τ-bench"),
        ("a.json", '[{"role": "user", "content": "Hi"}]', "taubench draft"),
        ("a.json", '{"messages": []}', "taubench draft"),
        ("a.jsonl", '{"messages": []}\n{"messages": []}', "taubench draft"),
        ("a.json", "[]", "is no run"),
    ],
)
@pytest.mark.parametrize("reader", [read_run, read_its_folder])
def test_a_file_that_is_no_run_is_said_to_be_what_it_is(tmp_path, reader, name, text, phrase):
    (tmp_path / name).write_text(text)
    with pytest.raises(Refusal, match=phrase):
        reader(tmp_path / name)


def test_tau2s_results_in_the_place_of_a_folder_lead_to_a_replay(taubench):
    results = RELEASED_RUN / "tau2-results/smart_lock.json"
    taubench("compare", RELEASED_RUN, results).refused("holds tau2's results", "--taubench-replay")
