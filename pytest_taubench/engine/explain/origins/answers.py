"""The origin of something that the agent had to say, or that a judge found lacking."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_taubench._util.text import compact, one_line
from pytest_taubench.engine.explain.origins.evidence import (
    FailureEvidence,
    mentions,
    origin,
    sentences,
    words,
)
from pytest_taubench.engine.explain.origins.omissions import of_early_ending, of_truncation
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.definition import criteria, unsayable
from pytest_taubench.schema.explanation import Origin

_ASKS = re.compile(
    r"(?i)\b(know|ask|tell|how (many|much|long)|what|wonder|confirm|get the|check)\b"
)
_NUMBER = re.compile(r"(?<![\w.#-])\d[\d,]*(?:\.\d+)?(?![\w-])")
_NO_ANSWER = re.compile(r"(?i)\?|\blet me\b")
_ENOUGH = 2  # words that two texts share, for them to be about one thing
_NEAR = 3  # times more or less
_DIGITS_OF_AN_ID = 8


class _Answer(NamedTuple):
    turn: Turn
    sentence: str
    number: str | None  # that could stand in the fact's place
    score: int


def of_unsaid(evidence: FailureEvidence, fact: str) -> Origin:
    replies, shown = evidence.texts("agent"), compact(fact, 80)
    if fact in unsayable(evidence.definition):
        said = (turn.number for turn in replies if fact.lower() in turn.text.lower())
        reason = f"The task asks for {shown}, but tau2 removes each comma from the agent's replies."
        return origin(next(said, evidence.last), "task", "faulty_task", reason)
    best = max(_answers(evidence, fact), key=lambda each: each.score, default=None)
    if best and best.number and not best.turn.truncated:
        reason = f"The agent said {best.number}, where the answer is {one_line(fact, 80)}."
        return origin(best.turn.number, "agent", "wrong_answer", reason)
    if cut := next((turn for turn in replies if turn.truncated), None):
        return of_truncation(cut)
    if best:
        reason = f"The agent answered {compact(best.sentence, 160)}, and never said {shown}."
        return origin(best.turn.number, "agent", "no_answer", reason)
    reason = f"The agent finished without saying {shown}."
    return of_early_ending(evidence) or origin(evidence.last_reply(), "agent", "no_answer", reason)


def _answers(evidence: FailureEvidence, fact: str) -> Iterator[_Answer]:
    """List the agent's sentences about what the customer was told to find out."""
    questions = [each for each in sentences(evidence.instructions) if _ASKS.search(each)]
    topic = words(" ".join([*questions, *evidence.fields_holding(fact), fact]))
    facts = criteria(evidence.definition).get("communicate_info") or []
    for turn in evidence.texts("agent"):
        asked = evidence.texts("customer", before=turn.number)[-1:]
        was_asked = any("?" in t.text and len(topic & words(t.text)) >= _ENOUGH for t in asked)
        for sentence in (
            each.strip() for each in sentences(turn.text) if not _NO_ANSWER.search(each)
        ):
            shared, number = len(topic & words(sentence)), _number_like(fact, sentence, facts)
            if number and (shared or was_asked or _is_new(evidence, number, turn)):
                yield _Answer(turn, sentence, number, shared + _ENOUGH + was_asked)
            elif was_asked and shared >= _ENOUGH:
                yield _Answer(turn, sentence, None, shared + was_asked)


def _is_new(evidence: FailureEvidence, number: str, turn: Turn) -> bool:
    """Tell whether the agent came up with a number, which no tool and no customer gave it."""
    return not any(mentions(each.text, number) for each in evidence.turns[: turn.number])


def _number_like(fact: str, sentence: str, facts: list[str]) -> str | None:
    """Find an id of the fact's length, or an amount near it, that answers nothing else."""
    if not _NUMBER.fullmatch(fact):
        return None
    without_bullet = re.sub(r"^\W*\d+[.)](\s|$)", "", sentence)
    for found in map(str, _NUMBER.findall(without_bullet)):
        plain = found.replace(",", "")
        is_near = float(fact) / _NEAR <= float(plain) <= float(fact) * _NEAR
        is_like = len(plain) == len(fact) if len(fact) >= _DIGITS_OF_AN_ID else is_near
        if is_like and not any(each in plain for each in facts):
            return found.rstrip(",")
    return None


def of_judged(evidence: FailureEvidence, assertion: str) -> Origin:
    """Take the agent's turn that has the most of the assertion's words."""
    topic = words(assertion)
    scores = {
        turn.number: len(topic & words(" ".join([turn.text, *map(str, turn.calls)])))
        for turn in evidence.turns[evidence.start :]
        if turn.is_said_by("agent")
    }
    turn = max(scores, key=scores.__getitem__, default=evidence.last)
    if scores.get(turn, 0) < _ENOUGH:
        if ended := of_early_ending(evidence):
            return ended
        turn = evidence.last_reply()
    return origin(
        turn, "agent", "judged_unmet", f"The judge found this unmet: {one_line(assertion, 300)}"
    )
