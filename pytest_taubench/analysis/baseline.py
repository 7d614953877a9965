"""Whether a baseline is fit to compare a run with."""

from collections import Counter

from pytest_taubench._util.errors import Refusal
from pytest_taubench.analysis.domain_changes import added_and_removed, edited_tasks
from pytest_taubench.analysis.scores import Tally, tally
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.conditions import (
    JUDGE_ID,
    SIMULATOR_ID,
    Conditions,
    changed_tasks,
    conditions,
    differences,
)
from pytest_taubench.store.layout import EXPORTS
from pytest_taubench.store.run import Run

MAX_UNMEASURED = 0.1


def baseline_tallies(baseline: Run) -> dict[TaskKey, Tally]:
    """Count each task's passes. An unmeasured trial is left out, or it would lower the bar."""
    return tally({record.key: record.correct for record in baseline.measured})


def require_fit(baseline: Run, manifest: Manifest, gates: Gates) -> None:
    if flag := baseline.manifest.picked_by:
        raise Refusal(
            f"{baseline.source} cannot be a baseline: {flag} picked its tasks by "
            "their earlier results. Give a run that was made without it."
        )
    planned = {entry.key.task for entry in manifest.plan}
    new = planned & {*edited_tasks(baseline, manifest), *added_and_removed(baseline, manifest)[0]}
    if planned - new and (planned - new).isdisjoint(baseline_tallies(baseline)):
        raise Refusal(f"the baseline {baseline.source} measured none of this run's tasks.")
    is_telling = any(not each.idle_passes for each in manifest.plan if each.key.task not in new)
    if new and not is_telling and not manifest.config.is_lone_shard:  # another may have some left
        raise Refusal(
            f"nothing is left to compare with the baseline {baseline.source}: each of this run's "
            "tasks has been added or edited since, or is passed by doing nothing. Record a new one."
        )
    if not gates.accept_baseline and (found := mismatches(baseline, manifest)):
        raise Refusal(
            f"the baseline {baseline.source} is not like this run: {'; '.join(found)}. "
            "Match its settings, record a new baseline, or give --taubench-accept-baseline to "
            "compare anyway."
        )


def require_another_run(baseline: Run, run: Run) -> None:
    """Refuse a baseline that is this run, whose reused results could never show a drop."""
    folder, source = run.path.resolve(), baseline.path.resolve()
    # No two conversations with a model take the same time to the last digit.
    paid_for = {(each.key, each.seconds) for each in run.records.values() if each.usage}
    is_a_copy = any(t.seconds and (t.key, t.seconds) in paid_for for t in baseline.measured)
    if baseline.manifest.created == run.manifest.created:  # as in a committed one, with no times
        ours = {each.conversation_digest for each in run.records.values()} - {None}
        is_a_copy |= any(each.conversation_digest in ours for each in baseline.measured)
    if source == folder or source.parent == folder / EXPORTS or is_a_copy:
        raise Refusal(
            f"the baseline {baseline.source} is the run in {run.path} itself, so no drop could "
            "show. Give this run another --taubench-out."
        )


def mismatches(baseline: Run, manifest: Manifest) -> list[str]:
    planned = {entry.key.task: entry.digests for entry in manifest.plan}
    added, removed = added_and_removed(baseline, manifest)
    for key in (*added, *edited_tasks(baseline, manifest)):  # which are listed, and not compared
        planned.pop(key, None)
    found = changed_tasks(baseline.manifest.plan, planned)
    found += other_conditions(_binding_conditions(baseline, manifest), conditions(manifest))
    if sees_the_solution(baseline.manifest.tau2_names.agent) != sees_the_solution(
        manifest.tau2_names.agent
    ):
        found += _other_agent(baseline, manifest)
    if baseline.manifest.agent == "own" and manifest.agent == "model":
        # Otherwise a conftest that was moved would leave the gate green for good.
        found.append(
            "it tested your own agent, and this run tests the stock one (check that pytest loads "
            "the conftest.py with pytest_taubench_agent, or that the agent's command is set)"
        )
    trials = [trial for trial in baseline.plan if trial.task in planned]
    held = {trial.task for trial in trials}
    absent = [key for key in planned if key not in held]
    # In a sample, another task takes the place of each that was removed.
    if Counter(key.domain for key in absent) - Counter(key.domain for key in removed):
        found.append(f"it lacks {len(absent)} of this run's tasks, first {absent[0].name}")
    unmeasured = sum(not baseline.is_measured(trial) for trial in trials)
    if unmeasured > MAX_UNMEASURED * len(trials):
        found.append(
            f"{unmeasured} of its {len(trials)} trials errored, were skipped or never ran, "
            f"so it measured only {len(trials) - unmeasured} of {len(trials)}"
        )
    return found


def _binding_conditions(baseline: Run, manifest: Manifest) -> Conditions:
    """Leave out of the baseline's conditions what a team's pull request may change."""
    before, own = baseline.conditions, manifest.dataset.own_domain_details
    free = {f"own_domain:{name}" for name in own} | {f"data:{domain_named(n).folder}" for n in own}
    if own and None in (before.get(JUDGE_ID), conditions(manifest)[JUDGE_ID]):
        free.add(JUDGE_ID)  # no task that both have was judged
    return {key: value for key, value in before.items() if key not in free}


def baseline_notices(baseline: Run, manifest: Manifest) -> list[str]:
    notices = [f"{text}." for text in _other_agent(baseline, manifest)]
    described = baseline.manifest.dataset.own_domain_details
    for domain in manifest.dataset.own_domain_details:
        if domain in baseline.domains and domain not in described:
            notices.append(
                f"the baseline does not hold {domain}'s policy and expected end states, so a "
                "change in those cannot be shown. One that you record now will."
            )
    # A standard domain's files have a fingerprint of their own.
    own = [each for each in baseline.manifest.plan if not domain_named(each.domain).is_standard]
    if any(baseline.is_measured(each.key) and not each.setup_digest for each in own):
        notices.append(
            "the baseline does not say what its tasks' initial states, tickets and assertions "
            "were, so a change in those cannot be seen. Give its run folder instead."
        )
    return notices


def describe_agent(tau2_name: str) -> str:
    if sees_the_solution(tau2_name):
        return f"{tau2_name}, which is shown the solution"
    return tau2_name


def sees_the_solution(tau2_name: str) -> bool:
    return "gt" in tau2_name.split("_")  # as in llm_agent_gt and llm_agent_solo_gt


def other_conditions(before: Conditions, now: Conditions) -> list[str]:
    """Name the differences. litellm's provider prefix on a simulator's id is none."""
    ids = [str(each.get(SIMULATOR_ID)) for each in (before, now)]
    if ids[0].partition("/")[2] == ids[1] or ids[1].partition("/")[2] == ids[0]:
        before = {key: value for key, value in before.items() if key != SIMULATOR_ID}
    return differences(before, now)


def _other_agent(baseline: Run, manifest: Manifest) -> list[str]:
    """Say so if the two runs' agents are of different classes."""
    before, now = baseline.manifest.tau2_names.agent, manifest.tau2_names.agent
    if before in ("", now):
        return []
    return [
        f"the baseline's agent is {describe_agent(before)}, and this run's is {describe_agent(now)}"
    ]
