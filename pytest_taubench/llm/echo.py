"""Telling a server's own words from the request that it quotes, which may say anything."""

import json
import re

from pytest_taubench._util.documents import Json

_WORD = re.compile(r"\\[nrt]|(\w+)")  # an escaped line break is no part of the next word
_QUOTE_LENGTH = 5  # words. Fewer may agree by chance.


class Echo:
    def __init__(self, request: Json) -> None:
        self._words = _joined(_words(json.dumps(request, ensure_ascii=False, default=str)))

    def holds(self, text: str) -> bool:
        """Whether the request has these words, in this order."""
        return _joined(_words(text)) in self._words

    def removed_from(self, message: str) -> str:
        words = _words(message)
        for start in range(len(words) - _QUOTE_LENGTH + 1):
            quote = words[start : start + _QUOTE_LENGTH]
            if _joined(quote) in self._words:
                begin, end = quote[0].start(), quote[-1].end()
                message = message[:begin] + "…" * (end - begin) + message[end:]
        return message


def _words(text: str) -> list[re.Match[str]]:
    return [found for found in _WORD.finditer(text) if found[1]]


def _joined(words: list[re.Match[str]]) -> str:
    return f" {' '.join(word[1] for word in words).lower()} "
