"""A run's first lines, which the terminal, the Markdown summary and the page share."""

import pytest

from benchmarks.simulated_runs import SimulatedRun
from pytest_taubench.reports.answer import answer
from pytest_taubench.reports.markdown import markdown
from pytest_taubench.reports.sentences import verdict
from pytest_taubench.reports.terminal import summary_lines
from pytest_taubench.schema.task import TrialKey
from tests.support.runs import report_on


def terminal(report):
    return "\n".join(line.text for line in summary_lines(report))


def test_a_rise_that_is_not_sure_says_how_low_it_could_be_and_calls_no_flaky_task_broken():
    before = "ppp " * 8 + "pff " * 6 + "fff " + "ppp " * 15
    now = "ppf " * 6 + "fff " * 2 + "ppp " * 22
    report = report_on(now, before, max_drop=0.03)
    low = -report.comparison.interval[0] * 100
    assert answer(report) == [
        f"Up 3.3 points, but it could be down {low:.1f}, and the limit is 3.",
        "2 tasks broke, and 1 was fixed. Of the others, 6 passed less often and 6 passed more "
        "often, which may only be flakiness.",
    ]
    assert "2 tasks broke since the baseline" in verdict(report)
    for sentence in answer(report):
        assert sentence in terminal(report)
        assert sentence in markdown(report).replace("\\", "")


@pytest.mark.parametrize(
    ("before", "now", "may_be_flaky"),
    [
        ("ppp", "fff", False),
        ("ppp", "ppf", True),
        ("p", "pppf", True),
        ("ppf", "ppff", True),
        ("pp", "ffff", False),
        ("pppppppf", "fffff", False),
        ("pf", "fffff", True),
    ],
)
def test_a_task_broke_if_it_is_lost_or_fell_beyond_chance(before, now, may_be_flaky):
    [worse] = report_on(now, before).comparison.broke
    [better] = report_on(before, now).comparison.fixed
    assert worse.may_be_flaky == better.may_be_flaky == may_be_flaky


@pytest.mark.parametrize(
    ("now", "gates", "first"),
    [
        ("p " * 40, {}, "Level with the baseline (100.0% to 100.0%)."),
        ("f " + "p " * 39, {}, "Down 2.5 points (100.0% to 97.5%), which may be chance."),
        ("f " * 10 + "p " * 30, {}, "Down 25.0 points (100.0% to 75.0%), which is more than"),
        ("f " * 20 + "p " * 20, {"max_drop": 0.1}, "Down 50.0 points. At best it is down"),
        ("p " * 40, {"max_drop": 0.1}, "Level with the baseline. At worst it is down"),
        ("- " * 20 + "p " * 20, {}, "Down 50.0 points as it stands, but that may be the missing"),
    ],
)
def test_each_verdict_against_a_baseline_has_its_sentence(now, gates, first):
    assert answer(report_on(now, "p " * 40, **gates))[0].startswith(first)


@pytest.mark.parametrize(
    ("now", "before", "phrase"),
    [
        ({"a/1": "fff", "b/1": "p" * 9}, {"a/1": "ppp", "b/1": "f" * 9}, "but nothing in a passed"),
        (
            "p " * 20 + "f p",
            "p " * 20 + "p f",
            "one trial of a task cannot tell that from flakiness",
        ),
        ("p " * 15 + "s " * 5, "p " * 20, "5 trials had no valid result"),
    ],
)
def test_the_answer_gives_its_own_caveat(now, before, phrase):
    assert phrase in " ".join(answer(report_on(now, before)))


def test_an_early_stop_gives_the_distance_then_one_confidence_and_the_saving():
    outcomes = {TrialKey("shop", str(task)): task % 12 > 0 for task in range(300)}
    report = SimulatedRun(outcomes, {"fail_under": 0.6}).stopped_early()
    report.config = report.config.with_options({"fail_under": 0.6})
    rate = report.summary.pass_rate * 100
    assert answer(report) == [
        f"The pass rate is about {rate:.1f}%, {rate - 60:.1f} points above the threshold of 60%."
    ]
    text = terminal(report)
    assert text.count("95%") == 1, text
    assert f"{report.summary.not_needed}" in text
