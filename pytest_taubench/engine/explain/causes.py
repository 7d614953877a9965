"""Why a conversation failed, from its checks and the differences in its end state."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.explain.actions import paired_actions
from pytest_taubench.engine.explain.backend_diff import compare_backends
from pytest_taubench.engine.explain.early_endings import ENDED_EARLY, early_ending
from pytest_taubench.engine.explain.mistakes import (
    Mistake,
    blame_responsible_call,
    find_mistakes,
    gold_with,
)
from pytest_taubench.engine.explain.state_diff import EndState, compare_states
from pytest_taubench.engine.grade import checks_as_it_stood
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.conversation import Conversation, ToolCall
from pytest_taubench.schema.definition import compares_databases, gold_actions, reward_basis
from pytest_taubench.schema.explanation import (
    CauseKind,
    Check,
    CheckKind,
    ExpectedAction,
    Explanation,
    party_of,
)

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
}
_WORDS: dict[CauseKind, str] = {
    "write_never_made": "write never made",
    "wrong_arguments": "wrong arguments",
    "write_refused": "write refused by the tool",
    "reordered": "same items in another order",
    "unexpected_write": "unexpected write",
    "write_too_late": "write made too late",
    "required_action": "required action missing or different",
    "database_differs": "the database differs",
    "assertion_failed": "end state fails",
    "not_communicated": "required information not communicated",
    "judged_unmet": "the judge found an assertion unmet",
    "ended_early": ENDED_EARLY,
    "faulty_reply": "faulty agent reply",
    "unknown": "the reward is not 1",
}
_UNMET: dict[CheckKind, CauseKind] = {
    "DB": "database_differs",
    "ENV_ASSERTION": "assertion_failed",
    "COMMUNICATE": "not_communicated",
    "NL_ASSERTION": "judged_unmet",
}
_AGREED_AND_STOPPED = "The simulator agreed and stopped in one message, before the agent could act."


class _Cause(NamedTuple):
    kind: CauseKind
    text: str
    turns: list[int]  # that decided the reward
    turn: int | None  # the one that the text names


def writes_calls_as_text(conversation: Conversation) -> bool:
    texts = (turn.text for turn in conversation.turns if turn.is_said_by("agent"))
    return any(_LOOKS_LIKE_A_CALL.search(text) for text in texts)


def explain_failure(trial: TrialContext, conversation: Conversation) -> Explanation:
    """Say why the reward is not 1. If the states cannot be compared, tau2's checks must do."""
    try:
        checks = checks_as_it_stood(trial, conversation)
        if trial.backend:
            state = compare_backends(trial.player(trial.backend), trial.definition, conversation)
        else:
            state = compare_states(trial, conversation)
        return _explain(trial.definition, conversation, checks, state)
    except (TrialError, Exception) as error:
        problem = f"the end state could not be compared ({type(error).__name__})"
        trial.meter.note("unexplained", problem)
    return _explain(trial.definition, conversation, conversation.reward_info or {}, EndState())


def _explain(
    definition: Json, conversation: Conversation, reward_info: Json, state: EndState
) -> Explanation:
    gold, calls = state.gold or gold_actions(definition), conversation.calls
    checks = list(_checks(reward_info, definition))
    actions = paired_actions(gold, calls, state.write_tools)
    if not state.customer_has_tools:  # as in solo mode, where the agent has both sides' tools
        for action in actions:
            action.requestor = "assistant"
    for difference in state.differences:
        blame_responsible_call(difference, actions, calls)

    flags = [*_suspect_gold(state), *state.hints]
    if conversation.is_complete:
        mistakes = _deciding_mistakes(checks, actions, gold, calls, state)
        cause = _of_mistakes(mistakes, calls, state) if mistakes else _of_checks(checks, state)
        ending = early_ending(definition, conversation)
        if ending in ("never_asked", "while_thinking") and not cause.turns:
            cause = _at_last_turn("ended_early", conversation)
        flags += _known_defects(mistakes)
        if ending == "while_agreeing":
            flags.append(_AGREED_AND_STOPPED)
    else:
        cause = _cut_off(conversation)
        flags += _customers_errors(conversation)
    return Explanation(
        cause=cause.text,
        cause_kind=cause.kind,
        reward_basis=reward_basis(definition),
        checks=checks,
        differences=state.differences[:_MAX_DIFFERENCES],
        difference_count=len(state.differences),
        actions=actions,
        turns=cause.turns,
        cause_turn=cause.turn,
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


def _cut_off(conversation: Conversation) -> _Cause:
    """Explain an ending that scores 0 whatever the state, so that no write decided."""
    ending, fault = conversation.ending, conversation.annotation.fault
    detail = f": {fault.in_words}" if fault else ""
    if ending == "agent_error":
        return _at_last_turn("faulty_reply", conversation, detail)
    if fault:
        return _Cause("faulty_reply", _WORDS["faulty_reply"] + detail, [], None)
    turns = []
    if ending == "too_many_errors":
        turns = sorted({call["turn"] for call in conversation.calls if call["error"]})
    return _Cause(
        "cut_off", _ENDINGS.get(ending, f"ended by {ending}"), turns, min(turns, default=None)
    )


def _at_last_turn(kind: CauseKind, conversation: Conversation, detail: str = "") -> _Cause:
    last = len(conversation.turns) - 1
    return _Cause(kind, _WORDS[kind] + detail, [last], last)


def _failed(checks: list[Check]) -> list[Check]:
    return [check for check in checks if check.costs_the_reward]


def _deciding_mistakes(
    checks: list[Check],
    actions: list[ExpectedAction],
    gold: list[Json],
    calls: list[ToolCall],
    state: EndState,
) -> list[Mistake]:
    """Find the mistakes behind the failed checks that count towards the reward."""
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
                Mistake("required_action", check.subject, action.party, index, action.call)
            )
    return mistakes


def _of_mistakes(mistakes: list[Mistake], calls: list[ToolCall], state: EndState) -> _Cause:
    first = mistakes[0]
    whose = f" (the {first.party}'s)" if state.customer_has_tools else ""
    return _Cause(
        first.kind,
        f"{_WORDS[first.kind]}: {first.subject}{whose}",
        sorted({calls[each.call]["turn"] for each in mistakes if each.call is not None}),
        None if first.call is None else calls[first.call]["turn"],
    )


def _of_checks(checks: list[Check], state: EndState) -> _Cause:
    failed = _failed(checks)
    kind = _UNMET.get(failed[0].kind, "unknown") if failed else "unknown"
    text = _WORDS[kind]
    if kind == "database_differs" and state.differences:
        text += f" in {state.differences[0].path.partition('.')[0]}"
    elif kind == "assertion_failed":
        text += f" {failed[0].subject.partition('(')[0]}"
    return _Cause(kind, text, [], None)


def _suspect_gold(state: EndState) -> Iterator[str]:
    for write in state.failed_gold_writes:
        yield (
            f"The task itself is suspect: its gold write {write.name} fails "
            f"({write.error}). The reward is still tau2's."
        )


def _known_defects(mistakes: list[Mistake]) -> Iterator[str]:
    for mistake in mistakes:
        if mistake.kind == "reordered":
            yield (
                f"A known defect of the benchmark: {mistake.subject} has the expected items, but "
                "their order changes what is stored. The reward is still tau2's."
            )


def _customers_errors(conversation: Conversation) -> Iterator[str]:
    parties = [party_of(call["requestor"]) for call in conversation.calls if call["error"]]
    if conversation.ending == "too_many_errors" and "customer" in parties:
        yield (
            f"{parties.count('customer')} of the {len(parties)} failed calls were the customer's. "
            "tau2 counts those towards max_errors too."
        )
