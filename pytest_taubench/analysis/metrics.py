"""A report's figures as one flat dictionary, which is what experiment trackers take."""

import re

from pytest_taubench.schema.report import Report, Summary
from pytest_taubench.schema.usage import total_requests, total_tokens

Figures = dict[str, float | None]

_OF_A_SUMMARY = {
    *("pass_rate", "mean_reward", "floor", "cost", "seconds"),
    *("planned", "tasks", "passed", "failed", "errors", "skipped", "missing", "not_needed"),
}


def metrics(report: Report) -> dict[str, float]:
    """Leave out what is unknown, since a tracker would plot a 0."""
    figures = _of_summary(report.summary) | {"cut_short": int(report.is_cut_short)}
    if report.gate:
        figures["gate_met"] = int(report.gate.met)
    if report.comparison:
        compared = report.comparison.model_dump(include={"before", "now", "change", "p_value"})
        figures |= _under("comparison", compared)
    for domain, summary in report.domains.items():
        figures |= _under(f"domains/{_plain(domain)}", _of_summary(summary))
    for role, used in report.summary.usage.items():
        if not used.is_unseen:
            figures |= _under(f"usage/{_plain(role)}", used.model_dump())
    figures |= _under("origins", dict(report.origins.by_party))
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}


def _of_summary(summary: Summary) -> Figures:
    low, high = summary.interval
    return {
        **summary.model_dump(include=_OF_A_SUMMARY),
        "interval_low": low,
        "interval_high": high,
        **{f"pass_hat_{k}": value for k, value in summary.pass_hat_k.items()},
        **{f"pass_at_{k}": value for k, value in summary.pass_at_k.items()},
        "requests": total_requests(summary.usage),
        "tokens": total_tokens(summary.usage),
    }


def _under(prefix: str, figures: Figures) -> Figures:
    return {f"{prefix}/{name}": value for name, value in figures.items()}


def _plain(name: str) -> str:
    """Keep to the characters that trackers take in a name."""
    return re.sub(r"[^\w-]", "_", name)
