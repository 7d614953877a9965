"""The exchanges of the conversation that is being played, written small."""

import contextlib

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.exchanges import Answer, Clock, Exchanges, Part, delta, sealed
from pytest_taubench.schema.roles import ModelRole

# The model, its parameters, its tools and its first message tell an agent's threads of talk apart.
_OPENING = 4


class KeptExchanges:
    def __init__(self) -> None:
        self.conversation_digest: str | None = None
        self.new_ids: dict[str, str] = {}
        self.clock: Clock | None = None
        self._written: list[Json] = []  # each an `Exchange`
        self._latest: dict[object, tuple[int, list[Part]]] = {}  # by role, and by opening
        self._latest_payload: Json | None = None

    @classmethod
    def of(cls, document: Json | None, without: ModelRole | None) -> "KeptExchanges":
        """Take up stored ones. If they are damaged, a later run must ask again."""
        kept = cls()
        with contextlib.suppress(ValueError):
            stored = Exchanges.of(document or {})
            kept.clock = stored.clock
            for parts, each in zip(stored.requests(), stored.exchanges, strict=True):
                if each.role != without:
                    kept.add(each.role, parts, each.answer, each.tokens)
        return kept

    def add(self, role: ModelRole, parts: list[Part], answer: Answer, tokens: Json | None) -> None:
        opening = (role, *parts[:_OPENING])
        place, earlier = self._latest.get(opening) or self._latest.get(role) or (0, [])
        shared = min(len(earlier), len(parts))
        while earlier[:shared] != parts[:shared]:
            shared -= 1
        self._latest[opening] = self._latest[role] = len(self._written), parts
        if "payload" in answer:
            changes = delta(self._latest_payload, answer["payload"])
            self._latest_payload, answer = answer["payload"], answer | {"payload": changes}
        written = {
            "role": role,
            "extends": [place, shared] if shared else None,
            "parts": [[part.digest, *part.words] for part in parts[shared:]],
            "answer": answer,
            "tokens": tokens,
        }
        self._written.append({key: value for key, value in written.items() if value is not None})

    def last_parts(self) -> list[list[Part]]:
        """List the latest request with each opening, in an order that threads do not change."""
        return sorted(parts for key, (_, parts) in self._latest.items() if isinstance(key, tuple))

    def document(self) -> Json:
        optional = {
            "conversation_digest": self.conversation_digest,
            "new_ids": self.new_ids,
            "clock": self.clock and self.clock.model_dump(),
        }
        content = {key: value for key, value in optional.items() if value}
        return sealed(content | {"exchanges": list(self._written)})
