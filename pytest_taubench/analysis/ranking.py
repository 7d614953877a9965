"""Several runs, best first, on the tasks that they share."""

import itertools
from collections.abc import Iterator

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, some_of
from pytest_taubench.analysis import paired, run_scores
from pytest_taubench.analysis.baseline import other_conditions, sees_the_solution
from pytest_taubench.analysis.run_scores import Tallies
from pytest_taubench.schema.many_runs import Expense, RankedRun, Ranking, RunScore
from pytest_taubench.schema.record import TaskDigests
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.conditions import Conditions
from pytest_taubench.store.run import Run


def rank(runs: list[Run]) -> Ranking:
    names = run_scores.distinct_names([run.model or "your own agent" for run in runs], runs)
    contents = [_contents(run) for run in runs]
    in_all = [key for key in contents[0] if all(key in each for each in contents)]
    shared = dict.fromkeys(key for key in in_all if _is_one_task([each[key] for each in contents]))
    if not shared:
        what = "each task that they share has changed" if in_all else "they share no task"
        raise Refusal(f"these runs are not comparable: {what}. Give runs of the same tasks.")
    scored = [
        (run_scores.score_of(run, name, shared), run) for run, name in zip(runs, names, strict=True)
    ]
    scored.sort(key=lambda pair: (-pair[0].pass_rate, pair[0].name))
    reasons = _obstacles(scored)
    if changed := [key.name for key in in_all if key not in shared]:
        reasons.append(
            f"the content of {count(len(changed), 'task')} differs between them, so these are "
            f"left out: {some_of(changed, 5)}"
        )
    tallies = [run_scores.tallies_on(run, shared) for _, run in scored]
    ranked = _ranked([score for score, _ in scored], tallies)
    expense = run_scores.shared_expense(ranked)
    return Ranking(
        tasks=len(shared),
        domains=list(dict.fromkeys(key.domain for key in shared)),
        comparable=not reasons,
        reasons=reasons,
        notices=list(_notices(scored, len(in_all))),
        runs=ranked,
        expense=expense,
        cheapest_as_good=expense and _cheapest_as_good(ranked, tallies, expense),
    )


def _contents(run: Run) -> dict[TaskKey, TaskDigests]:
    """Get each task's digests, from a trial that has them if any does."""
    trials = sorted(run_scores.needed_trials(run), key=lambda each: each.digest is not None)
    return {trial.key.task: trial.digests for trial in trials}


def _is_one_task(versions: list[TaskDigests]) -> bool:
    return not any(a.differ_from(b) for a, b in itertools.combinations(set(versions), 2))


def _ranked(scores: list[RunScore], tallies: list[Tallies]) -> list[RankedRun]:
    """Number the runs, and test each against the next. Equal scores share a rank."""
    places = {score.pass_rate: place for place, score in reversed(list(enumerate(scores, 1)))}
    ranked = [RankedRun(**dict(score), rank=places[score.pass_rate]) for score in scores]
    beaten = 0  # it only moves down, so that the tests grow no faster than the runs
    for place, entry in enumerate(ranked[:-1]):
        if not all(map(run_scores.has_measured_enough, ranked[place : place + 2])):
            continue
        ours, theirs = tallies[place], tallies[place + 1]
        entry.p_value = _p_value(ours, theirs)
        entry.told_apart = entry.p_value <= run_scores.ALPHA
        changes = {key.name: paired.change((theirs[key], ours[key])) for key in ours}
        by_size = sorted(changes, key=lambda name: -abs(changes[name]))
        entry.ahead_on = [name for name in by_size if changes[name] > 0]
        entry.behind_on = [name for name in by_size if changes[name] < 0]
        if entry.told_apart:
            entry.beats = ranked[place + 1].name
            continue
        beaten = max(beaten, place + 2)
        while beaten < len(ranked) and not (
            run_scores.has_measured_enough(ranked[beaten])
            and _p_value(ours, tallies[beaten]) <= run_scores.ALPHA
        ):
            beaten += 1
        entry.beats = ranked[beaten].name if beaten < len(ranked) else None
    return ranked


def _p_value(one: Tallies, other: Tallies) -> float:
    return run_scores.two_sided_p([(one[key], other[key]) for key in one])


def _cheapest_as_good(
    ranked: list[RankedRun], tallies: list[Tallies], expense: Expense
) -> str | None:
    """Find the cheapest run that would meet a baseline gate against the best."""
    amounts = [getattr(run.per_conversation, expense) for run in ranked]
    judged = [n for n, run in enumerate(ranked) if run_scores.has_measured_enough(run)]
    known = [n for n in judged if amounts[n] is not None] if 0 in judged else []
    for place in sorted(known, key=amounts.__getitem__):
        pairs = [(tallies[0][key], tallies[place][key]) for key in tallies[0]]
        is_worse = paired.p_value(pairs) <= run_scores.ALPHA
        if place == 0 or not (is_worse or paired.doubt(pairs, run_scores.ALPHA, 0)):
            return ranked[place].name
    return None


def _obstacles(scored: list[tuple[RunScore, Run]]) -> list[str]:
    found = []
    earlier: dict[str, tuple[str, Conditions]] = {}  # each distinct set, with its first run's name
    for score, run in scored:
        conditions = run.conditions
        # A condition that one run does not state may still differ between two others.
        for better, theirs in earlier.values():
            if unlike := other_conditions(theirs, conditions):
                found.append(f"from {better} to {score.name}, {'; '.join(unlike)}")
                break
        earlier.setdefault(short_digest(conditions), (score.name, conditions))
        if sees_the_solution(run.manifest.tau2_names.agent):
            found.append(f"{score.name} was shown the solution")
        if flag := run.manifest.picked_by:
            found.append(f"{flag} picked the tasks of {score.name} by earlier results")
        if not run_scores.has_measured_enough(score):
            measured = score.trials - score.unmeasured
            found.append(f"{score.name} measured only {measured} of {score.trials} trials")
    return found


def _notices(scored: list[tuple[RunScore, Run]], in_all: int) -> Iterator[str]:
    sizes = {score.name: len(_contents(run)) for score, run in scored}
    if max(sizes.values()) > in_all:
        each = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        yield f"tasks that not all runs have are left out: {each}."
    for score, run in scored:
        if score.unmeasured:
            yield (
                f"{score.name} has {count(score.unmeasured, 'unmeasured trial')} (errored, "
                "skipped or never run), counted as not passed."
            )
        if run.not_needed:
            yield f"{score.name} stopped early, so its scores are estimates."
