"""Telling a server's own words from the request that it quotes, which may say anything."""

import json
import re

from pytest_taubench._util.documents import Json

_WORD = re.compile(r"\\[nrt]|(\w+)")  # an escaped line break is no part of the next word
_MARKS = ("'", '"', "`")
_QUOTE_LENGTH = 5  # words. Fewer may agree by chance.


class Echo:
    def __init__(self, request: Json) -> None:
        self._text = json.dumps(request, ensure_ascii=False, default=str).lower()
        self._words = _joined(_words(self._text))

    def is_quoted(self, phrase: re.Match[str]) -> bool:
        """Tell whether a phrase is in the request and, as that may be chance, looks quoted."""
        before, after = phrase.string[: phrase.start()], phrase.string[phrase.end() :]
        words = _words(phrase[0])
        if _joined(words) not in self._words:
            return False
        longer = (_words(before)[-1:] + words, words + _words(after)[:1])
        return (
            any(len(each) > len(words) and _joined(each) in self._words for each in longer)
            or (before.endswith(_MARKS) and after.lstrip(".!").startswith(_MARKS))
            or any(f'"{phrase[0].lower()}{end}"' in self._text for end in ("", "."))
        )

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
