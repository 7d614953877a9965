"""Gold arguments, and facts to be said, that an agent has no way to know."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json, compact
from pytest_taubench.data.fingerprint import files_read
from pytest_taubench.engine.domains.gold import GoldRun
from pytest_taubench.lint.backends import BackendGold
from pytest_taubench.lint.findings import Finding
from pytest_taubench.schema.definition import (
    criteria,
    initial_messages,
    reward_basis,
    scenario_in_prose,
)
from pytest_taubench.schema.domain import domain_named, has_knowledge_base
from pytest_taubench.schema.task import TaskKey

_WORD = re.compile(r"\w+")
_NEEDLESS_IN_A_NUMBER = re.compile(r"(?<=\d),(?=\d{3}\b)|(?<=\d)\.0+\b|(?<=\d\.\d)0\b")
_LOOKUP_KEY = re.compile(r"[#+]?\w(?:[\w@.+-]*\w)?")
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?/\d\d?/\d{4}|[\d,.]+ [a-z]+|\$?[\d,]+\.\d+")
_NAME_OF_AN_ID = re.compile(r"(?i)(?:^|_)(?:ids?|code|pin|number|zip)$")
_MOST_LOOKUPS = 5000
Gold = GoldRun | BackendGold


class ArgumentCheck:
    def __init__(self, data: Path, *, solo: bool) -> None:
        self._data, self._solo = data, solo
        self._searchable: dict[str, set[str]] = {}  # by domain

    def of(self, task: TaskKey, definition: Json, gold: Gold) -> Iterator[Finding]:
        scenario = scenario_in_prose(definition, with_ticket=self._solo)
        told = [*scenario.values(), as_json(initial_messages(definition))]
        known = _words(" ".join([*told, gold.instructions]))
        if gold.can_search:
            known |= _words(as_json(definition.get("initial_state")))
        seen = told
        for step in gold.steps:
            if step.writes or "ACTION" in reward_basis(definition):
                for name, value in _values(step.compared_arguments):
                    if not self._is_supplied(_words(value) - known, task.domain, gold, seen):
                        text = (
                            f"the gold action {step.name} has {name}={compact(value, 60)}, which "
                            "neither the customer's instructions nor any tool's output supplies."
                        )
                        yield Finding(task, "unsupplied-argument", text)
                    known |= _words(value)  # once is enough
            known |= _words(step.output)
            seen.append(step.output)
        # The standard tasks ask for many sums, which no tool gives.
        if "COMMUNICATE" in reward_basis(definition) and not domain_named(task.domain).is_standard:
            for fact in criteria(definition).get("communicate_info") or ():
                if not self._is_supplied(_words(fact) - known, task.domain, gold, seen):
                    text = (
                        f"the agent must say {compact(fact, 60)}, which is not in the policy, the "
                        "customer's instructions, the data or a gold action's output. Unless it "
                        "can be worked out, correct it, or have the judge check it."
                    )
                    yield Finding(task, "unknowable-fact", text)

    def _is_supplied(self, wanted: set[str], domain: str, gold: Gold, seen: list[str]) -> bool:
        if not wanted:
            return True
        if not gold.can_search:
            return _lookups_supply(wanted, gold, seen)
        # What a search would return cannot be tried out, so it might be any record.
        if domain not in self._searchable:
            documents = files_read(self._data, domain) if has_knowledge_base([domain]) else []
            texts = [
                p.read_text("utf-8", "replace") for p in documents if p.parent.name == "documents"
            ]
            self._searchable[domain] = _words(" ".join([gold.databases(), *texts]))
        lacking = wanted - self._searchable[domain]
        return not lacking or lacking <= _words(" ".join(gold.look_up(None)))


def _lookups_supply(wanted: set[str], gold: Gold, seen: list[str]) -> bool:
    """Tell whether the reading tools yield these words, tried on all that is known or turns up."""
    texts, tried = [*seen, *gold.look_up(None)], set[str]()
    for text in texts:  # which grows
        wanted = wanted - _words(text)
        if not wanted:
            return True
        for key in _LOOKUP_KEY.findall(text):
            if key not in tried and len(tried) < _MOST_LOOKUPS:
                tried.add(key)
                texts += gold.look_up(key)
    return False


def _values(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield the values that must come from somewhere. Amounts and dates can be worked out."""
    if isinstance(value, str) and value.startswith("{"):  # as banking passes a tool's arguments
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _values(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, name)
    elif type(value) is int and _NAME_OF_AN_ID.search(name):
        yield name, str(value)
    elif isinstance(value, str) and not _DATE_OR_AMOUNT.fullmatch(value):
        yield name, value


def _words(text: str) -> set[str]:
    """Split text into lower-case words, with an escaped line break counted as a space."""
    even = _NEEDLESS_IN_A_NUMBER.sub("", text.replace("\\n", " "))
    return set(_WORD.findall(even.casefold()))
