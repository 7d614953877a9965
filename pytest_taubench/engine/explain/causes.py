"""Why a conversation failed, from its checks and the differences in its end state."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
from pytest_taubench.engine.explain import early_endings
from pytest_taubench.engine.explain.actions import paired_actions, party
from pytest_taubench.engine.explain.mistakes import (
    REORDERED,
    Mistake,
    find_mistakes,
    gold_with,
    with_responsible_call,
)
from pytest_taubench.schema.record import GRADED_ENDINGS, tool_calls
from pytest_taubench.schema.task import compares_databases, gold_actions, reward_basis

CALL_AS_TEXT = "the agent wrote a tool call as plain text"
_MAX_DIFFERENCES = 50
_LOOKS_LIKE_A_CALL = re.compile(
    r"<\|?tool_call|\[TOOL_CALLS\]|<function[= _]|<invoke |<\|python_tag"
    r'|"name"\s*:\s*"\w+"\s*,\s*"(arguments|parameters)"|^\W{0,12}\w+_\w+\(\w+=',
    re.MULTILINE,
)
_ENDINGS = {
    "max_steps": "cut off at max_steps",
    "too_many_errors": "cut off by too many tool errors",
    "context_window_exceeded": "context window exceeded",
    "agent_error": "faulty agent reply",
}


@dataclass(frozen=True)
class EndState:
    """What the engine found on setting a conversation's end state beside the gold one."""

    differences: list[Json] = field(default_factory=list)
    failed_gold_writes: list[Json] = field(default_factory=list)
    write_tools: list[str] = field(default_factory=list)
    customer_has_tools: bool = False
    # Whether these calls, in place of the gold ones, fail an assertion that the conversation did.
    fails_an_assertion: Callable[[list[Json]], bool] = lambda _: False


def writes_calls_as_text(simulation: Json) -> bool:
    texts = (m.get("content") or "" for m in simulation["messages"] if m["role"] == "assistant")
    return any(_LOOKS_LIKE_A_CALL.search(text) for text in texts)


def explain(
    definition: Json, simulation: Json, checks: Json, state: EndState, fault: Json | None
) -> Json:
    """`checks` is the reward_info; for a conversation that was cut off, that of its last state."""
    basis, gold, calls = reward_basis(definition), gold_actions(definition), tool_calls(simulation)
    actions = paired_actions(gold, calls, state.write_tools)
    if not state.customer_has_tools:  # as in solo mode, where the agent has both sides' tools
        actions = [action | {"requestor": "assistant"} for action in actions]
    differences = [with_responsible_call(each, actions, calls) for each in state.differences]
    found: Json = {
        "reward_basis": basis,
        "checks": list(_checks(checks, definition)),
        "differences": differences[:_MAX_DIFFERENCES],
        "difference_count": len(differences),
        "actions": actions,
    }
    if simulation["termination_reason"] not in GRADED_ENDINGS:
        cause, turns = _cut_off(simulation, fault, calls)
        flags = [*_suspect_gold(state), *_customers_errors(simulation, calls)]
        return found | {"cause": cause, "turns": turns, "flags": flags}
    mistakes = _deciding_mistakes(found, gold, calls, differences, state)
    cause = _cause(found, mistakes, state)
    turns = sorted({calls[each.call]["turn"] for each in mistakes if each.call is not None})
    ending = early_endings.early_ending(definition, simulation)
    if ending in (early_endings.NEVER_ASKED, early_endings.WHILE_THINKING) and not turns:
        cause, turns = early_endings.ENDED_EARLY, [len(simulation["messages"]) - 1]
    flags = [*_suspect_gold(state), *_known_defects(mistakes), *_agreed_and_stopped(simulation)]
    return found | {"cause": cause, "turns": turns, "flags": flags}


def _checks(info: Json, definition: Json) -> Iterator[Json]:
    def check(kind: str, met: bool, subject: str, reason: str | None = None) -> Json:
        return {
            "kind": kind,
            "met": met,
            "counts": kind in reward_basis(definition),
            "subject": subject,
            "reason": reason,
        }

    if info.get("db_check") and compares_databases(definition):
        yield check("DB", info["db_check"]["db_match"], "the database ends as expected")
    for each in info.get("env_assertions") or []:
        asserted = each["env_assertion"]
        subject = f"{asserted['func_name']}({compact(asserted['arguments'])})"
        yield check("ENV_ASSERTION", each["met"], subject, asserted.get("message"))
    for each in info.get("action_checks") or []:
        yield check("ACTION", each["action_match"], each["action"]["name"])
    for each in info.get("communicate_checks") or []:
        yield check("COMMUNICATE", each["met"], each["info"], None if each["met"] else "never said")
    for each in info.get("nl_assertions") or []:
        yield check("NL_ASSERTION", each["met"], each["nl_assertion"], each["justification"])


def _cut_off(simulation: Json, fault: Json | None, calls: list[Json]) -> tuple[str, list[int]]:
    """The cause and its turns. Such an ending scores 0 whatever the state, so no write decided."""
    ending = simulation["termination_reason"]
    cause = _ENDINGS.get(ending, f"ended by {ending}")
    if fault:
        cause = f"faulty agent reply: {fault['kind'].replace('_', ' ')}"
    if ending == "agent_error":
        return cause, [len(simulation["messages"]) - 1]
    if ending == "too_many_errors":
        return cause, sorted({call["turn"] for call in calls if call["error"]})
    return cause, []


def _failed_checks(found: Json) -> list[Json]:
    return [check for check in found["checks"] if check["counts"] and not check["met"]]


def _deciding_mistakes(
    found: Json, gold: list[Json], calls: list[Json], differences: list[Json], state: EndState
) -> list[Mistake]:
    """Only those that a failed check answers to, and only a check that counts."""
    actions, failed = found["actions"], {check["kind"] for check in _failed_checks(found)}
    mistakes = (
        find_mistakes(actions, calls, differences) if failed & {"DB", "ENV_ASSERTION"} else []
    )
    if "DB" not in failed:
        mistakes = [
            mistake
            for mistake in mistakes
            if state.fails_an_assertion(gold_with(mistake, gold, actions, calls))
        ]
    action_checks = [check for check in found["checks"] if check["kind"] == "ACTION"]
    for index, check in enumerate(action_checks):
        if check["counts"] and not check["met"]:
            kind, action = "required action missing or different", actions[index]
            mistakes.append(Mistake(kind, check["subject"], party(action), index, action["call"]))
    return mistakes


def _cause(found: Json, mistakes: list[Mistake], state: EndState) -> str:
    if mistakes:
        first = mistakes[0]
        whose = f" (the {first.party}'s)" if state.customer_has_tools else ""
        return f"{first.kind}: {first.subject}{whose}"
    failed = _failed_checks(found)
    check = failed[0] if failed else {"kind": "", "subject": ""}
    if check["kind"] == "DB" and found["differences"]:
        return f"the database differs in {found['differences'][0]['path'].partition('.')[0]}"
    return {
        "DB": "the database differs",
        "ENV_ASSERTION": f"end state fails {check['subject'].partition('(')[0]}",
        "COMMUNICATE": "required information not communicated",
        "NL_ASSERTION": "the judge found an assertion unmet",
    }.get(check["kind"], "the reward is not 1")


def _suspect_gold(state: EndState) -> Iterator[str]:
    for failure in state.failed_gold_writes:
        yield (
            f"The task itself is suspect: its gold write {failure['name']} fails "
            f"({failure['error']}). The reward is still tau2's."
        )


def _known_defects(mistakes: list[Mistake]) -> Iterator[str]:
    for mistake in mistakes:
        if mistake.kind == REORDERED:
            yield (
                f"A known defect of the benchmark: {mistake.subject} has the expected items, but "
                "their order changes what is stored. The reward is still tau2's."
            )


def _agreed_and_stopped(simulation: Json) -> Iterator[str]:
    last = (simulation["messages"] or [{}])[-1]
    if last.get("role") == "user" and early_endings.agrees_and_stops(last.get("content") or ""):
        yield "The simulated user agreed and stopped in one message, before the agent could act."


def _customers_errors(simulation: Json, calls: list[Json]) -> Iterator[str]:
    parties = [party(call) for call in calls if call["error"]]
    if simulation["termination_reason"] == "too_many_errors" and "customer" in parties:
        yield (
            f"{parties.count('customer')} of the {len(parties)} failed calls were the customer's. "
            "tau2 counts those towards max_errors too."
        )
