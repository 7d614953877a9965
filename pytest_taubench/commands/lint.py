"""`taubench lint`: the tasks that cannot measure what they claim to."""

import argparse
from collections import Counter

from pytest_taubench._plugin.dry_run import Setup, with_setup
from pytest_taubench._util.text import count, one_line, whole_line
from pytest_taubench.config.options import flags_by_key, given_flags
from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.lint.findings import Finding
from pytest_taubench.lint.tasks import lint
from pytest_taubench.runner.planning.plan import Plan


def run(options: argparse.Namespace) -> int:
    names_domains = "category" in flags_by_key(options)
    return with_setup(given_flags(options), lambda setup: _lint(_plan(setup, names_domains)))


def _plan(setup: Setup, names_domains: bool) -> Plan:
    """Plan the category or, with none, the conftest's domains or else the engine's."""
    no_model = {"model": "idle", "retrieval_variant": "no_knowledge"}
    settings = setup.settings(no_model)
    if names_domains or settings.category != ("all",) or settings.solo_mode or settings.replay:
        return setup.plan(settings)
    settings = setup.settings(no_model | {"category": find_engine().default_domains})
    return Plan(settings, setup.user_code, prefers_own_domains=True)


def _lint(plan: Plan) -> int:
    findings = lint(plan)
    warnings = [finding for finding in findings if not finding.is_error]
    errors = [finding for finding in findings if finding.is_error]
    for finding in (*warnings, *errors):  # the worst last, where a terminal shows them
        kind = "error" if finding.is_error else "warning"
        print(
            f"{kind:8}{one_line(finding.task.name)} [{finding.rule}] {one_line(finding.text, 600)}"
        )
    selection = plan.selection
    checked = f"{count(len(selection.definitions), 'task')} of {', '.join(selection.domain_names)}"
    print(whole_line(f"{checked}: {_counted(errors, 'error')}, {_counted(warnings, 'warning')}"))
    return 1 if errors else 0


def _counted(findings: list[Finding], noun: str) -> str:
    by_rule = ", ".join(f"{rule} {n}" for rule, n in Counter(f.rule for f in findings).items())
    return count(len(findings), noun) + (f" ({by_rule})" if findings else "")
