"""The values of the options that gate a run or bound its spending."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import money
from pytest_taubench.config import values

if TYPE_CHECKING:  # this loads in everybody's test run
    from pytest_taubench.schema.task import TaskKey


@dataclass(frozen=True)
class Threshold:
    scope: str | None  # a domain, or a task by its test id, in lower case; None for the whole run
    k: int | None  # None for the pass rate
    value: float

    def __str__(self) -> str:
        return f"{self.name}={self.value}"

    @property
    def name(self) -> str:
        score = f"pass^{self.k}" if self.k else "pass_rate"
        return f"{self.scope}:{score}" if self.scope else score

    def covers(self, task: "TaskKey") -> bool:
        return self.scope in (None, task.domain.lower()) or self.names(task)

    def names(self, task: "TaskKey") -> bool:
        return self.scope == task.name.lower()


@dataclass(frozen=True)
class Budget:
    amount: float
    in_tokens: bool

    def __str__(self) -> str:
        return f"{self.amount:,.0f} tokens" if self.in_tokens else money(self.amount)


def thresholds(name: str, given: Any) -> tuple[Threshold, ...]:
    if isinstance(given, dict):
        given = [f"{target}={value}" for target, value in given.items()]
    if comma := re.search(r"(?<![\d.^])\d+,\d+(?![\d.])", str(given)):
        raise Refusal(f"{name} takes a decimal point: write {comma[0].replace(',', '.')}.")
    return tuple(_threshold(name, entry) for entry in values.words(name, given, ","))


def _threshold(name: str, entry: str) -> Threshold:
    target, _, value = entry.rpartition("=")
    scope, k = None, None
    for part in map(str.strip, target.lower().split(":")):
        if power := re.fullmatch(r"pass\^(\d{1,9})", part):
            k = values.integer("the k of pass^k", power[1], 1, 100)
        elif part not in ("", "pass_rate", "overall", "all"):
            if scope or re.match(r"pass\W|mean.reward", part):
                raise Refusal(f"{name} {entry!r} must read [DOMAIN or TASK:][pass^K]=SHARE.")
            scope = part
    return Threshold(scope, k, values.share(name, value))


def count_or_percentage(name: str, given: Any) -> str:
    """Check a count or a percentage, and keep it as text until the plan's size is known."""
    written = str(given).strip()
    count_out_of(name, written, 0)
    return written


def count_out_of(name: str, written: str, total: int) -> int:
    if written.endswith("%"):
        return int(values.share(name, written) * total + 1e-9)
    return values.integer(name, written, 0, 10_000_000)


def tolerance(name: str, given: Any) -> float:
    share = values.share(name, given)
    if share == 1:
        raise Refusal(f"a {name} of 1 would accept any drop. For one point, write 1%.")
    return share


def alpha(name: str, given: Any) -> float:
    share = values.share(name, given)
    if not 0 < share <= 0.5:
        raise values.invalid(name, "above 0 and at most 0.5", share)
    return share


def budget(name: str, given: Any) -> Budget:
    written = re.sub(r"[\s_]|,(?=\d{3}(?!\d))", "", str(given).lower())
    if found := re.fullmatch(rf"({values.NUMBER})([kmb]?)-?tokens?", written):
        scale = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}[found[2]]
        return Budget(values.positive_number(name, found[1]) * scale, in_tokens=True)
    if found := re.fullmatch(rf"\$({values.NUMBER})|({values.NUMBER})-?usd", written):
        return Budget(values.positive_number(name, found[1] or found[2]), in_tokens=False)
    raise values.invalid(name, "an amount with its unit, such as 25usd or 5M-tokens", given)
