"""Why a conversation failed, from its checks and the differences in its end state."""

import re
from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
from pytest_taubench.engine.explain import early_endings
from pytest_taubench.engine.explain.actions import paired_actions
from pytest_taubench.engine.explain.mistakes import (
    REORDERED,
    Mistake,
    blame_responsible_call,
    find_mistakes,
    gold_with,
)
from pytest_taubench.engine.explain.state_diff import EndState
from pytest_taubench.schema.definition import compares_databases, gold_actions, reward_basis
from pytest_taubench.schema.explanation import (
    Check,
    CheckKind,
    ExpectedAction,
    Explanation,
    party_of,
)
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.record import ENDED_EARLY
from pytest_taubench.schema.simulation import GRADED_ENDINGS, ToolCall, tool_calls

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
_UNMET: dict[CheckKind, str] = {
    "DB": "the database differs",
    "COMMUNICATE": "required information not communicated",
    "NL_ASSERTION": "the judge found an assertion unmet",
}
_NO_CAUSE = "the reward is not 1"
_AGREED_AND_STOPPED = "The simulator agreed and stopped in one message, before the agent could act."


def writes_calls_as_text(simulation: Json) -> bool:
    texts = (m.get("content") or "" for m in simulation["messages"] if m["role"] == "assistant")
    return any(_LOOKS_LIKE_A_CALL.search(text) for text in texts)


def explain(
    definition: Json, simulation: Json, reward_info: Json, state: EndState, fault: Fault | None
) -> Explanation:
    """For a conversation that was cut off, `reward_info` is that of its last state."""
    gold, calls = gold_actions(definition), tool_calls(simulation)
    checks = list(_checks(reward_info, definition))
    actions = paired_actions(gold, calls, state.write_tools)
    if not state.customer_has_tools:  # as in solo mode, where the agent has both sides' tools
        for action in actions:
            action.requestor = "assistant"
    for difference in state.differences:
        blame_responsible_call(difference, actions, calls)

    flags = list(_suspect_gold(state))
    if simulation["termination_reason"] in GRADED_ENDINGS:
        mistakes = _deciding_mistakes(checks, actions, gold, calls, state)
        cause = _cause(checks, mistakes, state)
        turns = sorted({calls[each.call]["turn"] for each in mistakes if each.call is not None})
        named = mistakes[0].call if mistakes else None
        cause_turn = None if named is None else calls[named]["turn"]
        ending = early_endings.early_ending(definition, simulation)
        if ending in (early_endings.NEVER_ASKED, early_endings.WHILE_THINKING) and not turns:
            cause, cause_turn = ENDED_EARLY, len(simulation["messages"]) - 1
            turns = [cause_turn]
        flags += _known_defects(mistakes)
        if ending == early_endings.WHILE_AGREEING:
            flags.append(_AGREED_AND_STOPPED)
    else:
        cause, turns = _cut_off(simulation, fault, calls)
        cause_turn = min(turns, default=None)
        flags += _customers_errors(simulation, calls)
    return Explanation(
        cause=cause,
        reward_basis=reward_basis(definition),
        checks=checks,
        differences=state.differences[:_MAX_DIFFERENCES],
        difference_count=len(state.differences),
        actions=actions,
        turns=turns,
        cause_turn=cause_turn,
        flags=flags,
    )


def _checks(info: Json, definition: Json) -> Iterator[Check]:
    def check(kind: CheckKind, met: bool, subject: str, reason: str | None = None) -> Check:
        counts = kind in reward_basis(definition)
        return Check(kind=kind, met=met, counts=counts, subject=subject, reason=reason)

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


def _cut_off(simulation: Json, fault: Fault | None, calls: list[ToolCall]) -> tuple[str, list[int]]:
    """The cause and its turns. Such an ending scores 0 whatever the state, so no write decided."""
    ending = simulation["termination_reason"]
    cause = _ENDINGS.get(ending, f"ended by {ending}")
    if fault:
        cause = f"faulty agent reply: {fault.in_words}"
    if ending == "agent_error":
        return cause, [len(simulation["messages"]) - 1]
    if ending == "too_many_errors":
        return cause, sorted({call["turn"] for call in calls if call["error"]})
    return cause, []


def _failed(checks: list[Check]) -> list[Check]:
    return [check for check in checks if check.costs_the_reward]


def _deciding_mistakes(
    checks: list[Check],
    actions: list[ExpectedAction],
    gold: list[Json],
    calls: list[ToolCall],
    state: EndState,
) -> list[Mistake]:
    """Only those that a failed check answers to, and only a check that counts."""
    failed = {check.kind for check in _failed(checks)}
    mistakes = []
    if "DB" in failed:
        mistakes = find_mistakes(actions, calls, state.differences)
    elif "ENV_ASSERTION" in failed:
        for mistake in find_mistakes(actions, calls, state.differences):
            if state.fails_an_assertion(gold_with(mistake, gold, actions, calls)):
                mistakes.append(mistake)
    action_checks = [check for check in checks if check.kind == "ACTION"]
    for index, check in enumerate(action_checks):
        if check.costs_the_reward:
            action = actions[index]
            mistakes.append(
                Mistake(
                    "required action missing or different",
                    check.subject,
                    action.party,
                    index,
                    action.call,
                )
            )
    return mistakes


def _cause(checks: list[Check], mistakes: list[Mistake], state: EndState) -> str:
    if mistakes:
        first = mistakes[0]
        whose = f" (the {first.party}'s)" if state.customer_has_tools else ""
        return f"{first.kind}: {first.subject}{whose}"
    failed = _failed(checks)
    if not failed:
        return _NO_CAUSE
    check = failed[0]
    if check.kind == "DB" and state.differences:
        return f"the database differs in {state.differences[0].path.partition('.')[0]}"
    if check.kind == "ENV_ASSERTION":
        return f"end state fails {check.subject.partition('(')[0]}"
    return _UNMET.get(check.kind, _NO_CAUSE)


def _suspect_gold(state: EndState) -> Iterator[str]:
    for write in state.failed_gold_writes:
        yield (
            f"The task itself is suspect: its gold write {write.name} fails "
            f"({write.error}). The reward is still tau2's."
        )


def _known_defects(mistakes: list[Mistake]) -> Iterator[str]:
    for mistake in mistakes:
        if mistake.kind == REORDERED:
            yield (
                f"A known defect of the benchmark: {mistake.subject} has the expected items, but "
                "their order changes what is stored. The reward is still tau2's."
            )


def _customers_errors(simulation: Json, calls: list[ToolCall]) -> Iterator[str]:
    parties = [party_of(call["requestor"]) for call in calls if call["error"]]
    if simulation["termination_reason"] == "too_many_errors" and "customer" in parties:
        yield (
            f"{parties.count('customer')} of the {len(parties)} failed calls were the customer's. "
            "tau2 counts those towards max_errors too."
        )
