"""The origin of an ending that scores 0, whatever was done."""

from collections import Counter

from pytest_taubench._util.text import count
from pytest_taubench.engine.explain.origins.evidence import FailureEvidence, is_farewell, origin
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.explanation import Origin, OriginParty, Party, party_of

_A_LOOP = 3  # times the same turn
_DOER: dict[Party, OriginParty] = {"agent": "agent", "customer": "simulator"}


def of_cut_off(evidence: FailureEvidence, *, is_solved: bool) -> Origin:
    conversation = evidence.conversation
    ending, fault = conversation.ending, conversation.annotation.fault
    if fault or ending == "agent_error":
        what = (
            fault.message.splitlines()[0].rstrip(".") if fault else "the agent's reply was unusable"
        )
        reason = f"The conversation ended here, since {what}."
        return origin(evidence.last, "agent", "faulty_reply", reason)
    if ending == "too_many_errors" and (found := _of_failed_calls(evidence)):
        return found
    if is_solved and (goodbye := _first_of_the_goodbyes(evidence)):
        reason = "The task was solved, but the simulator kept saying goodbye and never stopped."
        return origin(goodbye.number, "simulator", "never_ended", reason)
    reason = f"The conversation was still going when tau2 ended it ({ending})."
    return _of_loop(evidence) or origin(evidence.last_reply(), "unknown", "never_ended", reason)


def _of_failed_calls(evidence: FailureEvidence) -> Origin | None:
    failed = [call for call in evidence.conversation.calls if call["error"]]
    for (requestor, name), times in Counter(
        (c["requestor"], c["name"]) for c in failed
    ).most_common(1):
        first = next(
            call for call in failed if (call["requestor"], call["name"]) == (requestor, name)
        )
        party = party_of(requestor)
        reason = (
            f"From here, {count(times, 'call')} of {name} by the {party} failed, up to max_errors."
        )
        # The agent may have told the customer to try what cannot work.
        is_sure = party == "agent" or not any(name in each.text for each in evidence.texts("agent"))
        return origin(
            first["turn"], _DOER[party] if is_sure else "unknown", "failed_calls", reason, name
        )
    return None


def _first_of_the_goodbyes(evidence: FailureEvidence) -> Turn | None:
    goodbyes: list[Turn] = []
    for turn in reversed(evidence.turns[evidence.start :]):
        if turn.calls or (turn.is_said_by("customer") and not is_farewell(turn.text)):
            break
        if turn.is_said_by("customer"):
            goodbyes.append(turn)
    return goodbyes[-1] if len(goodbyes) > 1 else None


def _of_loop(evidence: FailureEvidence) -> Origin | None:
    """Find the first repeat of what was still being repeated at the end."""
    turns = [turn for turn in evidence.turns[evidence.start :] if not turn.result_of]
    for last in reversed(turns[-_A_LOOP:]):
        same = [
            t for t in turns if (t.party, t.text, t.calls) == (last.party, last.text, last.calls)
        ]
        if len(same) >= _A_LOOP:
            tool = last.calls[0].name if last.calls else None
            what = f"made the same call of {tool}" if tool else "said the same"
            reason = f"The {last.party} {what} {len(same)} times, until the steps ran out."
            # Words go round between two, and either may keep them going.
            return origin(
                same[1].number, _DOER[last.party] if tool else "unknown", "loop", reason, tool
            )
    return None
