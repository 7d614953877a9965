"""The origin of a call that was never made: where it was asked for, and dropped."""

import re
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.explain.early_endings import (
    ASKS_TO_CONFIRM,
    agrees,
    describe_early_ending,
    early_ending,
)
from pytest_taubench.engine.explain.notes import (
    CALL_TAG,
    SPECIAL_TOKEN,
    is_call_as_text,
)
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
from pytest_taubench.schema.conversation import Turn, without_stop_tokens
from pytest_taubench.schema.explanation import ExpectedAction, Origin, OriginParty

_REFUSES = re.compile(
    r"(?i)\b((I|we)(.m| am| are)? (cannot|can.t|unable|can only)|(cannot|can.t|can only) be"
    r"|not (possible|eligible|able|allowed)|unfortunately)\b"
)
_WITHDRAWS = re.compile(
    r"(?i)\b(leave|never ?mind|forget|hold off|skip|wait until|keep|no changes?|for now)\b"
)
_CLOSES = re.compile(r"(?i)anything else|further|feel free|transfer|human|bye\b|\bday\b")
_PROMPTS = re.compile(
    r"(?i)\?|\b(please|next|try|let.s|go to|over to you|you (need|have) to)\b"
    r"|(^|[.!:] )(turn|switch|toggle|restart|reboot|open|enable|disable|grant|reset)\b"
)
_ASKS_CONSENT = re.compile(rf"{ASKS_TO_CONFIRM.pattern}|\b(would you like|do you want) me to\b")
_CLAIMS = re.compile(r"(?i)\b(done|successfully|(has|have) been|I(.ve| have) \w+ed|(is|are) now)\b")
_HANDS_OVER = re.compile(r"human|escalat|hand_?(off|over)")  # in a tool's name
_LAST_EXCHANGE = 4  # texts: a request, its answer, the agent's last reply and the customer's stop


@dataclass(frozen=True)
class Topic:
    """What people would say in speaking of a call, and would not of the calls that were made."""

    words: set[str]
    values: list[str]
    needs_all_words: bool

    @classmethod
    def of(
        cls, evidence: FailureEvidence, action: ExpectedAction, made: list[ExpectedAction]
    ) -> "Topic":
        if action.party == "customer":  # a step on its own device, which only its name describes
            return cls(words_of_tool(action.name), [], needs_all_words=True)
        others = [_everything_about(evidence, each) for each in made]
        own_words, own_values = _everything_about(evidence, action)
        return cls(
            own_words.difference(*(each for each, _ in others)),
            [value for value in own_values if not any(value in each for _, each in others)],
            needs_all_words=False,
        )

    def is_in(self, text: str) -> bool:
        shared = self.words & words(text)
        has_words = shared == self.words if self.needs_all_words else True
        return bool(shared and has_words) or any(mentions(text, value) for value in self.values)


def _everything_about(
    evidence: FailureEvidence, action: ExpectedAction
) -> tuple[set[str], list[str]]:
    values = values_in(action.expected)
    ids = _items_in(action.expected) or values[:1]
    names = [name for each in ids for name in evidence.names_of(each)]
    return words(" ".join(names)) or words_of_tool(action.name), values


def of_missing_calls(
    evidence: FailureEvidence, missing: list[ExpectedAction], actions: list[ExpectedAction]
) -> list[Origin]:
    """Give an origin for each. Those that one breakdown explains share it."""
    made = [each for each in actions if each.writes and each.turn is not None and not each.error]
    topics = [(each, Topic.of(evidence, each, made)) for each in missing]
    breakdown = (
        _lost_call(evidence, missing)
        or _cut_short(evidence, topics, made)
        or of_early_ending(evidence)
    )
    found = []
    for action, topic in topics:
        what = f"the request that needs {in_words(action.name, action.expected)}"
        refused = _refused(evidence, topic, action.name, what) if action.party == "agent" else None
        origins = [each for each in (breakdown, refused) if each]
        first = min(origins, key=lambda each: each.turn, default=None)
        found.append(first or _dropped(evidence, action, topic, made))
    return found


def of_missing_items(evidence: FailureEvidence, action: ExpectedAction) -> Origin | None:
    """Find where the items that a call lacks were refused or given up, if they were."""
    given = _items_in(action.actual or {})
    lacking = [each for each in _items_in(action.expected) if each not in given]
    names = [name for each in lacking for name in evidence.names_of(each)]
    others = [name for each in given for name in evidence.names_of(each)]
    topic = Topic(words(" ".join(names)) - words(" ".join(others)), [], needs_all_words=False)
    what = f"the {next((n for n in names if n not in others), 'item')} that {action.name} lacks"
    return _refused(evidence, topic, action.name, what, before=action.turn)


def _items_in(arguments: Json) -> list[str]:
    return values_in([each for each in arguments.values() if isinstance(each, list)])


def _lost_call(evidence: FailureEvidence, missing: list[ExpectedAction]) -> Origin | None:
    """Find a call that the agent's model made or began, and that never arrived."""
    withheld, has_called = (
        evidence.conversation.annotation.withheld_calls,
        evidence.agent_has_called,
    )
    tools = [each.name for each in missing if each.name in withheld]
    if tools or (withheld and not has_called):
        tool, replies = [*tools, *withheld][0], evidence.texts("agent")
        at = replies[0].number if replies and not has_called else evidence.last_reply()
        reason = f"The agent's model called {tool}, but the agent never passed that call on."
        return origin(at, "agent", "call_withheld", reason, tool)
    last_call = max((call["turn"] for call in evidence.conversation.calls), default=-1)
    for turn in evidence.texts():
        is_of_one = any(each.name in turn.text for each in missing)
        if is_call_as_text(turn) and (is_of_one or turn.number > last_call):
            return _of_call_as_text(turn, has_called)
        if turn.truncated and turn.party == "agent" and turn.number > last_call:
            return of_truncation(turn)
    return None


def _of_call_as_text(turn: Turn, has_called: bool) -> Origin:
    if SPECIAL_TOKEN.search(turn.text) or (CALL_TAG.search(turn.text) and not has_called):
        reason = "The model's markup arrived as text, so the server's tool parser is off or wrong."
        return origin(turn.number, "server", "call_as_text", reason)
    reason = "The agent wrote a tool call as text, which no tool ran."
    return origin(turn.number, "agent" if has_called else "unknown", "call_as_text", reason)


def of_truncation(turn: Turn) -> Origin:
    """Name no party, since the limit may be too low, or the model may have rambled."""
    reason = f"The token limit cut off the {turn.party}'s reply (finish_reason: length)."
    return origin(turn.number, "unknown", "truncated", reason)


def of_early_ending(evidence: FailureEvidence) -> Origin | None:
    ending = early_ending(evidence.definition, evidence.conversation)
    if ending in (None, "while_agreeing"):
        return None
    # Otherwise the agent may have brought it about, as by asking for what it could look up.
    was_at_work = evidence.agent_has_called or len(evidence.texts("agent")) <= 1
    is_sure = ending in ("never_asked", "while_thinking") and was_at_work
    party: OriginParty = "simulator" if is_sure else "unknown"
    reason = describe_early_ending(ending)
    return origin(evidence.last, party, "ended_early", f"{reason[0].upper()}{reason[1:]}.")


def _cut_short(
    evidence: FailureEvidence,
    topics: list[tuple[ExpectedAction, Topic]],
    made: list[ExpectedAction],
) -> Origin | None:
    """See whether the customer left while the agent was at work on what is missing."""
    if evidence.conversation.ending != "user_stop" or not evidence.texts("agent"):
        return None
    how = _left_as_it_agreed(evidence, topics) or _left_the_agent_waiting(evidence, topics, made)
    reason = f"The simulator ended the conversation {how}."
    return origin(evidence.last, "simulator", "ended_early", reason) if how else None


def _left_as_it_agreed(
    evidence: FailureEvidence, topics: list[tuple[ExpectedAction, Topic]]
) -> str | None:
    said = sentences(evidence.texts("agent")[-1].text)
    asks = any(_ASKS_CONSENT.search(each) and "anything else" not in each.lower() for each in said)
    for action, topic in topics if asks and agrees(evidence.turns[-1].text) else ():
        about_it = [each for each in said if topic.is_in(each)]
        if action.party == "agent" and about_it and not any(map(_CLAIMS.search, about_it)):
            return f"as it agreed, before the agent could call {action.name}"
    return None


def _left_the_agent_waiting(
    evidence: FailureEvidence,
    topics: list[tuple[ExpectedAction, Topic]],
    made: list[ExpectedAction],
) -> str | None:
    *earlier, reply = (turn.text for turn in evidence.texts("agent"))
    is_done = _CLOSES.search(reply) or _REFUSES.search(reply)
    if is_done or not _PROMPTS.search(reply) or reply in earlier:
        return None
    for action, topic in topics:
        if action.party == "customer" and topic.is_in(reply):
            return f"and did not do {action.name}, which the agent had just asked for"
    lately = evidence.texts()[-_LAST_EXCHANGE:][0].number
    if topics[0][0].party == "customer" and any((each.turn or 0) > lately for each in made):
        return "while the agent was leading it through the right steps"
    is_silent = not without_stop_tokens(evidence.turns[-1].text)
    if is_silent and evidence.agent_has_called and "?" in reply and not _CLAIMS.search(reply):
        return "without answering the agent's question"
    return None


def _refused(
    evidence: FailureEvidence, topic: Topic, tool: str, what: str, before: int | None = None
) -> Origin | None:
    """Find where the talk of a topic ended in the agent's refusal, or the customer's giving up."""
    raised = [turn for turn in evidence.texts("customer", before=before) if topic.is_in(turn.text)]
    last = raised[-1].number if raised else -1
    earlier = evidence.texts("agent", before=last)[-1:] if len(raised) > 1 else []
    if earlier and _WITHDRAWS.search(raised[-1].text):
        reason = f"After this reply, the customer gave up on {what}."
        return origin(earlier[0].number, "unknown", "refused", reason, tool)
    later = evidence.texts("agent", after=last, before=before)
    answers = [reply for reply in later[:1] if raised and topic.is_in(reply.text)]
    naming_it = [reply for reply in later if any(mentions(reply.text, v) for v in topic.values)]
    for reply in (*answers, *naming_it):
        if _REFUSES.search(reply.text):
            return origin(reply.number, "agent", "refused", f"The agent turned down {what}.", tool)
    return None


def _dropped(
    evidence: FailureEvidence, action: ExpectedAction, topic: Topic, made: list[ExpectedAction]
) -> Origin:
    """Find where the agent moved on from a call that nobody refused."""
    name, is_its_own = in_words(action.name, action.expected), action.party == "agent"
    undone = f"calling {name}" if is_its_own else f"having the customer do {name}"
    alike = max((each.turn or 0 for each in made if _is_alike(each, action)), default=-1)
    raised = max((t.number for t in evidence.texts("customer") if _asks_for(t, topic)), default=-1)
    replies = evidence.texts("agent", after=max(alike, raised)) if is_its_own else []
    hand_overs = [call for call in evidence.conversation.calls if _HANDS_OVER.search(call["name"])]
    at, reason = evidence.last_reply(), f"The agent finished without {undone}."
    if replies and alike > raised:
        at, reason = (
            replies[0].number,
            f"The agent made similar calls, but went on without {name}.",
        )
    elif hand_overs:
        at, reason = hand_overs[0]["turn"], f"The agent handed the customer over without {undone}."
    elif replies and raised >= 0:
        at = replies[0].number
        reason = f"The customer had spoken of it, but the agent never called {name}."
    elif replies and made and _was_the_customers_to_raise(evidence, topic):
        reason = f"Neither the customer nor the agent seems to have brought up {name}."
        return origin(at, "unknown", "never_raised", reason, action.name)
    return origin(at, "agent", "dropped", reason, action.name)


def _was_the_customers_to_raise(evidence: FailureEvidence, topic: Topic) -> bool:
    has_refused = _REFUSES.search(evidence.turns[evidence.last_reply()].text)
    return bool(
        evidence.texts("customer") and topic.is_in(evidence.instructions) and not has_refused
    )


def _asks_for(turn: Turn, topic: Topic) -> bool:
    return topic.is_in(turn.text) and without_stop_tokens(turn.text) == turn.text.strip()


def _is_alike(made: ExpectedAction, missing: ExpectedAction) -> bool:
    """Tell whether two calls serve one request: by one tool, or with mostly the same values."""
    values = values_in(missing.expected)
    shared = set(values) & set(values_in(made.expected))
    return made.name == missing.name or (len(values) > 2 and len(shared) > len(values) / 2)
