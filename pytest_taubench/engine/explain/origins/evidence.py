"""A failed conversation, as the rules search it."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import one_line
from pytest_taubench.backends.states.tables import leaves
from pytest_taubench.schema.conversation import Conversation, Turn, without_stop_tokens
from pytest_taubench.schema.definition import scenario_in_prose
from pytest_taubench.schema.explanation import Origin, OriginKind, OriginParty, Party

_STEM = 5  # letters, so that "cancelled" meets "cancellation"
_TELLING_VALUE = 4  # characters; a shorter one turns up by chance
_READ_OF_A_TEXT = 20_000
_COMMON = (
    "a about after agent all also an and any are as ask at be before but by can could did do does "
    "for from get has have how i id if in is it its just know like me my no not now of on one or "
    "our please should so that the their them then there these they this to want was we what when "
    "which will with would you your"
)
# The verbs of tools' names, for which people say something else.
_GENERIC = "add call change check create make modify new set toggle update"
_FAREWELL = re.compile(
    r"(?i)\b(thanks?|bye|goodbye|take care|you too|that.s (all|it|everything)|all set|appreciate"
    r"|great|perfect|will do|(good|nice|wonderful) day)\b"
)


def words(text: str) -> set[str]:
    """Reduce a text to the stems of its telling words."""
    return _stems(text[:_READ_OF_A_TEXT]) - _COMMON_STEMS


def _stems(text: str) -> set[str]:
    found = re.findall(r"[^\W\d_]{2,}", text.lower().replace("-", ""))
    return {re.sub(r"(?<=...)(s|ed|ing)$", "", word)[:_STEM] for word in found}


_COMMON_STEMS, _GENERIC_STEMS = _stems(_COMMON), _stems(_GENERIC)


def words_of_tool(name: str) -> set[str]:
    return words(name.rpartition(":")[2]) - _GENERIC_STEMS


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+|\n+", text[:_READ_OF_A_TEXT])


def values_in(data: Any) -> list[str]:
    """List the single values of an argument that would be recognised in a text."""
    texts = (str(value) for _, value in leaves(data) if type(value) in (str, int, float))
    return [text for text in dict.fromkeys(texts) if len(text) >= _TELLING_VALUE]


def target_of(arguments: Json) -> str | None:
    """Find the id that says what a call is for: its first argument that looks like one."""
    for name, value in arguments.items():
        is_word = type(value) in (str, int) and re.fullmatch(r"\S{1,80}", str(value))
        is_a_code = isinstance(value, str) and re.search(r"\d", value)
        if is_word and (name.lower().endswith("id") or is_a_code):
            return str(value)
    return None


def in_words(tool: str, arguments: Json) -> str:
    target = target_of(arguments)
    return f"{tool} for {target}" if target else tool


def mentions(text: str, value: str) -> bool:
    """Tell whether a text has this value, as a word of its own."""
    spelt = re.escape(value.lstrip("#")).replace("_", "[_ ]")
    return bool(re.search(rf"(?i)(?<![^\W_])(?<!\w_){spelt}(?!_?[^\W_])", text))


def is_farewell(text: str) -> bool:
    said = [each for each in sentences(without_stop_tokens(text)) if each]
    return "?" not in text and sum(bool(_FAREWELL.search(each)) for each in said) >= len(said) * 0.6


@dataclass(frozen=True)
class FailureEvidence:
    definition: Json
    conversation: Conversation
    start: int  # earlier turns are the task's own, or those of a conversation that passed

    @property
    def turns(self) -> list[Turn]:
        return self.conversation.turns

    @functools.cached_property
    def instructions(self) -> str:
        return "\n".join(scenario_in_prose(self.definition, with_ticket=True).values())

    @property
    def last(self) -> int:
        return max(len(self.turns) - 1, 0)

    @property
    def agent_has_called(self) -> bool:
        return any(turn.calls for turn in self.turns if turn.party == "agent")

    def texts(
        self, party: Party | None = None, *, after: int = -1, before: int | None = None
    ) -> list[Turn]:
        """List the turns in which that party, or either, said something.

        The customer's own go back beyond `start`, since what it asked for there still stands.
        """
        turns = self.turns[max(0 if party == "customer" else self.start, after + 1) : before]
        said = (turn for turn in turns if turn.text.strip() and not turn.result_of)
        return [turn for turn in said if party in (None, turn.party)]

    def last_reply(self) -> int:
        """Find the agent's last reply before the goodbyes."""
        replies = self.texts("agent")
        while len(replies) > 1 and self._answers_a_farewell(replies[-1]):
            replies.pop()
        return replies[-1].number if replies else self.last

    def names_of(self, value: str) -> list[str]:
        """Find what the tools' results call the thing with this id, or else the things in it."""
        holders = [each for each in self._objects if value in each.values()]
        own = [each["name"] for each in holders if isinstance(each.get("name"), str)]
        records = [each for each in holders if next(iter(each.values())) == value]
        inner = (name for path, name in leaves(records) if path[-1:] == ("name",))
        return own or [name for name in inner if isinstance(name, str)]

    def fields_holding(self, value: str) -> list[str]:
        return [
            str(path[-1]) for path, each in leaves(self._objects) if path and str(each) == value
        ]

    @functools.cached_property
    def _objects(self) -> list[Json]:
        found: list[Json] = []
        for turn in self.turns:
            with contextlib.suppress(ValueError, RecursionError):
                found += _objects_in(json.loads(turn.text)) if turn.result_of else []
        return found

    def _answers_a_farewell(self, reply: Turn) -> bool:
        before = self.turns[reply.number - 1]
        is_thanked = before.is_said_by("customer") and is_farewell(before.text)
        return is_thanked and bool(re.search(r"(?i)welcome|\bday\b|bye", reply.text))


def _objects_in(data: Any) -> Iterator[Json]:
    if isinstance(data, dict):
        yield data
    for each in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _objects_in(each)


def origin(
    turn: int, party: OriginParty, kind: OriginKind, reason: str, tool: str | None = None
) -> Origin:
    return Origin(
        turn=turn,
        party=party,
        kind=kind,
        reason=one_line(reason, 500),
        tool=tool and one_line(tool),
    )
