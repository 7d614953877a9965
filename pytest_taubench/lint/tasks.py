"""Every check, on each task of a plan."""

import functools
from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, describe_exception
from pytest_taubench.data.digests import task_digests
from pytest_taubench.engine.domains.gold import GoldRun
from pytest_taubench.engine.domains.registered import RegisteredDomain
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.repeatability import (
    Effect,
    gold_trace,
    unrepeatable_tools,
    why_unrepeatable,
)
from pytest_taubench.lint.arguments import ArgumentCheck
from pytest_taubench.lint.backends import BackendGold, check_backend
from pytest_taubench.lint.findings import Finding
from pytest_taubench.runner.planning.own_domains import ungradable_tasks
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.runner.planning.scripted_trials import (
    script_passes,
    trial_without_models,
)
from pytest_taubench.schema.definition import (
    Definitions,
    criteria,
    reward_basis,
    unsayable,
    why_unsayable,
)
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.record import TaskDigests
from pytest_taubench.schema.task import TaskKey

# Each list of criteria, and the kinds of reward under which it counts.
_COUNTS_UNDER = {
    "actions": ("DB", "ACTION"),
    "env_assertions": ("ENV_ASSERTION",),
    "communicate_info": ("COMMUNICATE",),
    "nl_assertions": ("NL_ASSERTION",),
}


def lint(plan: Plan) -> list[Finding]:
    engine, definitions = plan.prepared_engine(), plan.selection.definitions
    for domain in plan.selection.domains:
        engine.check(domain, [])  # a domain that cannot be built is no fault of its tasks
    arguments = ArgumentCheck(plan.data, solo=plan.settings.solo_mode)
    findings = list(_duplicates(definitions))
    domains, is_parallel = plan.selection.domains, plan.settings.concurrency > 1
    ungraded = ungradable_tasks(plan, domains, is_parallel=is_parallel)
    findings += [Finding(task, *flaw) for task, flaw in ungraded.items()]
    unrepeatable = _unrepeatable(engine, definitions)
    for task, definition in definitions.items():
        if task in unrepeatable:
            findings.append(Finding(task, "unrepeatable", why_unrepeatable(unrepeatable[task])))
        elif task not in ungraded:
            findings += _check_task(engine, task, definition, arguments)
    for domain in domains:
        if backend := engine.backends.get(domain.name):
            findings += check_backend(backend, plan.selection.definitions_in(domain))
    places: dict[object, int] = {task: place for place, task in enumerate(definitions)}
    return sorted(dict.fromkeys(findings), key=lambda finding: places.get(finding.about, -1))


def _duplicates(definitions: Definitions) -> Iterator[Finding]:
    firsts: dict[tuple[str, TaskDigests], TaskKey] = {}
    for task, definition in definitions.items():
        first = firsts.setdefault((task.domain, task_digests(definition)), task)
        if first != task:
            yield Finding(
                task, "duplicate", f"it is a duplicate of {first.name}, apart from its id."
            )


def _unrepeatable(engine: Engine, definitions: Definitions) -> dict[TaskKey, str]:
    def trace(task: TaskKey) -> list[Effect]:
        try:
            with trial_without_models(engine, task, definitions[task]).entered() as trial:
                return gold_trace(trial)
        except Exception:  # it cannot start, which `_check_task` reports
            return []

    tasks = [task for task in definitions if _is_in_tau2s_classes(engine, task)]
    return unrepeatable_tools({task: functools.partial(trace, task) for task in tasks})


def _is_in_tau2s_classes(engine: Engine, task: TaskKey) -> bool:
    return not domain_named(task.domain).is_standard and task.domain not in engine.backends


def _check_task(
    engine: Engine, task: TaskKey, definition: Json, arguments: ArgumentCheck
) -> list[Finding]:
    try:
        engine.check(domain := domain_named(task.domain), [definition])
        if not domain.is_standard and isinstance(own := engine.own(domain), RegisteredDomain):
            own.check_calls([definition], even_in_a_fork=True)
    except Refusal as refusal:
        return [Finding(task, "cannot-start", str(refusal))]
    findings = list(filter(None, [check_criteria(task, definition)]))
    findings += [Finding(task, "unsayable", why_unsayable(each)) for each in unsayable(definition)]
    backend = engine.backends.get(task.domain)
    if backend and (written := backend.written(definition)) and written.draft is not None:
        findings.append(Finding(task, "draft", f"it is a draft. {written.draft}"))
    with trial_without_models(engine, task, definition).entered() as trial:
        try:
            gold = BackendGold(backend, definition) if backend else GoldRun(trial)
        except Exception as error:
            text = f"its initial state cannot be set up: {describe_exception(error)}"
            return [*findings, Finding(task, "cannot-start", text)]
        findings += [
            Finding(task, "gold-write-fails", f"its gold write {step.name} fails: {step.output}")
            for step in gold.steps
            if step.writes and step.failed
        ]
        if any(finding.is_error for finding in findings):  # what follows would only be its echo
            return findings
        unsupplied = list(arguments.of(task, definition, gold))
    if script_passes("idle", engine, task, definition):
        findings.append(Finding(task, "idle-passes", "idle passes it, by doing nothing."))
    elif gold.steps and not backend and not script_passes("oracle", engine, task, definition):
        flags = f"--taubench-category={task.domain} --taubench-task={task.name}"
        text = (
            f"its gold actions do not pass it. To see why: pytest {flags} --taubench-model=oracle"
        )
        findings.append(Finding(task, "oracle-fails", text))
    return findings + unsupplied


def check_criteria(task: TaskKey, definition: Json) -> Finding | None:
    given, basis = criteria(definition), reward_basis(definition)
    stated = [name for name in _COUNTS_UNDER if given.get(name)]
    if given.get("actions") == [] and "DB" in basis:
        stated.append("actions")  # which says that the database must not change
    if not stated:
        text = (
            f"it has no criteria, so any conversation passes. Give it {' or '.join(_COUNTS_UNDER)}."
        )
        return Finding(task, "no-criteria", text)
    uncounted = [name for name in stated if not set(_COUNTS_UNDER[name]) & set(basis)]
    if uncounted == stated:
        return Finding(
            task, "nothing-counts", f"none of its criteria count: {_why(uncounted, basis)}"
        )
    if "actions" in uncounted and "env_assertions" in set(stated) - set(uncounted):
        uncounted.remove("actions")  # they are the way to the state that is asserted
    if uncounted:
        return Finding(task, "uncounted-criteria", _why(uncounted, basis))
    return None


def _why(uncounted: list[str], basis: list[str]) -> str:
    wanted = ", ".join(_COUNTS_UNDER[name][0] for name in uncounted)
    return (
        f"its {' and '.join(uncounted)} do not count towards its reward. "
        f"Add {wanted} to its reward_basis, which is [{', '.join(basis)}]."
    )
