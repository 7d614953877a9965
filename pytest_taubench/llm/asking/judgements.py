"""Reading a judge's verdicts and a reranker's rating out of free text."""

import difflib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.documents import Json, to_json_safe

_MAX_STARTS = 200
_MIN_LIKENESS = 0.6


def read_verdicts(text: str, assertions: list[str]) -> list[Json]:
    """Read exactly one boolean verdict for each assertion, in their order, or raise ValueError.

    tau2 never counts verdicts, so `{}` would score 1.0 there.
    """
    problem = "it holds no JSON with results"
    readings = []
    for value in json_values(text):
        results = value.get("results", [value]) if isinstance(value, dict) else value
        try:
            readings.append(_match(results, assertions))
        except ValueError as error:
            problem = str(error)
    if not readings:
        raise ValueError(problem)
    if len({tuple(each["metExpectation"] for each in reading) for reading in readings}) > 1:
        raise ValueError("it gives contradicting sets of verdicts")
    return readings[-1]


def read_rating(text: str) -> int:
    for value in json_values(text):
        score = value.get("relevance_score") if isinstance(value, dict) else value
        if isinstance(score, int | float) and not isinstance(score, bool):
            return round(score)
    numbers = re.findall(r"\d{1,9}(?:\.\d+)?", re.sub(r"(/|out of )\s*10\b|0\s*-\s*10", "", text))
    if len(set(numbers)) != 1:
        raise ValueError("it holds no single rating")
    return round(float(numbers[0]))


def json_values(text: str) -> Iterator[Any]:
    """Yield the whole text if it is JSON, since that may quote a fence; else the JSON inside it."""
    try:
        yield to_json_safe(json.loads(text))
        return
    except (ValueError, RecursionError):
        text = text.rpartition("</think>")[2]
    end = 0
    for start in itertools.islice(re.finditer(r'\{\s*"|\[\s*\{', text), _MAX_STARTS):
        if start.start() >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, start.start())
                yield to_json_safe(value)
            except (ValueError, RecursionError):
                continue


def _match(results: Any, assertions: list[str]) -> list[Json]:
    if not isinstance(results, list) or not all(
        isinstance(each, dict) and isinstance(each.get("metExpectation"), bool) for each in results
    ):
        raise ValueError("each result needs metExpectation, true or false")
    if len(results) != len(assertions):
        raise ValueError(f"it gives {len(results)} verdicts for {len(assertions)} assertions")
    likeness = [
        [_likeness(result.get("expectedOutcome"), assertion) for assertion in assertions]
        for result in results
    ]
    matched: dict[int, Json] = {}
    for result, row in zip(results, likeness, strict=True):
        best = [i for i, score in enumerate(row) if score == max(row) and i not in matched]
        if not best or (max(row) < _MIN_LIKENESS and len(assertions) > 1):
            raise ValueError("its verdicts do not name each assertion once")
        matched[best[0]] = result
    return [
        {
            "expectedOutcome": assertion,
            "reasoning": str(matched[index].get("reasoning") or ""),
            "metExpectation": matched[index]["metExpectation"],
        }
        for index, assertion in enumerate(assertions)
    ]


def _likeness(quoted: Any, assertion: str) -> float:
    first, second = (" ".join(str(x)[:1000].lower().split()) for x in (quoted, assertion))
    return difflib.SequenceMatcher(None, first, second, autojunk=False).ratio()
