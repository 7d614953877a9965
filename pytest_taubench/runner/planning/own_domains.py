"""What playing the gold actions of a team's own domains shows, before anything is spent."""

import functools

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.backends.script import Script
from pytest_taubench.backends.states.digests import end_state_digests
from pytest_taubench.backends.states.tables import plain, without_shared_rows
from pytest_taubench.backends.survey import Flaw
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.domains.registered import unseen_writes
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.explain.state_diff import gold_states
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.runner.planning.scripted_trials import trial_without_models
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.own_domain import EndStateDigests, OwnDomainInfo
from pytest_taubench.schema.task import TaskKey


def ungradable_tasks(
    plan: Plan, domains: list[Domain], *, is_parallel: bool
) -> dict[TaskKey, Flaw]:
    """Find the tasks of these domains whose reward would say nothing of the agent, with the fix."""
    engine = plan.prepared_engine()
    found: dict[TaskKey, Flaw] = {}
    for domain in (each for each in domains if not each.is_standard):
        own, chosen = engine.own(domain), plan.selection.definitions_in(domain)
        flaws: dict[str, Flaw] = {}
        if isinstance(own, BackendDomain):
            flaws = own.flaws(chosen, is_parallel=is_parallel)
        elif plan.source.is_live:
            new_trial = functools.partial(_new_trial, engine, domain)
            unseen = unseen_writes(own.definitions(plan.settings.task_split), new_trial)
            ids = (task["id"] for task in chosen)
            flaws = {name: Flaw("unseen-write", unseen[name]) for name in ids if name in unseen}
        found |= {TaskKey(domain.name, task_id): flaw for task_id, flaw in flaws.items()}
    return found


def require_gradable(plan: Plan, *, is_parallel: bool) -> None:
    """Refuse own tasks that cannot be graded. A fork's must score as they do there."""
    for task, flaw in ungradable_tasks(plan, plan.own_domains, is_parallel=is_parallel).items():
        raise Refusal(f"{task.name} cannot be graded: {flaw.text}")


def drafts_among(plan: Plan) -> list[str]:
    return [
        TaskKey(domain.name, task["id"]).name
        for domain in plan.own_domains
        if (backend := plan.engine.backends.get(domain.name))
        for task in plan.selection.definitions_in(domain)
        if (written := backend.written(task)) and written.draft is not None
    ]


def describe_own_domain(plan: Plan, domain: Domain) -> OwnDomainInfo:
    engine = plan.prepared_engine()
    own, end_states = engine.own(domain), {}
    for task in plan.selection.definitions_in(domain):
        if isinstance(own, BackendDomain):
            end_states[task["id"]] = own.survey(task).end_state
        elif (end_state := _end_state(engine, domain, task)) is not None:
            end_states[task["id"]] = end_state
    ids = [trial.task_id for trial in plan.selection.available if trial.domain == domain.name]
    return OwnDomainInfo(policy=own.policy, tasks=ids, end_states=end_states)


def _end_state(engine: Engine, domain: Domain, definition: Json) -> EndStateDigests | None:
    try:
        trial = _new_trial(engine, domain, definition)
        with trial.entered():
            before, after = gold_states(trial)
    except Exception:  # its trials will say why it cannot be set up
        return None
    start, end = (
        plain(each, str)
        for each in without_shared_rows([dict(before.items()), dict(after.items())])
    )
    return end_state_digests(start, end, end, Script.of_gold(trial.definition).words)


def _new_trial(engine: Engine, domain: Domain, definition: Json) -> TrialContext:
    return trial_without_models(engine, TaskKey(domain.name, definition["id"]), definition)
