"""Noticing a server that silently drops old turns, as Ollama does past its context."""

import json
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench.llm.exchange import Reply, Request

NOTE = (
    "the conversation grew and the server's count of its tokens did not, so the server may be "
    "dropping old turns. On Ollama, raise OLLAMA_CONTEXT_LENGTH"
)
_NOTICEABLE_CHARACTERS = 100
_SMALLEST_CONTEXT = 1500  # a count that never moves may be a stand-in's, unless it could be one


@dataclass(frozen=True)
class _Prompt:
    messages: list[Json]
    tokens: int


class TruncationWatch:
    """A watch on the prompt's token count, for one role's side of one conversation."""

    def __init__(self) -> None:
        self._last: _Prompt | None = None
        self._last_after_user: _Prompt | None = None
        self._has_grown = False

    def has_stopped_growing(self, request: Request, reply: Reply) -> bool:
        if not (reply.tokens and reply.tokens.input and request.messages):
            return False
        now = _Prompt(list(request.messages), reply.tokens.input)
        earlier, self._last = self._last, now
        if now.messages[-1]["role"] == "user":
            # Many models leave out earlier reasoning at each user turn, so only like is compared.
            earlier, self._last_after_user = self._last_after_user, now
        if earlier is None or now.messages[: len(earlier.messages)] != earlier.messages:
            return False
        if now.tokens > earlier.tokens:
            self._has_grown = True
            return False
        added = json.dumps(now.messages[len(earlier.messages) :], default=str)
        if len(added) < _NOTICEABLE_CHARACTERS:
            return False
        return self._has_grown or self._could_be_a_context(now.tokens, request)

    def _could_be_a_context(self, tokens: int, request: Request) -> bool:
        if tokens < _SMALLEST_CONTEXT:
            return False
        return tokens < len(json.dumps([request.messages, request.tools], default=str)) / 2
