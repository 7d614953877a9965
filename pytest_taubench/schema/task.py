"""A task's names, and the facts that we read from its definition."""

import functools
import re
from dataclasses import dataclass

from pytest_taubench._util.documents import Json, digest

BANKING = "banking_knowledge"
TELECOM_DOMAINS = ("telecom", "telecom-workflow")
ALL_DOMAINS = ("airline", "retail", "telecom", BANKING)
STANDARD_DOMAINS = ("airline", "retail", *TELECOM_DOMAINS, BANKING)


@dataclass(frozen=True, order=True)
class Task:
    """One trial of one task: the unit that is played, graded and recorded."""

    domain: str
    task_id: str
    trial: int = 0

    @classmethod
    def of(cls, entry: Json) -> "Task":
        return cls(entry["domain"], entry["task_id"], entry["trial"])

    @functools.cached_property
    def sample_id(self) -> str:
        hashed = digest({"domain": self.domain, "task_id": self.task_id})
        return f"taubench_{self.domain}_{hashed[:8]}"

    @property
    def short_id(self) -> str:
        typeable = re.fullmatch(r"[a-z0-9_]{1,32}", self.task_id)
        return self.task_id if typeable else self.sample_id[-8:]

    @property
    def task_name(self) -> str:
        return f"{self.domain}-{self.short_id}"

    @property
    def name(self) -> str:
        """The test's id. The first trial has no suffix, so ids do not depend on the trials."""
        return f"{self.task_name}-trial{self.trial}" if self.trial else self.task_name

    @property
    def aliases(self) -> tuple[str, ...]:
        return self.task_id, self.sample_id, self.short_id, self.task_name

    def identity(self) -> Json:
        return {
            "domain": self.domain,
            "task_id": self.task_id,
            "sample_id": self.sample_id,
            "trial": self.trial,
        }


def criteria(definition: Json) -> Json:
    return definition.get("evaluation_criteria") or {}


def gold_actions(definition: Json) -> list[Json]:
    return criteria(definition).get("actions") or []


def compares_databases(definition: Json) -> bool:
    """With neither list, even an empty one, tau2 reports a match without comparing anything."""
    return any(criteria(definition).get(key) is not None for key in ("actions", "env_assertions"))


def reward_basis(definition: Json) -> list[str]:
    basis = criteria(definition).get("reward_basis")
    return ["DB", "COMMUNICATE"] if basis is None else list(basis)


def judged_assertions(definition: Json) -> list[str]:
    """The natural-language assertions that the reward depends on."""
    if "NL_ASSERTION" not in reward_basis(definition):
        return []
    return criteria(definition).get("nl_assertions") or []
