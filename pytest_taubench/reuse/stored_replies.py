"""One trial's replies in an earlier run: finding a request's, or saying why there is none."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import as_json, one_line
from pytest_taubench.llm.exchange import text_of
from pytest_taubench.reuse.renaming import Renaming
from pytest_taubench.reuse.requests import Section
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.exchanges import Answer, Exchange, Exchanges, Part
from pytest_taubench.schema.prompts import PromptTexts, of_kind
from pytest_taubench.schema.reuse import Difference, Lack
from pytest_taubench.schema.roles import ModelRole

_LEAD, _EXCERPT = 40, 120  # characters before a difference, and in all


@dataclass(frozen=True)
class EarlierTrial:
    """A trial as the run that is reused holds it."""

    exchanges: Exchanges
    turns: list[Turn]
    reward: float
    prompts: PromptTexts = field(default_factory=dict)


@dataclass(frozen=True)
class NoEarlierTrial:
    lack: Lack
    detail: str | None = None


class StoredReplies:
    def __init__(
        self, earlier: EarlierTrial, variation: Variation, turns: Callable[[], list[Turn]]
    ) -> None:
        """`turns` gives those of the conversation that is being played."""
        self.earlier, self._variation, self._turns = earlier, variation, turns
        self._renaming = Renaming(variation, earlier.exchanges, earlier.turns, turns)
        self._unused = list(
            zip(earlier.exchanges.requests(), earlier.exchanges.exchanges, strict=True)
        )

    def take(self, role: ModelRole, parts: list[Part]) -> Exchange | None:
        """Find the first unused answer to this request, and give it this conversation's ids."""
        for place, (stored, exchange) in enumerate(self._unused):
            if exchange.role == role and len(stored) == len(parts) and self._match(stored, parts):
                del self._unused[place]
                renamed = self._renaming.applied_to(exchange.answer.model_dump())
                return exchange.model_copy(update={"answer": Answer(**renamed)})
        return None

    def has_the_same_turns(self) -> bool:
        return len(self._turns()) == len(self.earlier.turns) and not self._changed_turn()

    def difference(self, role: ModelRole, sections: list[Section], parts: list[Part]) -> Difference:
        """Say how a request differs from the stored one that is most like it."""
        requests = [stored for stored, exchange in self._unused if exchange.role == role]
        if not requests:
            return self._changed_turn() or Difference(kind="further_request", role=role)
        place, stored = max(((self._shared(s, parts), s) for s in requests), key=lambda x: x[0])
        kind, value = sections[min(place, len(sections) - 1)]
        found = Difference(kind=kind, role=role)
        if kind in ("model", "params") and place < min(len(stored), len(parts)):
            before, now = stored[place].words, parts[place].words
            found.before = ", ".join(word for word in before if word not in now) or None
            found.now = ", ".join(word for word in now if word not in before) or None
        elif kind in ("system", "tools") and role == "agent":
            content = value.get("content") if isinstance(value, dict) else value
            text = text_of(content) if kind == "system" else json.dumps(value, default=str)
            prompts = self.earlier.prompts
            texts = [prompts[name] for name in of_kind(kind, list(prompts))]
            if texts and text not in texts:
                nearest = max(texts, key=lambda each: _shared_start(each, text))
                found.before, found.now = _excerpts(nearest, text)
        elif kind == "message":
            found.now = one_line(as_json(value), _EXCERPT)
            return self._changed_turn() or found
        return found

    def _match(self, stored: list[Part], parts: list[Part]) -> bool:
        if any(old.digest != new.digest for old, new in zip(stored, parts, strict=True)):
            return False
        words = (
            zip(old.words, new.words, strict=False) for old, new in zip(stored, parts, strict=True)
        )
        return self._renaming.learn(pair for pairs in words for pair in pairs)

    def _shared(self, stored: list[Part], parts: list[Part]) -> int:
        pairs = enumerate(zip(stored, parts, strict=False))
        differing = (place for place, (old, new) in pairs if not self._match([old], [new]))
        return next(differing, min(len(stored), len(parts)))

    def _changed_turn(self) -> Difference | None:
        """Describe the first turn so far that is not as stored."""
        for old, new in zip(self.earlier.turns, self._turns(), strict=False):
            before, now = (self._variation.without_noise(_spelt(each)) for each in (old, new))
            if before != now and (before := self._renaming.aligned(before, now)) != now:
                is_output = new.result_of and new.result_of == old.result_of
                found = Difference(
                    kind="message", role="agent"
                )  # its code, since no model was asked
                if is_output:
                    found = Difference(kind="output", tool=new.result_of)
                found.before, found.now = _excerpts(before, now)
                return found
        return None


def _spelt(turn: Turn) -> str:
    return " ".join(filter(None, [turn.text, *map(str, turn.calls)]))


def _shared_start(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071 (no paths)


def _excerpts(before: str, now: str) -> tuple[str, str]:
    """Quote two texts from just before their first difference."""
    before, now = scrub(before), scrub(now)
    start = max(0, _shared_start(before, now) - _LEAD)
    lead = "..." if start else ""
    return one_line(lead + before[start:], _EXCERPT), one_line(lead + now[start:], _EXCERPT)
