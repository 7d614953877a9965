"""What repeated conversations mean for a verdict."""

from pathlib import Path

import pytest

from benchmarks import reuse_gates
from benchmarks.simulated_runs import SimulatedRun
from pytest_taubench.analysis.history import history
from pytest_taubench.schema.reuse import Difference, TrialReuse
from pytest_taubench.schema.task import TrialKey
from tests.support.runs import report_on, run_of, used

OUTCOMES = "pp pf ff pp"


def named(run, digest="d"):
    for record in run.records.values():
        record.conversation_digest = digest
    return run


def repeating(outcomes=OUTCOMES, parted=(), digest="d", folder="run", **config):
    run = named(run_of(outcomes, Path(folder), **{"model": {"id": "run"}} | config), digest)
    for record in run.records.values():
        record.reuse = TrialReuse(saved=used(10), of=digest)
        if record.name in parted:
            record.reuse.has_asked, record.reuse.difference = True, Difference(kind="output")
    return run


@pytest.mark.parametrize(
    ("run", "baseline", "expected"),
    [
        (repeating(), OUTCOMES, True),
        (repeating("p p f p", trials=2), OUTCOMES, True),
        (repeating(parted=["shop-3-trial1"]), OUTCOMES, False),
        (repeating(digest="of another run"), OUTCOMES, False),
        (named(run_of(OUTCOMES)), OUTCOMES, False),  # alike by chance
        (repeating(seed=1), OUTCOMES, False),
        (repeating(max_steps=9), OUTCOMES, False),
        (repeating(model={"id": "run", "version": "2"}), OUTCOMES, False),
        (repeating("pp pf ff p-"), OUTCOMES, False),
        (repeating(f"{OUTCOMES} pp pf", parted=["shop-5-trial1"]), f"{OUTCOMES} pp pe", True),
    ],
)
def test_only_the_same_agent_meets_any_max_drop(run, baseline, expected):
    report = report_on(run, named(run_of(baseline)), max_drop="0.1%")
    assert (report.comparison.same_agent, report.gate.met) == (expected, expected)


@pytest.mark.parametrize(("files", "expected"), [({"agent.js": "1"}, True), ({}, False)])
def test_an_agent_whose_code_cannot_be_found_is_never_known_to_be_the_same(files, expected):
    runs = repeating(), named(run_of(OUTCOMES))
    for run in runs:
        run.manifest.agent, run.manifest.agent_files = "own", files
    assert report_on(*runs, max_drop="1%").gate.met is expected


@pytest.mark.parametrize(
    ("outcomes", "parted", "gates", "verdict"),
    [
        ("pf", [], {}, "unmet"),
        ("pf", ["shop-0-trial1"], {}, "met"),  # a model was asked, so it may be chance
        ("pf", [], {"baseline_tolerance": "3%"}, "met"),
        ("pf pp", [], {}, "met"),  # another was gained in the same way
    ],
)
def test_a_pass_that_is_lost_on_the_same_replies_needs_no_test(outcomes, parted, gates, verdict):
    before = ["pp", *["pf"] * 19]
    now = [*outcomes.split(), *before[len(outcomes.split()) :]]
    run = repeating(" ".join(now), parted, seed=1)
    assert report_on(run, named(run_of(" ".join(before))), **gates).gate.verdict == verdict


def test_an_early_stop_is_not_green_while_a_free_trial_could_show_a_drop():
    before = {TrialKey("shop", str(number)): number % 2 == 0 for number in range(60)}
    last = next(
        t for t in SimulatedRun(before, {}, before).schedule().order([*before])[::-1] if before[t]
    )
    now = before | {last: False}
    verdicts = (
        SimulatedRun(now, {}, before, repeated=r).stopped_early().gate.verdict for r in (now, ())
    )
    assert list(verdicts) == ["unmet", "met"]


def test_further_trials_that_show_a_drop_are_believed():
    new = [f"shop-{task}-trial{trial}" for task in range(20) for trial in range(1, 4)]
    report = report_on(repeating("pfff " * 20, new), named(run_of("p " * 20)), max_drop="5%")
    assert report.gate.verdict == "unmet"


def test_an_early_stop_does_not_give_up_on_what_may_be_the_same_agent():
    outcomes = {TrialKey("shop", str(number)): number % 2 == 0 for number in range(30)}

    def stopped(repeated):
        gates = {"max_drop": "0.1%"}
        run = SimulatedRun(outcomes, gates, outcomes, repeated=repeated, has_changed=False)
        report = run.stopped_early()
        return report.gate.verdict, bool(report.early_stop)

    assert (stopped(outcomes), stopped(())) == (("met", False), ("inconclusive", True))


def test_the_difference_that_most_conversations_share_comes_first():
    run = repeating("p p p p p")
    differences = [("output", "a"), ("system", "1 May"), ("system", "2 May"), ("system", "2 May")]
    for record, (kind, now) in zip(run.records.values(), differences, strict=False):
        record.reuse.has_asked, record.reuse.difference = True, Difference(kind=kind, now=now)
    run.records[run.plan[0]].reuse.saved = {}
    reuse = report_on(run).reuse
    assert (reuse.wholly, reuse.partly, reuse.not_at_all) == (1, 3, 1)
    assert [(each.count, each.difference.now) for each in reuse.differences] == [
        (3, "2 May"),
        (1, "a"),
    ]


def test_in_a_history_one_conversation_counts_once_however_often_it_was_repeated():
    def runs(make):
        days = [("p", "d")] * 6 + [("f", "e")] * 6
        found = [make(outcome, digest, f"day{n:02}") for n, (outcome, digest) in enumerate(days)]
        return history(found, by=None).changed[0]

    played = runs(lambda outcome, digest, name: run_of(outcome, Path(name)))
    reused = runs(lambda outcome, digest, name: repeating(outcome, digest=digest, folder=name))
    assert (played.significant, reused.significant, reused.at) == (True, False, "day06")


@pytest.mark.slow
@pytest.mark.parametrize("max_drop", [None, reuse_gates.MAX_DROP])
def test_the_gates_keep_their_error_rates_after_a_chain_of_baselines(max_drop):
    assert max(reuse_gates.error_rates(max_drop, share=0.2, chain=20, runs=60)) <= 0.1
