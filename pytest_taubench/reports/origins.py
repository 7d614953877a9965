"""Where failures began, and what a rewind made of them, in words."""

from pytest_taubench._util.text import count, some_of
from pytest_taubench.reports.usage import usage_in_words
from pytest_taubench.schema.explanation import Origin, OriginKind, OriginParty
from pytest_taubench.schema.report import OriginGroup, Report, Rewind
from pytest_taubench.schema.usage import total_tokens

_DOING: dict[OriginParty, str] = {
    "agent": "the agent's doing",
    "simulator": "the simulator's doing",
    "task": "the task's fault",
    "server": "the server's doing",
    "unknown": "party unknown",
}
_HOW: dict[OriginKind, str] = {
    "wrong_value": "a wrong value",
    "unexpected_call": "a call that should not be made",
    "wrong_order": "calls in the wrong order",
    "refused": "a request refused or given up",
    "dropped": "a call left out",
    "never_raised": "a request that never came up",
    "call_as_text": "a tool call that arrived as text",
    "call_withheld": "a call that was not passed on",
    "wrong_answer": "a wrong answer",
    "no_answer": "an answer never given",
    "judged_unmet": "an assertion that the judge found unmet",
    "truncated": "a reply cut off by its token limit",
    "ended_early": "an early ending",
    "never_ended": "no ending",
    "loop": "a loop",
    "failed_calls": "too many failed calls",
    "faulty_reply": "an unusable reply",
    "faulty_task": "a flaw in the task",
    "unknown": "not known",
}


def whose(party: OriginParty) -> str:
    return _DOING.get(party, party)


def in_words(origin: Origin) -> str:
    return f"turn {origin.turn} ({whose(origin.party)}): {origin.reason}"


def how_it_began(group: OriginGroup) -> str:
    how = _HOW.get(group.kind, group.kind)
    return f"{how}: {group.tool}" if group.tool else how


def facts(report: Report) -> list[str]:
    if not (by_party := report.origins.by_party):
        return []
    line = f"failures by party: {', '.join(f'{party} {n}' for party, n in by_party.items())}"
    is_all_the_agents = list(by_party) == ["agent"]
    return [line if is_all_the_agents or report.rewind else f"{line}. Each counts as a failure."]


def rewind_verdict(rewind: Rewind) -> str:
    failures = rewind.failures
    gone, passed = sum(each.is_gone for each in failures), sum(each.passed for each in failures)
    tries = sum(each.tries for each in failures)
    text = f"rewind: {gone} of {count(len(failures), 'failure')} gone"
    return f"{text} ({passed} of {tries} {'try' if tries == 1 else 'tries'} passed)"


def rewind_remarks(report: Report) -> list[str]:
    if not (rewind := report.rewind):
        return []
    spent = f"it spent {usage_in_words(report.summary.usage)}"
    if total_tokens(rewind.whole_usage):
        spent += f", where the whole conversations took {usage_in_words(rewind.whole_usage)}"
    remarks = [
        spent,
        "a rewind is no score, since a second try may pass by luck. Gate a whole run.",
    ]
    if again := [each.test for each in rewind.failures if each.from_the_start]:
        remarks.insert(0, f"played from the start, as the notes say: {some_of(again, 10)}")
    return remarks
