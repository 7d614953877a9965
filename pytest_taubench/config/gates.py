"""The settings that decide a run's verdict, and its budget."""

import re
from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import money
from pytest_taubench.config import values

GATE_KEYS = (
    "fail_under",
    "allow_errors",
    "baseline",
    "baseline_tolerance",
    "baseline_alpha",
    "accept_baseline",
)


@dataclass(frozen=True)
class Threshold:
    domain: str | None
    k: int | None  # None for the pass rate
    value: float

    @property
    def name(self) -> str:
        score = f"pass^{self.k}" if self.k else "pass_rate"
        return f"{self.domain}:{score}" if self.domain else score


@dataclass(frozen=True)
class Gates:
    thresholds: tuple[Threshold, ...] = ()
    allow_errors: str = "0"
    baseline: str | None = None
    tolerance: float = 0.0
    alpha: float = 0.05
    accept_baseline: bool = False

    def __bool__(self) -> bool:
        return bool(self.thresholds or self.baseline)

    def allowed_errors(self, planned: int) -> int:
        if self.allow_errors.endswith("%"):
            return int(values.share("allow_errors", self.allow_errors) * planned + 1e-9)
        return values.integer("allow_errors", self.allow_errors, 0, 10_000_000)

    def public(self) -> Json:
        """The config keys that `parse_gates` reads back."""
        return {
            "fail_under": [f"{each.name}={each.value}" for each in self.thresholds] or None,
            "allow_errors": self.allow_errors,
            "baseline": self.baseline,
            "baseline_tolerance": self.tolerance,
            "baseline_alpha": self.alpha,
            "accept_baseline": self.accept_baseline,
        }


def parse_gates(config: Json) -> Gates:
    given = {key: value for key, value in config.items() if value is not None}
    gates = Gates(
        _thresholds(given["fail_under"]) if "fail_under" in given else (),
        str(given.get("allow_errors", 0)).strip(),
        values.text("baseline", given["baseline"]) if "baseline" in given else None,
        values.share("baseline_tolerance", given.get("baseline_tolerance", 0)),
        values.share("baseline_alpha", given.get("baseline_alpha", 0.05)),
        values.switch("accept_baseline", given.get("accept_baseline", False)),
    )
    gates.allowed_errors(0)
    if not 0 < gates.alpha <= 0.5:
        raise values.invalid("baseline_alpha", "above 0 and at most 0.5", gates.alpha)
    if gates.tolerance == 1:
        raise Refusal("a baseline_tolerance of 1 would accept any drop. For one point, write 1%.")
    return gates


def _thresholds(given: Any) -> tuple[Threshold, ...]:
    if isinstance(given, dict):
        given = [f"{name}={value}" for name, value in given.items()]
    if comma := re.search(r"(?<![\d.^])\d+,\d+(?![\d.])", str(given)):
        raise Refusal(f"fail_under takes a decimal point: write {comma[0].replace(',', '.')}.")
    found = []
    for entry in values.words("fail_under", given, ","):
        target, _, value = entry.rpartition("=")
        domain, k = None, None
        for part in map(str.strip, target.lower().split(":")):
            if power := re.fullmatch(r"pass\^(\d{1,9})", part):
                k = values.integer("the k of pass^k", power[1], 1, 100)
            elif part not in ("", "pass_rate", "overall", "all"):
                if domain or re.match(r"pass\W|mean.reward", part):
                    raise Refusal(f"fail_under {entry!r} must read [DOMAIN:][pass^K]=SHARE.")
                domain = part
        found.append(Threshold(domain, k, values.share("fail_under", value)))
    return tuple(found)


@dataclass(frozen=True)
class Budget:
    amount: float
    in_tokens: bool

    def __str__(self) -> str:
        return f"{self.amount:,.0f} tokens" if self.in_tokens else money(self.amount)


def parse_budget(given: Any) -> Budget:
    written = re.sub(r"[\s_]|,(?=\d{3}(?!\d))", "", str(given).lower())
    if found := re.fullmatch(rf"({values.NUMBER})([kmb]?)-?tokens?", written):
        scale = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}[found[2]]
        return Budget(values.number("budget", found[1], zero=False) * scale, in_tokens=True)
    if found := re.fullmatch(rf"\$({values.NUMBER})|({values.NUMBER})-?usd", written):
        return Budget(values.number("budget", found[1] or found[2], zero=False), in_tokens=False)
    raise values.invalid("budget", "an amount with its unit, such as 25usd or 5M-tokens", given)
