"""What a run reused, and why it asked for the rest, in words."""

from pytest_taubench._util.text import count, some_of
from pytest_taubench.reports.usage import usage_in_words
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.reuse import Difference, DifferenceKind
from pytest_taubench.schema.roles import role_name
from pytest_taubench.schema.usage import total_requests, total_tokens

_DIFFERENCES_SHOWN = 3
_WHY: dict[DifferenceKind, str] = {
    "not_finished": "the reused run has no result for that trial, which is new or errored",
    "no_requests": "the reused run keeps no requests, as those of 0.1 and 0.2, replays and "
    "scripted agents do not. Record a new one",
    "damaged": "the reused run is damaged",
    "no_version": "the {role}'s model has no version",
    "own_client": "your own agent does not ask its model through `chat` or the gateway",
    "model": "the {role}'s model differs",
    "params": "the {role}'s parameters differ",
    "tools": "the {role}'s tool schemas differ",
    "system": "the {role}'s system prompt differs",
    "message": "before turn {turn}, the {role} sent its model a message that differs",
    "output": "the output of {tool} differs",
    "further_request": "the {role} makes a request that it did not make before",
    "length": "the number of turns differs",
    "reward": "the reward differs",
}


def in_brief(report: Report) -> str:
    """Say how much was reused, for the verdict."""
    if not (report.reuse and (reused := total_requests(report.reuse.saved))):
        return "no reply reused" if report.reuse else ""
    return f"{reused:,} of {reused + total_requests(report.summary.usage):,} replies reused"


def facts(report: Report) -> list[str]:
    if not (reuse := report.reuse):
        return []
    asked, saved = report.summary.usage, reuse.saved
    share = total_tokens(asked) / ((total_tokens(asked) + total_tokens(saved)) or 1)
    return [
        f"conversations reused{f' from {reuse.source}' if reuse.source else ''}: "
        f"{reuse.wholly:,} wholly, {reuse.partly:,} in part, {reuse.not_at_all:,} not at all",
        f"reuse saved {usage_in_words(saved)}",
        f"this run paid for {usage_in_words(asked)}, or {share:.1%} of the tokens",
    ]


def remarks(report: Report) -> list[str]:
    """Name the first differences that most conversations share, and what repeats cannot show."""
    lines = [
        f"{count(each.count, 'conversation')} ({some_of(each.tests, 3)}) "
        f"{'had to ask, since' if each.has_asked else 'asked nothing, but'} {why(each.difference)}"
        for each in (report.reuse.differences if report.reuse else [])[:_DIFFERENCES_SHOWN]
    ]
    if (comparison := report.comparison) and comparison.changed:
        lines.append(
            f"changed since the baseline: {some_of(comparison.changed, 5)}. "
            f"{count(comparison.repeated, 'conversation')} went as before, which tests the change "
            "only on the paths that they took."
        )
    if comparison and comparison.same_agent and comparison.max_drop and report.agent == "own":
        lines.append(
            "your agent's files are as in the baseline. A change in a library or in a service that "
            "it calls shows only where it changes a conversation."
        )
    return lines


def why(difference: Difference) -> str:
    template = _WHY.get(difference.kind, difference.kind)
    role = role_name(difference.role or "")
    text = template.format(role=role, tool=difference.tool, turn=difference.turn)
    if difference.kind == "damaged":
        return f"{text}: {difference.before}"
    excerpts = {"was": difference.before, "is now": difference.now}
    quoted = " and ".join(f"{when} `{each}`" for when, each in excerpts.items() if each)
    return f"{text}: it {quoted}" if quoted else text
