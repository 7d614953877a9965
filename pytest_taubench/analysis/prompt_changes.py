"""How the agent's system prompts and tool schemas differ from a baseline's, task by task."""

import difflib
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator

from pytest_taubench._util.secrets import scrub
from pytest_taubench.llm.exchange import tool_name
from pytest_taubench.schema.prompts import (
    KIND_IN_WORDS,
    PromptChange,
    PromptKind,
    PromptTexts,
    of_kind,
)
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.run import Run

_MOST_CHANGES = 5  # of each kind
_MOST_PAIRS = 500
_MOST_LINES = 400
_MOST_COMPARED = 5000  # lines, since difflib's time can grow with their square

# Of the baseline's text and this run's. One that has no counterpart is paired with None.
_Names = tuple[str | None, str | None]


def prompt_changes(baseline: Run, run: Run) -> list[PromptChange]:
    """List the changes that touch the most tasks."""
    before, now = _by_task(baseline.measured), _by_task(run.records.values())
    shared = [(before[key], now[key]) for key in before if key in now]
    changes = list(_policy_changes(baseline, run))
    of_policies = {_edits(change) for change in changes}
    for kind in KIND_IN_WORDS:
        pairs = _changed([(of_kind(kind, old), of_kind(kind, new)) for old, new in shared])
        alike: dict[str, PromptChange] = {}  # as one edit is, in several domains' prompts
        for names, tasks in pairs.most_common(_MOST_PAIRS):
            texts = baseline.prompt_texts(filter(None, names[:1])) | run.prompt_texts(
                filter(None, names)
            )
            change = PromptChange(kind=kind, tasks=0, diff=_diff(kind, names, texts))
            if _edits(change) not in of_policies:
                alike.setdefault(_edits(change), change).tasks += tasks
        changes += sorted(alike.values(), key=lambda each: -each.tasks)[:_MOST_CHANGES]
    return changes


def _policy_changes(baseline: Run, run: Run) -> Iterator[PromptChange]:
    before = baseline.manifest.dataset.own_domain_details
    for domain, now in run.manifest.dataset.own_domain_details.items():
        if lines := _of_texts(scrub(before.get(domain, now).policy), scrub(now.policy)):
            tasks = len({trial.task for trial in run.plan if trial.domain == domain})
            yield PromptChange(kind="policy", tasks=tasks, diff=_shortened(lines))


def _edits(change: PromptChange) -> str:
    return "\n".join(line for line in change.diff or () if line.startswith(("+", "-")))


def _by_task(trials: Iterable[TrialRecord]) -> dict[TaskKey, list[str]]:
    names: dict[TaskKey, list[str]] = {}
    for trial in sorted(trials, key=lambda each: each.key):
        if trial.prompts:
            key = trial.key.task
            names[key] = list(dict.fromkeys([*names.get(key, ()), *trial.prompts]))
    return names


def _changed(by_task: list[tuple[list[str], list[str]]]) -> Counter[_Names]:
    """Pair the texts that changed. One that both runs have, in any task, is no change."""
    before = {name for old, _ in by_task for name in old}
    now = {name for _, new in by_task for name in new}
    pairs: Counter[_Names] = Counter()
    for old, new in by_task:
        gone = [name for name in old if name not in now]
        added = [name for name in new if name not in before]
        pairs.update(itertools.zip_longest(gone, added))
    return pairs


def _diff(kind: PromptKind, names: _Names, texts: PromptTexts) -> list[str] | None:
    if any(name and name not in texts for name in names):
        return None
    before, now = (texts[name] if name else "" for name in names)
    lines = _of_texts(before, now) if kind == "system" else _of_tools(before, now)
    return _shortened(lines) or ["@@ only in order, in line endings, or too far down to compare @@"]


def _shortened(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    if more <= 0:
        return lines
    return [*lines[:_MOST_LINES], f"@@ {more:,} more lines; the texts are in the run folder @@"]


def _of_texts(before: str, now: str) -> list[str]:
    old, new = (text.splitlines()[:_MOST_COMPARED] for text in (before, now))
    return list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:]  # without the files' names


def _of_tools(before: str, now: str) -> list[str]:
    old, new = _by_name(before), _by_name(now)
    return [
        f"@@ {name} @@" if line.startswith("@@") else line
        for name in old | new
        for line in _of_texts(old.get(name, ""), new.get(name, ""))
    ]


def _by_name(text: str) -> dict[str, str]:
    schemas = json.loads(text or "[]")
    return {
        tool_name(schema): json.dumps(schema, indent=2, ensure_ascii=False)
        for schema in (schemas if isinstance(schemas, list) else [schemas])
    }
