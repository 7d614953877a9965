"""A conversation in steps, for comparing it with another play of it."""

import json
import os
from collections.abc import Callable
from typing import NamedTuple

from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import one_line
from pytest_taubench.schema.conversation import Call, Turn
from pytest_taubench.schema.reuse import Difference

_LEAD, EXCERPT = 40, 120  # characters before a difference, and in all


class Said(NamedTuple):
    text: str
    result_of: str | None = None


Move = list[Said]  # a message, with the results of its calls
# A message with no call, or all the calls between two such. A framework makes the calls of one
# reply at once, so they come in any order.
Step = list[Move]
Align = Callable[[str, str], str]  # rewrites a stored text with the words of a live one


def steps_of(turns: list[Turn], cleaned: Callable[[str], str]) -> list[Step]:
    steps: list[Step] = []
    was_calling = False
    for turn in turns:
        said = Said(
            cleaned(" ".join(filter(None, [turn.text, *map(_spelt, turn.calls)]))), turn.result_of
        )
        if turn.result_of and steps:
            steps[-1][-1].append(said)
        elif turn.calls and was_calling:
            steps[-1].append([said])
        else:
            steps.append([[said]])
        was_calling = bool(turn.calls or turn.result_of)
    return steps


def _spelt(call: Call) -> str:
    """Sort its arguments, as a formatter may have done in a committed file."""
    return f"{call.name}({json.dumps(call.arguments, ensure_ascii=False, sort_keys=True)})"


def first_change(stored: list[Step], live: list[Step], align: Align) -> Difference | None:
    """Describe the first move in which two plays differ. The live one may still be going on."""
    for old_step, step in zip(stored, live, strict=False):
        unmatched = list(old_step)
        for move in step:
            changes = [_change(old, move, align) for old in unmatched]
            if None not in changes:
                of_an_output = (each for each in changes if each and each.kind == "output")
                further = Difference(
                    kind="message", role="agent", now=one_line(move[0].text, EXCERPT)
                )
                return next(of_an_output, changes[0] if changes else further)
            del unmatched[changes.index(None)]
        if unmatched and step is not live[-1]:
            return Difference(
                kind="message", role="agent", before=one_line(unmatched[0][0].text, EXCERPT)
            )
    return None


def _change(stored: Move, live: Move, align: Align) -> Difference | None:
    for old, new in zip(stored, live, strict=False):
        if old.text != new.text and (before := align(old.text, new.text)) != new.text:
            found = Difference(kind="message", role="agent")  # its code's, since no model was asked
            if new.result_of:
                found = Difference(kind="output", tool=new.result_of)
            found.before, found.now = excerpts(before, new.text)
            return found
    return None


def shared_start(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071 (no paths)


def excerpts(before: str, now: str) -> tuple[str, str]:
    """Quote two texts from just before their first difference."""
    before, now = scrub(before), scrub(now)
    start = max(0, shared_start(before, now) - _LEAD)
    lead = "..." if start else ""
    return one_line(lead + before[start:], EXCERPT), one_line(lead + now[start:], EXCERPT)
