"""The requests of one conversation and their answers, as they are kept for reuse.

A request is stored only as digests, since the conversation and the prompts already hold its text.
"""

from typing import Any, NamedTuple

from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench.schema.base import Count, Extensible, StoredModel
from pytest_taubench.schema.faults import FaultKind
from pytest_taubench.schema.roles import ModelRole

_CHECKSUM = "checksum"


class Part(NamedTuple):
    """A part of a request. Its words, which may differ between two plays, are not in its digest."""

    digest: str
    words: tuple[str, ...] = ()


class Answer(TypedDict, total=False):
    """What came back, with only the keys that apply. A model for each would slow every run."""

    # A reply to a request of ours, as it was parsed.
    text: str | None
    calls: list[list[str]]  # each one's id, name and arguments
    native: Any
    truncated: bool
    ranking: list[list[str | float]]  # of documents, by an embedder: each one's id and score
    # A reply to a request that an own agent wrote, in its protocol. It is stored as its `delta`.
    payload: Any
    # A fault that the server found in the request or in the reply.
    fault: Extensible[FaultKind]
    why: str
    is_rejection: bool  # of the request
    status: int
    body: str


class Exchange(StoredModel):
    role: Extensible[ModelRole]
    extends: list[Count] = []  # an earlier exchange, and how many of its parts come first
    parts: list[list[str]]  # each one's digest, and then its words
    answer: Answer
    tokens: Json | None = None


class Clock(StoredModel):
    """When a conversation's tools could have read the clock."""

    spans: list[list[int]]  # first and last second since 1970: of the opening, then of each call
    utc_offset: int


class Exchanges(StoredModel):
    # Names the conversation. One that is repeated through reuse keeps its name.
    conversation_digest: str | None = None
    exchanges: list[Exchange]
    new_ids: dict[str, str] = {}  # that tools gave, each with the prefix that all such ids have
    clock: Clock | None = None  # if a tool gave a time

    @classmethod
    def of(cls, document: Json) -> "Exchanges":
        """Parse a sealed document, or raise ValueError if any of it has been altered."""
        stored, previous = cls.model_validate(unsealed(document)), None
        for answer in (exchange.answer for exchange in stored.exchanges):
            if "payload" in answer:
                previous = answer["payload"] = with_delta(previous, answer["payload"])
        return stored

    def requests(self) -> list[list[Part]]:
        """List the whole request of each exchange."""
        requests: list[list[Part]] = []
        for exchange in self.exchanges:
            earlier, shared = exchange.extends or (0, 0)
            own = [Part(digest, tuple(words)) for digest, *words in exchange.parts]
            requests.append([*(requests[earlier][:shared] if shared else ()), *own])
        return requests


def sealed(content: Json, name: str = _CHECKSUM) -> Json:
    """Add a checksum. An edited reply, or one in which a key was masked, is not the model's."""
    return content | {name: short_digest(content)}


def unsealed(document: Json, name: str = _CHECKSUM) -> Json:
    content = {key: value for key, value in document.items() if key != name}
    if sealed(content, name) != document:
        raise ValueError("it is not as it was written")
    return content


def delta(before: Any, now: Any) -> Any:
    """Give the changed entries of a value that has kept its keys, or else a list of the new value.

    Most of a reply is as in the one before.
    """
    old, new = _entries(before), _entries(now)
    if not (new and type(before) is type(now) and list(old) == list(new)):
        return [now]
    return {key: delta(old[key], each) for key, each in new.items() if repr(each) != repr(old[key])}


def with_delta(before: Any, changes: Any) -> Any:
    if isinstance(changes, list):
        return changes[0]
    entries = _entries(before)
    entries |= {key: with_delta(entries[key], each) for key, each in changes.items()}
    return entries if isinstance(before, dict) else list(entries.values())


def _entries(value: Any) -> Json:
    if isinstance(value, list):
        return {str(place): each for place, each in enumerate(value)}
    return dict(value) if isinstance(value, dict) else {}
