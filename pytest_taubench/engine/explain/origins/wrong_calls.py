"""The origin of a call that was made, and should not have been made so."""

import re

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact, one_line
from pytest_taubench.engine.explain.actions import tool_name, wrong_arguments
from pytest_taubench.engine.explain.early_endings import agrees
from pytest_taubench.engine.explain.origins.evidence import (
    FailureEvidence,
    in_words,
    mentions,
    origin,
    sentences,
    values_in,
    words,
    words_of_tool,
)
from pytest_taubench.schema.conversation import ToolCall, Turn
from pytest_taubench.schema.explanation import ExpectedAction, Origin, OriginParty, party_of

_NEGATES = re.compile(r"(?i)\b(not|never|except|keep|leave|other than|instead of)\b|n['\u2019]t\b")
_SHOWN = 80
_LONGEST_PAUSE = 4  # texts without a value, after which an earlier mention was of something else


def of_wrong_arguments(
    evidence: FailureEvidence, action: ExpectedAction, call: ToolCall, actions: list[ExpectedAction]
) -> Origin:
    """Follow each wrong value back to who first said it, and take the earliest."""
    names = wrong_arguments(action)
    traced = (_of_value(evidence, action, name, call["turn"], actions) for name in names)
    if found := min(filter(None, traced), key=lambda each: each.turn, default=None):
        return found
    mistake = _how_it_differs(action, names[0])
    if action.party == "customer":
        return _of_customers_call(evidence, call, f"called {action.name} {mistake}")
    reason = f"The agent called {action.name} {mistake}."
    return origin(call["turn"], "agent", "wrong_value", reason, action.name)


def _of_value(
    evidence: FailureEvidence,
    action: ExpectedAction,
    name: str,
    at: int,
    actions: list[ExpectedAction],
) -> Origin | None:
    expected, actual = (
        values_in(action.expected.get(name)),
        values_in((action.actual or {}).get(name)),
    )
    wrong = [value for value in actual if value not in expected]
    right = [value for value in expected if value not in actual]
    # What was said for an earlier call, which was right to use the value, is no source.
    served = [
        each.turn
        for each in actions
        if each.writes
        and each.is_matched
        and each.turn is not None
        and each.turn < at
        and set(wrong) & set(values_in(each.expected))
    ]
    turns = evidence.texts(after=max(served, default=-1), before=at)
    first = _where_it_came_up(turns, wrong, right)
    if first is None:
        return None
    turn, value = first
    instead = f" in place of {one_line(right[0], _SHOWN)}" if len(right) == len(wrong) == 1 else ""
    use = f"{one_line(value, _SHOWN)}, which {action.name} got as {name}{instead} at turn {at}"
    if turn.party == "agent":
        return origin(
            turn.number, "agent", "wrong_value", f"The agent first said {use}.", action.name
        )
    was_told = mentions(evidence.instructions, value)
    knew_better = any(mentions(evidence.instructions, each) for each in right)
    if was_told and not knew_better:  # as the task wants, to see whether the agent goes along
        return None
    # Told both, it may have been about to change its mind, unless the agent checked with it.
    was_checked = not action.error and _accepted_offer(
        evidence, action.name, action.actual or {}, at
    )
    was_plain = not any(
        mentions(each, value) and _NEGATES.search(each) for each in sentences(turn.text)
    )
    gave_the_right_one = any(
        any(mentions(each.text, one) for one in right) and not mentions(each.text, value)
        for each in evidence.texts("customer", before=at)
    )
    has_strayed = (
        knew_better and not gave_the_right_one and (was_checked or (was_plain and not was_told))
    )
    party: OriginParty = "simulator" if has_strayed else "unknown"
    against = "Against its instructions, the" if party == "simulator" else "The"
    return origin(
        turn.number, party, "wrong_value", f"{against} customer first said {use}.", action.name
    )


def _where_it_came_up(
    turns: list[Turn], wrong: list[str], right: list[str]
) -> tuple[Turn, str] | None:
    """Go back from a call for as long as the talk is of a wrong value, and not of a right one."""
    first, since = None, 0
    for turn in reversed(turns):
        if since > _LONGEST_PAUSE or any(mentions(turn.text, value) for value in right):
            break
        said = next((value for value in wrong if mentions(turn.text, value)), None)
        first, since = ((turn, said), 0) if said else (first, since + 1)
    return first


def _how_it_differs(action: ExpectedAction, name: str) -> str:
    expected, given = action.expected.get(name), action.actual or {}
    if name not in given:
        return f"without {name}, which should be {compact(expected, _SHOWN)}"
    actual = given[name]
    if isinstance(expected, list) and isinstance(actual, list):
        extra = [each for each in actual if each not in expected]
        lacking = [each for each in expected if each not in actual]
        if lacking and not extra:
            return f"without {compact(lacking, _SHOWN)} in {name}"
        if extra and not lacking:
            return f"with {compact(extra, _SHOWN)} too many in {name}"
        if extra:
            expected, actual = lacking, extra
    wanted = f"not {compact(expected, _SHOWN)}" if name in action.expected else "which needs none"
    return f"with {compact(actual, _SHOWN)} as {name}, {wanted}"


def of_unexpected_call(
    evidence: FailureEvidence,
    call: ToolCall,
    actions: list[ExpectedAction],
    in_place_of: ExpectedAction | None,
) -> Origin:
    """Take the offer that the customer agreed to, if there was one, and else the call."""
    name = tool_name(call)
    of_its_tool = [each for each in actions if each.name == name]
    what = in_words(name, call["arguments"])
    why = f"in place of {in_place_of.name}" if in_place_of else "which the task does not call for"
    if not in_place_of and of_its_tool and all(each.refusal for each in of_its_tool):
        why = "where the task expects no change, as the tool refuses what its customer wants"
    right = [each for each in of_its_tool if each.is_matched and each.turn is not None]
    if not in_place_of and any(each.actual == call["arguments"] for each in right):
        why = "once more than the task calls for"
    if party_of(call["requestor"]) == "customer":
        return _of_customers_call(evidence, call, f"called {what}, {why}")
    offer = _accepted_offer(evidence, name, call["arguments"], call["turn"])
    if offer and _was_of_another_call(offer, call, right):
        offer = None
    if offer is None:
        return origin(
            call["turn"], "agent", "unexpected_call", f"The agent called {what}, {why}.", name
        )
    # Where such a call is wanted for something else, the customer may have asked for too much.
    is_open = not in_place_of and any(not each.refusal for each in of_its_tool)
    reason = f"The agent offered {what}, {why}, and the customer agreed."
    return origin(offer.number, "unknown" if is_open else "agent", "unexpected_call", reason, name)


def _accepted_offer(evidence: FailureEvidence, tool: str, arguments: Json, at: int) -> Turn | None:
    """Find the agent's reply that spoke of a call, if the customer's yes came just before that."""
    match evidence.texts(before=at)[-2:]:
        case [offer, answer] if answer.party == "customer" and agrees(answer.text):
            names_it = words(offer.text) & words_of_tool(tool) or any(
                mentions(offer.text, value) for value in values_in(arguments)
            )
            return offer if names_it else None
    return None


def _was_of_another_call(offer: Turn, call: ToolCall, right: list[ExpectedAction]) -> bool:
    """Tell whether a right call of the same tool followed an offer, and accounts for all of it."""
    theirs = [each.actual for each in right if (each.turn or 0) > offer.number]
    own = set(values_in(call["arguments"])) - set(values_in(theirs))
    is_of_theirs = any(mentions(offer.text, value) for value in values_in(theirs))
    return is_of_theirs and not any(mentions(offer.text, value) for value in own)


def _of_customers_call(evidence: FailureEvidence, call: ToolCall, did: str) -> Origin:
    """The customer mostly does as it is told, so see what the agent last said."""
    name, told = tool_name(call), evidence.texts("agent", before=call["turn"])[-1:]
    if told and words_of_tool(name) <= words(told[0].text):
        reason = f"As the agent said here, the customer {did}."
        return origin(told[0].number, "agent", "unexpected_call", reason, name)
    return origin(call["turn"], "unknown", "unexpected_call", f"The customer {did}.", name)
