"""Why a conversation failed, from its checks and the differences in its end state."""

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
from pytest_taubench.engine.explain.notes import PASS_CALLS_ON
from pytest_taubench.engine.explain.origins.evidence import FailureEvidence
from pytest_taubench.engine.explain.origins.finding import OriginFinder
from pytest_taubench.engine.explain.state_diff import EndState, compare_states
from pytest_taubench.engine.grade import checks_as_it_stood
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.conversation import Conversation, ToolCall
from pytest_taubench.schema.definition import (
    compares_databases,
    gold_actions,
    reward_basis,
    unsayable,
    why_unsayable,
)
from pytest_taubench.schema.explanation import (
    CauseKind,
    Check,
    CheckKind,
    ExpectedAction,
    Explanation,
    Origin,
    OriginKind,
    party_of,
)

_MAX_DIFFERENCES = 50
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
    "call_as_text": "a tool call arrived as text",
    "call_withheld": "your agent did not pass a tool call on",
    "faulty_task": "the task cannot be passed",
    "unknown": "the reward is not 1",
}
# These are the cause too: what was left undone only followed from them.
_BREAKDOWNS: dict[OriginKind, CauseKind] = {
    "ended_early": "ended_early",
    "call_as_text": "call_as_text",
    "call_withheld": "call_withheld",
    "faulty_task": "faulty_task",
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


def explain_failure(trial: TrialContext, conversation: Conversation) -> Explanation:
    """Say why the reward is not 1. If the states cannot be compared, tau2's checks must do."""
    start = max(trial.turns_given, trial.log.turns_shared_with_a_pass)
    evidence = FailureEvidence(trial.definition, conversation, start)
    try:
        checks = checks_as_it_stood(trial, conversation)
        if trial.backend:
            state = compare_backends(trial.player(trial.backend), trial.definition, conversation)
        else:
            state = compare_states(trial, conversation)
        return _explain(evidence, checks, state)
    except (TrialError, Exception) as error:
        problem = f"the end state could not be compared ({type(error).__name__})"
        trial.meter.note("unexplained", problem)
    return _explain(evidence, conversation.reward_info or {}, EndState())


def _explain(evidence: FailureEvidence, reward_info: Json, state: EndState) -> Explanation:
    definition, conversation = evidence.definition, evidence.conversation
    gold, calls = state.gold or gold_actions(definition), conversation.calls
    checks = list(_checks(reward_info, definition))
    refusals = {
        each.action: each.error for each in state.failed_gold_writes if each.action is not None
    }
    actions = paired_actions(gold, calls, state.write_tools, refusals)
    if not state.customer_has_tools:  # as in solo mode, where the agent has both sides' tools
        for action in actions:
            action.requestor = "assistant"
    for difference in state.differences:
        blame_responsible_call(difference, actions, calls)

    flags = [*_suspect_gold(state), *state.hints]
    mistakes = _deciding_mistakes(checks, actions, gold, calls, state)
    if not conversation.is_complete:  # what is undone might yet have been done
        mistakes = [each for each in mistakes if each.call is not None]
    finder = OriginFinder(evidence, actions, state)
    origins = finder.of_mistakes(mistakes)
    found = [*origins.values(), *finder.of_checks(checks, has_mistakes=bool(mistakes))]
    origin, *later = _earliest_first(found) or [finder.unexplained()]
    if conversation.is_complete:
        if mistakes and mistakes[0].call is None:
            mistakes.sort(key=lambda each: (each.call is not None, origins[each].turn))
        cause = _of_mistakes(mistakes, calls, state) if mistakes else _of_checks(checks, state)
        kind = _BREAKDOWNS.get(origin.kind)
        if kind and not cause.turns and (kind != "ended_early" or origin.party == "simulator"):
            cause = _Cause(kind, _WORDS[kind], [origin.turn], origin.turn)
        flags += _known_defects(mistakes)
        if origin.kind == "call_withheld":
            flags.append(PASS_CALLS_ON)
        if early_ending(definition, conversation) == "while_agreeing":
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
        origin=origin,
        later_origins=later,
    )


def _earliest_first(origins: list[Origin]) -> list[Origin]:
    """Order them, with one for each turn. After a breakdown, the rest only follow from it."""
    by_turn = {each.turn: each for each in reversed(origins)}
    ordered = [by_turn[turn] for turn in sorted(by_turn)]
    for place, each in enumerate(ordered):
        if each.kind in ("call_as_text", "call_withheld"):
            return ordered[: place + 1]
    return ordered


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
        fact = each["info"]
        why = why_unsayable(fact) if fact in unsayable(definition) else "never said"
        yield check("COMMUNICATE", each["met"], fact, None if each["met"] else why)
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
