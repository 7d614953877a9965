import random
import shlex
import shutil
from pathlib import Path

import pytest

from pytest_taubench.analysis import run_scores
from pytest_taubench.analysis.history import history as history_of
from pytest_taubench.analysis.ranking import rank
from pytest_taubench.reports.many_runs.history import breaks_in
from tests.support.runs import run_of, store_run
from tests.support.shared import RELEASED_RUN, read


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ask(taubench, tmp_path):
    """The command's text, and what its --json wrote."""

    def ask(*arguments):
        outcome = taubench(*arguments, "--html=page.html", report=tmp_path / "out.json")
        assert outcome.status == 0, outcome.text
        return outcome.text, read(tmp_path / "out.json")

    return ask


def tasks(*letters):
    return {str(number): each for number, each in enumerate(letters)}


def test_rank_scores_the_shared_tasks_and_says_which_neighbours_are_too_close(ask, tmp_path):
    store_run(tmp_path / "weak", tasks(*["ff"] * 8, "pp", "pp"), cost=None)
    store_run(tmp_path / "best", tasks(*["pp"] * 8), cost=0.02)
    store_run(tmp_path / "close", tasks(*["pp"] * 6, "pf", "pp"))
    text, ranking = ask("rank", "weak", "best", "close", "./best")
    assert [
        (run["rank"], run["name"], run["pass_rate"], run["told_apart"]) for run in ranking["runs"]
    ] == [
        (1, "best", 1, False),
        (2, "close", 15 / 16, True),
        (3, "weak", 0, None),
    ]
    assert (ranking["tasks"], ranking["comparable"]) == (8, True)
    close = ranking["runs"][1]
    assert (close["pass_hat_k"]["2"], close["p_value"]) == (7 / 8, pytest.approx(2 / 2**8))
    assert close["per_conversation"] == pytest.approx(
        {"cost": 0.011, "agent_cost": 0.01, "tokens": 110, "seconds": 2}
    )
    assert ranking["runs"][2]["per_conversation"]["cost"] is None
    assert text.count("cannot be told apart") == text.count("best and close cannot") == 1
    assert "The first is better than weak" in text
    assert "left out: best has 8, close has 8, weak has 10" in text


def test_rank_counts_an_unmeasured_trial_against_a_run_unless_it_was_not_needed(ask, tmp_path):
    store_run(tmp_path / "broken", tasks("pe", "p-"))
    stopped = store_run(tmp_path / "stopped", tasks("pf", "p-"))
    stopped.manifest.was_sure = True
    stopped.save_manifest()
    text, ranking = ask("rank", ".")
    assert [(run["name"], run["passed"], run["trials"]) for run in ranking["runs"]] == [
        ("stopped", 2, 3),
        ("broken", 2, 4),
    ]
    assert ranking["reasons"] == ["broken measured only 2 of 4 trials"]
    assert "stopped stopped early, so its scores are estimates" in text


def test_rank_says_when_runs_are_not_comparable(ask, taubench, tmp_path):
    same_model = {"model": {"id": "m"}}
    store_run(
        tmp_path / "a", tasks("p", "p"), user_model={"id": "one"}, tag={"step": "1"}, **same_model
    )
    other = store_run(
        tmp_path / "b", tasks("f", "f"), user_model={"id": "two"}, tag={"step": "2"}, **same_model
    )
    other.manifest.plan[1].digest = "rewritten"
    other.save_manifest()
    text, ranking = ask("rank", "a", "b")
    assert (ranking["comparable"], ranking["tasks"]) == (False, 1)
    assert (
        'not comparable: from m (step=1) to m (step=2), user_model.id was "one" and is now "two"'
        in text
    )
    assert "left out: shop-1" in text
    taubench("rank", "a", RELEASED_RUN).refused("not comparable: they share no task")


def test_rank_reads_every_form_of_a_run_alike(regression, ask):
    before = regression.before
    _, ranking = ask("rank", before.report_path, before.folder / "tau2-results/retail.json")
    assert [(run["rank"], run["interval"]) for run in ranking["runs"]] == [
        (1, before.summary["interval"])
    ] * 2
    assert ranking["runs"][0]["pass_hat_k"] == before.summary["pass_hat_k"]
    assert ranking["reasons"] == []
    assert len(ask("rank", before.folder, before.report_path)[1]["runs"]) == 1


def test_a_report_that_is_mistaken_for_an_output_is_kept(regression, taubench):
    shutil.copy(regression.before.report_path, "a.json")
    for flag in ("--json", "--html"):
        taubench("rank", flag, "a.json", regression.after.folder).refused("would be overwritten")
    assert read("a.json") == regression.before.json
    taubench("history", regression.after.folder, "--json=x", "--html=x").refused("both name x")


def test_history_tells_tasks_that_changed_from_flaky_ones(ask, tmp_path):
    by_step = {
        "900": tasks("pppp", "pfpf", "pppp", "ffff", "pppp"),
        "1000": tasks("pppp", "ffpp", "ffff", "ffff", "eeee"),
        "2000": tasks("ffff", "ppfp", "pppp", "ffff", "pppp"),
        "1e4": tasks("ffff", "fpff", "pppp", "pppp", "pppp"),
    }
    for day, (step, outcomes) in zip("4321", by_step.items(), strict=True):
        store_run(
            tmp_path / f"taubench-runs/day{day}",
            outcomes,
            created=f"2026-01-0{day}T00:00:00+00:00",
            tag={"step": step},
        )
    store_run(tmp_path / "taubench-runs/untagged", tasks("p"), created="2026-01-01T03:00:00+09:00")
    text, history = ask("history", "--by=step")
    assert [run["name"] for run in history["runs"]] == [f"step={step}" for step in by_step]
    assert [
        (t["name"], t["change"], t["at"], t["undone_at"], t["significant"])
        for t in history["changed"]
    ] == [
        ("shop-0", "broke", "step=2000", None, True),
        ("shop-2", "broke", "step=1000", "step=2000", True),
        ("shop-3", "fixed", "step=1e4", None, True),
    ]
    assert history["flaky"] == [{"name": "shop-1", "outcomes": [[2, 4], [2, 4], [3, 4], [1, 4]]}]
    step = history["runs"][1]["step"]
    assert (step["tasks"], step["change"], step["significant"]) == (4, -0.25, False)
    assert "left out, having no tag step: taubench-runs/untagged" in text
    by_time = ask("history")[1]["runs"]
    assert [run["name"] for run in by_time] == ["untagged", "day1", "day2", "day3", "day4"]


@pytest.mark.parametrize(
    ("values", "order"),
    [
        (["v1.10", "v1.9", "v2.0"], [1, 0, 2]),
        (["f00d", "1abc", "beef"], [0, 1, 2]),
        (["0.5", "-1", "0.25"], [1, 2, 0]),
    ],
)
def test_history_orders_a_tag_by_its_numbers_or_else_by_time(ask, tmp_path, values, order):
    for day, value in enumerate(values):
        store_run(
            tmp_path / f"runs/{day}",
            tasks("p"),
            created=f"2026-01-1{day}T00:00:00+00:00",
            tag={"at": value},
        )
    runs = ask("history", "runs", "--by=at")[1]["runs"]
    assert [run["tags"]["at"] for run in runs] == [values[n] for n in order]


def test_a_shard_is_not_counted_beside_its_merge(ask, tmp_path):
    store_run(tmp_path / "a", tasks("p", "p"))
    store_run(tmp_path / "part", tasks("f"), shard="1/2")
    store_run(tmp_path / "whole", tasks("f", "p"))
    text, history = ask("history", ".")
    assert [run["step"] and run["step"]["change"] for run in history["runs"]] == [None, -0.5]
    assert ("shards are left out" in text, ask("rank", ".")[1]["tasks"]) == (True, 2)


def test_history_does_not_blame_the_model_for_a_rewritten_task(ask, tmp_path):
    store_run(tmp_path / "a", tasks("pppp"))
    later = store_run(tmp_path / "b", tasks("ffff"), max_steps=5)
    for entry in later.manifest.plan:
        entry.digest = "rewritten"
    later.save_manifest()
    text, history = ask("history", ".")
    assert (history["changed"], history["flaky"]) == ([], [])
    assert "the content of 1 task changed (shop-0)" in text
    assert "b is not comparable with a: max_steps was 200 and is now 5" in text


@pytest.mark.parametrize("command", ["rank", "history"])
def test_a_released_run_opens_and_a_missing_or_damaged_one_is_refused(
    ask, taubench, tmp_path, command
):
    shutil.copytree(RELEASED_RUN, "runs/old")
    [run] = ask(command, "runs")[1]["runs"]
    assert (run["passed"], run["trials"], run["tags"]) == (0, 2, {})
    taubench(command, "nowhere").refused("nowhere does not exist")
    (tmp_path / "empty").mkdir()
    taubench(command, "empty").refused("holds no run folder")
    taubench(command, "runs", "--json=runs/old/run.json").refused("would overwrite")
    taubench("history", "runs", "--by=step").refused("--taubench-tag=step=VALUE")
    (tmp_path / "runs/old/records/smart_lock/dead_battery.json").write_text("[]")
    taubench(command, "runs").refused("dead_battery.json", "--taubench-resume")


def test_rank_names_the_best_the_cheapest_as_good_and_where_tied_runs_differ(ask, tmp_path):
    store_run(tmp_path / "large", "pp " * 11 + "ff", cost=0.2)
    store_run(tmp_path / "medium", "ff pf " + "pp " * 10, cost=0.04321)
    store_run(tmp_path / "small", "ff " * 11 + "pp", cost=0.01)
    store_run(tmp_path / "tiny", "ff " * 12, cost=0.001)
    text, ranking = ask("rank", ".")
    assert text.splitlines()[1:3] == [
        "The best is large, at 91.7%, but its lead may be chance.",
        "The cheapest that is as good, as far as these trials can tell, is medium: 87.5% for "
        "$0.044 a conversation, against $0.20.",
    ]
    assert ranking["cheapest_as_good"] == "medium"
    assert [run["beats"] for run in ranking["runs"]] == ["small", "small", None, None]
    first, second, third, _ = text.split("at 95% confidence\n")[1].splitlines()
    assert "the first does better on shop-0, shop-1; the second does better on shop-11" in first
    assert second.startswith("medium is better than small (p = ")
    assert third.startswith("small and tiny cannot be told apart")


@pytest.mark.parametrize(
    ("unpriced", "expense", "shown", "why"),
    [
        ({}, "cost", "$0.013", "with all its models"),
        ({"a": "user", "b": "user"}, "agent_cost", "$0.012", "has prices for its simulator"),
        ({"b": "user"}, "agent_cost", "$0.012", "has prices for its simulator"),
        ({"b": "agent"}, "tokens", "110", "has prices for its agent"),
    ],
)
def test_rank_compares_the_cost_that_all_runs_have(ask, tmp_path, unpriced, expense, shown, why):
    for name in "ab":
        run = store_run(tmp_path / name, "p f", cost=0.01234)
        for record in list(run.records.values()) if name in unpriced else ():
            record.usage[unpriced[name]].cost = None
            run.save_record(record)
    text, ranking = ask("rank", ".")
    assert (ranking["expense"], why in text, "unknown" in text) == (expense, True, False)
    assert [shown in line for line in text.splitlines() if " 1/2 " in line] == [True, True]


def test_rank_makes_no_more_tests_than_a_few_for_each_run(monkeypatch):
    tests, p_value = [], run_scores.two_sided_p
    monkeypatch.setattr(run_scores, "two_sided_p", lambda pairs: tests.append(1) or p_value(pairs))
    rank([run_of("p " * (n % 5) + "f " * (5 - n % 5), Path(str(n))) for n in range(60)])
    assert 59 <= len(tests) <= 4 * 60


def test_the_historys_command_opens_a_failed_trial_beside_a_passed_one(regression, ask, taubench):
    text, history = ask("history", regression.before.folder, regression.after.folder)
    [task] = history["changed"]
    assert f"\n  {task['command']}\n" in text
    shown = taubench(*shlex.split(task["command"])[1:])
    assert (shown.status, shown.text.splitlines()[0]) == (0, "retail-1: failed")
    assert f"against retail-1 of {regression.before.folder}" in shown.text


def store_in_order(folder, outcomes):
    for step, each in enumerate(outcomes, 1):
        store_run(folder / f"{step:02}", each, created=f"2026-01-{step:02}T00:00:00+00:00")


def test_history_names_a_slide_that_no_one_step_shows(ask, tmp_path):
    good, worse = "pppp ", "ppff "
    store_in_order(tmp_path, [good * 20, worse * 4 + good * 16, worse * 8 + good * 12])
    text, history = ask("history", ".")
    assert [run["step"]["significant"] for run in history["runs"][1:]] == [False, False]
    assert (history["fall"]["best"], history["fall"]["significant"]) == ("01", True)
    assert "That is 20.0 points under the best run, 01: a significant fall" in text


@pytest.mark.slow
def test_a_steady_agent_is_seldom_said_to_have_fallen_from_its_luckiest_run():
    chance = random.Random(0)

    def steady():
        rates = [chance.choice((0.5, 0.7, 0.9)) for _ in range(12)]
        for step in range(10):
            words = ("".join("pf"[chance.random() > rate] for _ in range(3)) for rate in rates)
            yield run_of(" ".join(words), Path(str(step)))

    histories = [history_of(list(steady()), None) for _ in range(100)]
    assert sum(bool(breaks_in(each)) for each in histories) <= 15
    falls = [each.fall for each in histories]
    assert sum(fall is not None for fall in falls) > 70
    assert sum(bool(fall and fall.significant) for fall in falls) <= 5


def test_an_unfinished_run_is_no_fall(ask, tmp_path):
    store_in_order(tmp_path, ["ppf " * 9, "ppp " * 3 + "--- " * 6])
    text, history = ask("history", ".")
    assert (history["fall"], history["runs"][-1]["is_unfinished"]) == (None, True)
    assert "is unfinished: it measured 9 of 27 trials, of which 100.0% passed" in text
    assert "33.3%" not in text


def test_history_shows_the_runs_around_an_early_break_and_what_never_passes(ask, tmp_path):
    store_in_order(tmp_path, ["ppp fff"] * 3 + ["fff fff"] * 13)
    store_run(tmp_path / "again", "fff fff", replay=str(tmp_path / "16"))
    text, history = ask("history", ".")
    assert "3/3 3/3 3/3 | 0/3 0/3 0/3 0/3 0/3 0/3 0/3 ..." in text
    assert [task["name"] for task in history["always_failed"]] == ["shop-1"]
    assert "Tasks that fail in every run: 1" in text
    assert (len(history["runs"]), "replays are left out" in text) == (16, True)


@pytest.mark.parametrize(
    ("outcomes", "phrase"),
    [
        (
            ["p", "ppp " * 30, "ppp " * 20 + "fff " * 10],
            "33.3 points under the best run, 02: a sig",
        ),
        (["pp " * 8, "ff " * 6 + "pp " * 6], "best run, 01, on the 8 tasks that both measured"),
        (["p p", {"other/1": "f"}], "No earlier run has its tasks."),
        (["pp " * 10, "pp " * 9 + "ee"], "90.0%, with 2 unmeasured trials counted as not passed"),
        (["p p", "f p"], "Perhaps broken since 02: shop-0."),
        (["pppp p", "ffff p", {"1": "p"}], "both measured.\n\nRuns"),
        (["pf ppp", "pp ppf", "pf ppf"], "It fell most on shop-0."),
        (
            ["pppp pppp pppp", "ffff pppp pppp", "ffff ffff ffff"],
            "Broken since 03: shop-1, shop-2. Another 1 broke at 02.",
        ),
    ],
)
def test_a_historys_first_lines_claim_no_more_than_was_compared(ask, tmp_path, outcomes, phrase):
    store_in_order(tmp_path, outcomes)
    assert phrase in ask("history", ".")[0]


def test_a_run_that_lacks_a_trial_may_be_the_cheapest_but_one_that_lacks_many_gets_no_verdict(
    ask, tmp_path
):
    store_run(tmp_path / "dear", "p " * 30, cost=0.5)
    store_run(tmp_path / "nearly", "p " * 29 + "-", cost=0.01)
    store_run(tmp_path / "cut", "p " * 10 + "- " * 20, cost=0.001)
    text, ranking = ask("rank", ".")
    assert ranking["cheapest_as_good"] == "nearly"
    assert [(run["told_apart"], run["beats"]) for run in ranking["runs"][:2]] == [
        (False, None),
        (None, None),
    ]
    assert "nearly and cut are not tested" in text


def test_a_far_worse_run_is_not_as_good_however_few_the_tasks(ask, tmp_path):
    store_run(tmp_path / "sound", "ppp " * 4, cost=0.5)
    store_run(tmp_path / "gives-up", "ppp " + "fff " * 3, cost=0.01)
    text, ranking = ask("rank", ".")
    assert (ranking["runs"][0]["told_apart"], ranking["cheapest_as_good"]) == (False, "sound")
    assert "takes at least six that differ" in text
