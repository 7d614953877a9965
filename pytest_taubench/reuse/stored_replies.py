"""One trial's replies in an earlier run: finding a request's, or saying why there is none."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from pytest_taubench._util.text import as_json, one_line
from pytest_taubench.llm.exchange import text_of
from pytest_taubench.reuse.renaming import Pair, WordPairing
from pytest_taubench.reuse.requests import Section
from pytest_taubench.reuse.steps import EXCERPT, excerpts, first_change, shared_start, steps_of
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.exchanges import Exchange, Exchanges, Part
from pytest_taubench.schema.prompts import PromptTexts, of_kind
from pytest_taubench.schema.reuse import Difference, Lack
from pytest_taubench.schema.roles import ModelRole


@dataclass(frozen=True)
class EarlierTrial:
    """A trial as the run that is reused holds it."""

    exchanges: Exchanges
    turns: list[Turn]
    reward: float
    prompts: PromptTexts = field(default_factory=dict)

    def without_new_ids(self) -> "EarlierTrial":
        return replace(self, exchanges=self.exchanges.model_copy(update={"new_ids": {}}))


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
        self.renaming = WordPairing(variation, earlier.exchanges, earlier.turns, turns)
        self._unused = list(
            zip(earlier.exchanges.requests(), earlier.exchanges.exchanges, strict=True)
        )

    def take(self, role: ModelRole, parts: list[Part], up_to: int | None = None) -> Exchange | None:
        """Find the first unused answer to this request, and give it this conversation's ids."""
        for place, (stored, exchange) in enumerate(self._unused):
            is_alike = exchange.role == role and len(stored) == len(parts)
            if is_alike and self._match(stored[:up_to], parts[:up_to]):
                del self._unused[place]
                self.renaming.learn(_pairs(stored[:up_to], parts[:up_to]))
                renamed = self.renaming.applied_to(exchange.answer)
                return exchange.model_copy(update={"answer": renamed})
        return None

    def take_for_reordered_calls(self, parts: list[Part]) -> Exchange | None:
        """Find the judge's answer, if only calls that were made at once have changed places."""
        return None if self._changed_turn() else self.take("judge", parts, up_to=-1)

    def change_in_the_whole(self, reward: float) -> Difference | None:
        """Say how the finished conversation differs from the stored one, if it does."""
        lengths = len(self.earlier.turns), len(self._turns())
        if changed := self._changed_turn():
            return changed
        if lengths[0] != lengths[1]:
            return Difference(kind="length", before=str(lengths[0]), now=str(lengths[1]))
        if reward != self.earlier.reward:
            return Difference(kind="reward", before=f"{self.earlier.reward:g}", now=f"{reward:g}")
        return None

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
                nearest = max(texts, key=lambda each: shared_start(each, text))
                found.before, found.now = excerpts(nearest, text)
        elif kind == "message":
            found.now = one_line(as_json(value), EXCERPT)
            return self._changed_turn() or found
        return found

    def _match(self, stored: list[Part], parts: list[Part]) -> bool:
        if any(old.digest != new.digest for old, new in zip(stored, parts, strict=True)):
            return False
        return self.renaming.allows(_pairs(stored, parts))

    def _shared(self, stored: list[Part], parts: list[Part]) -> int:
        pairs = enumerate(zip(stored, parts, strict=False))
        differing = (place for place, (old, new) in pairs if not self._match([old], [new]))
        return next(differing, min(len(stored), len(parts)))

    def _changed_turn(self) -> Difference | None:
        plays = (self.earlier.turns, self._turns())
        stored, live = (steps_of(turns, self._variation.without_noise) for turns in plays)
        return first_change(stored, live, self.renaming.aligned)


def _pairs(stored: list[Part], parts: list[Part]) -> Iterator[Pair]:
    for old, new in zip(stored, parts, strict=True):
        yield from zip(old.words, new.words, strict=False)
