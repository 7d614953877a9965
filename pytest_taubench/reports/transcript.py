"""A conversation as the terminal shows it."""

from collections.abc import Iterator, Sequence

from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import one_line, printable
from pytest_taubench.analysis.alignment import Parting
from pytest_taubench.reports.marks import Handover, Mark
from pytest_taubench.schema.conversation import Turn

RESULT_LIMIT = 400
_MARGIN = " " * 14  # so that no text of a model's can pass for a turn or a mark


def transcript(
    turns: list[Turn],
    marks: Sequence[Mark] = (),
    handover: Handover | None = None,
    *,
    whole_results: bool = False,
) -> Iterator[str]:
    for turn in turns:
        if handover and handover.turn == turn.number:
            yield f"  --- {handover.label}"
        yield from turn_lines(turn, whole_results=whole_results)
        for mark in marks:
            if mark.turn == turn.number:
                yield from _mark_lines(mark)
    for mark in marks:
        if mark.turn is None:
            yield from _mark_lines(mark)


def turn_lines(turn: Turn, *, whole_results: bool = False) -> list[str]:
    if turn.result_of:
        text = turn.text if whole_results else one_line(turn.text, RESULT_LIMIT)
        parts = [f"{turn.result_of} {'failed' if turn.error else 'returned'}: {text}"]
    else:
        parts = [turn.text.strip(), *(f"calls {call}" for call in turn.calls)]
    first, *rest = safe_lines("\n".join(filter(None, parts))) or ["(empty)"]
    speaker = "" if turn.result_of else turn.party
    return [f"{turn.number:3} {speaker:10}{first}", *(f"{_MARGIN}{line}" for line in rest)]


def safe_lines(text: str) -> list[str]:
    return printable(scrub(text.replace("\r\n", "\n"))).splitlines()


def parting_in_words(parting: Parting | None, other: str) -> str:
    """Say where two conversations part. `other` names the other run."""
    if parting is None:
        return f"This run and {other} said and called the same."
    ours, theirs = parting.call, parting.other_call
    if ours is None and theirs is None:
        return f"Both made the same calls. Their words first differ at turn {parting.turn}."
    if ours and ours == theirs:
        return f"First call that differs: {ours.name}, which the other party made there."
    if ours and theirs and parting.arguments:
        return f"First call that differs: both called {ours.name}, with other arguments."
    did, other_did = (
        f"called {call.name}" if call else "made no further call" for call in (ours, theirs)
    )
    return f"First call that differs: this run {did}, and {other} {other_did}."


def _mark_lines(mark: Mark) -> Iterator[str]:
    yield f"  >>> {one_line(mark.label, 600)}"
    for contrast in mark.contrasts:
        yield f"      {one_line(contrast.subject)}"
        yield f"        expected {one_line(contrast.expected, 1000)}"
        yield f"        actual   {one_line(contrast.actual, 1000)}"
