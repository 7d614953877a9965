"""Several runs, best first, on the tasks that they share."""

import itertools
from collections.abc import Iterator

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, some_of
from pytest_taubench.analysis import run_scores
from pytest_taubench.analysis.baseline import MAX_UNMEASURED, other_conditions, sees_the_solution
from pytest_taubench.schema.many_runs import RankedRun, Ranking, RunScore
from pytest_taubench.schema.record import TaskDigests
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.run import Run


def rank(runs: list[Run]) -> Ranking:
    runs, notices = run_scores.scored_runs(runs)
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
    return Ranking(
        tasks=len(shared),
        domains=list(dict.fromkeys(key.domain for key in shared)),
        comparable=not reasons,
        reasons=reasons,
        notices=[*notices, *_notices(scored, len(in_all))],
        runs=_ranked(scored, shared),
    )


def _contents(run: Run) -> dict[TaskKey, TaskDigests]:
    """Get each task's digests, from a trial that has them if any does."""
    trials = sorted(run_scores.needed_trials(run), key=lambda each: each.digest is not None)
    return {trial.key.task: trial.digests for trial in trials}


def _is_one_task(versions: list[TaskDigests]) -> bool:
    return not any(a.differ_from(b) for a, b in itertools.combinations(set(versions), 2))


def _ranked(scored: list[tuple[RunScore, Run]], shared: dict[TaskKey, None]) -> list[RankedRun]:
    """Number the runs, and test each against those below it. Equal scores share a rank."""
    rates = [score.pass_rate for score, _ in scored]
    ranked = [
        RankedRun(**dict(score), rank=rates.index(score.pass_rate) + 1) for score, _ in scored
    ]
    tallies = [run_scores.tallies_on(run, shared) for _, run in scored]
    for place, entry in enumerate(ranked):
        for other, theirs in zip(ranked[place + 1 :], tallies[place + 1 :], strict=True):
            p_value = run_scores.two_sided_p([(tallies[place][key], theirs[key]) for key in shared])
            if entry.p_value is None:
                entry.p_value, entry.told_apart = p_value, p_value <= run_scores.ALPHA
            if p_value <= run_scores.ALPHA:
                entry.beats = other.name
                break
    return ranked


def _obstacles(scored: list[tuple[RunScore, Run]]) -> list[str]:
    found = []
    for position, (score, run) in enumerate(scored):
        # A condition that one run does not state may still differ between two others.
        for better, other in scored[:position]:
            if unlike := other_conditions(other.conditions, run.conditions):
                found.append(f"from {better.name} to {score.name}, {'; '.join(unlike)}")
                break
        if sees_the_solution(run.manifest.tau2_names.agent):
            found.append(f"{score.name} was shown the solution")
        if flag := run.manifest.picked_by:
            found.append(f"{flag} picked the tasks of {score.name} by earlier results")
        if score.unmeasured > MAX_UNMEASURED * score.trials:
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
