"""Text from models and users, made safe to show."""

import json
import math
import re
from typing import Any

from pytest_taubench._util.secrets import scrub

LONGEST_LINE = 2000
_SURROGATES = re.compile("[\ud800-\udfff]")
# Escape codes, and the marks that reorder a line, would let a model rewrite what is on screen.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_NOISY_NUMBER = re.compile(r"(?<![\w.])\d{1,7}\.\d{0,6}?(?:0{7,16}|9{7,16})\d{0,3}(?![\w.])")
# CI runners obey these sequences in a log line.
_CI_COMMAND = re.compile(r"##(?=(?:vso|teamcity)?\[)|^(\s*:)(?=:)", re.MULTILINE)


def without_surrogates(text: str) -> str:
    """Replace each half of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def printable(text: str) -> str:
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    return _CI_COMMAND.sub(lambda found: f"{found[0]} ", text)


def one_line(text: str, limit: int = 200) -> str:
    # Scrubbed first: a key that is cut in two would not be recognised later.
    line = " ".join(scrub(text)[: limit * 8].split())
    return printable(line if len(line) <= limit else line[: limit - 3] + "...")


def whole_line(text: str) -> str:
    """Put text on one line, cutting only runaway text."""
    return one_line(text, LONGEST_LINE)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def compact(value: Any, limit: int = 200) -> str:
    return one_line(as_json(value), limit)


def tidy_numbers(text: str) -> str:
    """Drop the noise of floating-point sums, as in 10.840000000000003."""
    return _NOISY_NUMBER.sub(lambda found: repr(round(float(found[0]), 8)), text)


def tidy_pair(one: str, other: str) -> tuple[str, str]:
    """Tidy two values that are compared, unless the noise is all that they differ in."""
    tidied = tidy_numbers(one), tidy_numbers(other)
    return (one, other) if tidied[0] == tidied[1] else tidied


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def roughly(number: float) -> str:
    """Write an estimate to three significant figures."""
    return f"{float(f'{number:.3g}'):,.0f}"


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def money(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.{2 if cost >= 1 else 4}f}"


def rough_money(cost: float) -> str:
    """Write a cost to two significant figures."""
    rounded = float(f"{cost:.1e}")
    return f"${rounded:,.{max(1 - math.floor(math.log10(rounded)), 0) if rounded else 0}f}"


def tags_in_words(tags: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in tags.items())


def some_of(names: list[str], shown: int) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
