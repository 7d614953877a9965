"""`taubench tasks`: list the tasks, or look one up."""

import argparse
import textwrap
from collections.abc import Iterator
from typing import Any

from pytest_taubench._plugin.dry_run import Setup, with_setup
from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import LONGEST_LINE, compact, one_line, printable
from pytest_taubench.config.options import given_flags
from pytest_taubench.data.selection import task_name_in
from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.schema.definition import (
    criteria,
    gold_actions,
    reward_basis,
    scenario_in_prose,
)
from pytest_taubench.schema.task import TrialKey


def run(options: argparse.Namespace) -> int:
    return with_setup(given_flags(options), lambda setup: _list(setup, options.ids), or_bare=True)


def _list(setup: Setup, ids: list[str]) -> int:
    flags: dict[str, object] = {"sample_ids": list(map(task_name_in, ids))} if ids else {}
    if not setup.chooses_tasks:
        engine = find_engine()
        flags["category"] = engine.standard_domains if ids else engine.default_domains
    settings = setup.settings(flags)
    try:
        prefers_own = setup.has_own_domains and not setup.chooses_tasks
        selection = Plan(settings, setup.user_code, prefers_own_domains=prefers_own).selection
    except Refusal:
        if not (prefers_own and ids):
            raise
        selection = setup.plan(settings).selection  # they may be a standard domain's
    for trial in selection.unsharded:
        definition = selection.definition(trial)
        if ids:
            print(printable("\n".join(_details(trial, definition))), end="\n\n")
        else:
            gist = one_line(_gist(trial, definition), 100)
            print(f"{trial.task_name:28} {trial.sample_id:36} {gist}")
    return 0


def _gist(trial: TrialKey, definition: Json) -> str:
    if trial.short_id != trial.task_id:
        return trial.task_id
    instructions = definition["user_scenario"]["instructions"]
    return str(instructions["reason_for_call"] if isinstance(instructions, dict) else instructions)


def _details(trial: TrialKey, definition: Json) -> Iterator[str]:
    graded = criteria(definition)
    sections: dict[str, Any] = {
        "purpose": (definition.get("description") or {}).get("purpose"),
        **scenario_in_prose(definition, with_ticket=True),
        "reward basis": ", ".join(reward_basis(definition)),
        "gold actions": [
            f"{each.get('requestor', 'assistant')}: {each['name']} "
            + compact(each["arguments"], LONGEST_LINE)
            for each in gold_actions(definition)
        ],
        "must be communicated": graded.get("communicate_info"),
        "assertions for the judge": graded.get("nl_assertions"),
        "assertions on the end state": [
            f"{each['func_name']} {compact(each['arguments'], LONGEST_LINE)}"
            for each in graded.get("env_assertions") or []
        ],
    }
    yield f"{trial.task_name}  (task {trial.task_id}, sample {trial.sample_id})"
    for title, content in sections.items():
        if content:
            text = "\n".join(content) if isinstance(content, list) else str(content).strip()
            yield f"{title}:\n{textwrap.indent(text, '    ')}"
