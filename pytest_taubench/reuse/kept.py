"""The exchanges of the conversation that is being played, written small."""

import contextlib

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.exchanges import Answer, Clock, Exchanges, Part, sealed
from pytest_taubench.schema.roles import ModelRole

_OPENING = 4  # parts, up to the system prompt, by which an agent's several threads of talk differ


class KeptExchanges:
    def __init__(self) -> None:
        self.conversation_digest: str | None = None
        self.new_ids: dict[str, str] = {}
        self.clock: Clock | None = None
        self._written: list[Json] = []  # each an `Exchange`
        self._latest: dict[object, tuple[int, list[Part]]] = {}  # by role, and by opening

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
        pairs = enumerate(zip(earlier, parts, strict=False))
        shared = next((n for n, (old, new) in pairs if old != new), min(len(earlier), len(parts)))
        self._latest[opening] = self._latest[role] = len(self._written), parts
        written = {
            "role": role,
            "extends": [place, shared] if shared else None,
            "parts": [[part.digest, *part.words] for part in parts[shared:]],
            "answer": answer.model_dump(exclude_defaults=True),
            "tokens": tokens,
        }
        self._written.append({key: value for key, value in written.items() if value is not None})

    def last_parts(self) -> list[list[Part]]:
        """List the latest request with each opening, in an order that threads do not change."""
        return sorted(parts for key, (_, parts) in self._latest.items() if isinstance(key, tuple))

    def document(self) -> Json:
        payloads = [e["answer"]["payload"] for e in self._written if "payload" in e["answer"]]
        common = {
            key: value
            for key, value in (payloads[0].items() if len(payloads) > 1 else ())
            if all(key in other and other[key] == value for other in payloads)
        }
        optional = {
            "conversation_digest": self.conversation_digest,
            "in_every_payload": common,
            "new_ids": self.new_ids,
            "clock": self.clock and self.clock.model_dump(),
        }
        content = {key: value for key, value in optional.items() if value}
        return sealed(content | {"exchanges": [_without(common, each) for each in self._written]})


def _without(common: Json, exchange: Json) -> Json:
    if (payload := exchange["answer"].get("payload")) is None:
        return exchange
    own = {key: value for key, value in payload.items() if key not in common}
    return exchange | {"answer": {"payload": own}}
