"""`taubench lint`: the tasks that cannot measure what they claim to."""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import get_args

from pytest_taubench._plugin.dry_run import Setup, with_setup
from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import write_json
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench._util.text import count, one_line, whole_line
from pytest_taubench.config.options import flags_by_key, given_flags
from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.lint.findings import Finding, Level
from pytest_taubench.lint.tasks import lint
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.errors import writing


def run(options: argparse.Namespace) -> int:
    names_domains = "category" in flags_by_key(options)
    return with_setup(
        given_flags(options), lambda setup: _lint(_plan(setup, names_domains), options.json)
    )


def _plan(setup: Setup, names_domains: bool) -> Plan:
    """Plan the category or, with none, the conftest's domains or else the engine's."""
    no_model = {"model": "idle", "retrieval_variant": "no_knowledge"}
    settings = setup.settings(no_model)
    if names_domains or settings.category != ("all",) or settings.solo_mode or settings.replay:
        return setup.plan(settings)
    settings = setup.settings(no_model | {"category": find_engine().default_domains})
    return Plan(settings, setup.user_code, prefers_own_domains=True)


def _lint(plan: Plan, json_path: Path | None) -> int:
    findings, selection = lint(plan), plan.selection
    by_level = {level: [f for f in findings if f.level == level] for level in get_args(Level)}
    errors, warnings = by_level["error"], by_level["warning"]
    document = {
        "domains": selection.domain_names,
        "tasks": len(selection.definitions),
        "errors": len(errors),
        "warnings": len(warnings),
        "findings": [_as_json(finding, plan) for finding in findings],
    }
    if json_path == Path("-"):
        print(json.dumps(scrub_json(document), indent=2))
        return 1 if errors else 0
    if json_path:
        with writing(json_path):
            write_json(json_path, document)
    for finding in (*by_level["note"], *warnings, *errors):  # the worst last, where it is seen
        name, text = one_line(finding.about.name), one_line(finding.text, 600)
        print(f"{finding.level:8}{name} [{finding.rule}] {text}")
    checked = f"{count(len(selection.definitions), 'task')} of {', '.join(selection.domain_names)}"
    print(whole_line(f"{checked}: {_counted(errors, 'error')}, {_counted(warnings, 'warning')}"))
    return 1 if errors else 0


def _as_json(finding: Finding, plan: Plan) -> Json:
    task = finding.about if isinstance(finding.about, TaskKey) else None
    domain = task.domain if task else finding.about.name
    backend = plan.engine.backends.get(domain)
    written = backend.tasks.get(task.task_id) if backend and task else None
    return {
        "level": finding.level,
        "rule": finding.rule,
        "domain": domain,
        "task_id": task and task.task_id,
        "test": task and task.name,
        "file": written and written.place.file,
        "line": written and written.place.line,
        "text": finding.text,
    }


def _counted(findings: list[Finding], noun: str) -> str:
    by_rule = ", ".join(f"{rule} {n}" for rule, n in Counter(f.rule for f in findings).items())
    return count(len(findings), noun) + (f" ({by_rule})" if findings else "")
