"""Noticing that a resumed run's own agent sends another prompt than it did before."""

from collections import defaultdict

from pytest_taubench._util.text import count
from pytest_taubench.schema.prompts import KIND_IN_WORDS, of_kind
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.store.reader import RunReader


class PromptWatch:
    def __init__(self, run: RunReader) -> None:
        is_own = run.manifest.agent == "own"
        self._reused = [each for each in run.records.values() if is_own and each.is_measured]
        self._earlier: dict[str, list[list[str]]] = defaultdict(list)  # by domain, as policies are
        for record in self._reused:
            self._earlier[record.domain].append(record.prompts)

    def notice(self, record: TrialRecord) -> str | None:
        """Given once. Only a conversation's first prompt counts, since it may hand over later."""
        for kind, words in KIND_IN_WORDS.items():
            sent = (of_kind(kind, names) for names in self._earlier[record.domain])
            earlier, now = [names[0] for names in sent if names], of_kind(kind, record.prompts)
            is_always_new = 1 < len(earlier) == len(set(earlier))  # as with a session's id in it
            if earlier and now and now[0] not in earlier and not is_always_new:
                self._earlier.clear()
                return (
                    f"on resuming, your own agent's {words} had changed, from prompts/{earlier[0]} "
                    f"to prompts/{now[0]}. {count(len(self._reused), 'result')} came from before; "
                    "for a verdict on this agent, start a new run."
                )
        return None
