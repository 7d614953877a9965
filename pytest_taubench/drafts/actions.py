"""A transcript's writes, as a task's actions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import some_of
from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.backends.plays import StepFailed
from pytest_taubench.backends.references import Reference, as_literal, id_in_prose, with_each_value
from pytest_taubench.backends.script import Step
from pytest_taubench.backends.states.tables import leaves, table_named_by
from pytest_taubench.backends.states.words import words_in
from pytest_taubench.backends.tools import sounds_like_a_read
from pytest_taubench.drafts.transcripts import Called, Said, Transcript


@dataclass(frozen=True)
class Writes:
    calls: list[Called]
    doubts: list[str] = field(default_factory=list)  # for whoever reviews the draft


def writes_by_name(transcript: Transcript, known: dict[str, bool]) -> Writes:
    """Pick the writes. `known` says of a domain's tools whether each is one."""
    calls = _succeeded(transcript)
    writes = [each for each in calls if known.get(each.name, not sounds_like_a_read(each.name))]
    guessed = list(dict.fromkeys(each.name for each in calls if each.name not in known))
    doubt = f"Only their names tell whether these tools write: {some_of(guessed, 10)}."
    return Writes(writes, [doubt] if guessed else [])


def writes_in_play(transcript: Transcript, backend: BackendDomain) -> Writes:
    """Pick the writes by making the calls on a fresh backend, as far as its data allow."""
    writes, in_vain, player = [], [], backend.player
    with backend.refusing(), player.opened() as play:
        state, _ = player.state_of(play)
        for call in _succeeded(transcript):
            try:
                play.take(Step(call.name, call.arguments, call.output))
            except StepFailed:
                in_vain.append(call.name)
            before, (state, _) = state, player.state_of(play)
            if state != before:
                writes.append(call)
            elif not sounds_like_a_read(call.name):  # it may have been about someone unknown here
                writes.append(call)
                in_vain.append(call.name)
    doubt = (
        f"On {backend.name}'s own data, {some_of(list(dict.fromkeys(in_vain)), 10)} failed or "
        "changed nothing: use people and things that it has, add a setup, or drop what only reads."
    )
    return Writes(writes, [doubt] if in_vain else [])


def _succeeded(transcript: Transcript) -> list[Called]:
    return [call for call in transcript.calls if not (call.output and call.output.is_error)]


def as_actions(transcript: Transcript, writes: list[Called]) -> list[Json]:
    """Write the calls as a task has them. An id that an earlier one made becomes a reference."""
    actions: list[Json] = []
    made: dict[object, Reference] = {}
    seen: set[str] = set()  # the words of the conversation so far

    def written(name: str, value: Any) -> Any:
        may_be_an_id = isinstance(value, str) or table_named_by(name, "", ()) is not None
        return str(made[value]) if may_be_an_id and value in made else as_literal(value)

    for event in transcript.events:
        if isinstance(event, Said):
            seen |= words_in(event.text)
            continue
        seen |= words_in(event.arguments)
        if any(event is each for each in writes):
            actions.append({event.name: with_each_value(event.arguments, written)})
            is_alone = sum(each.name == event.name for each in writes) == 1
            number = None if is_alone else sum(event.name in each for each in actions)
            for path, value in _ids_returned(event):
                if not words_in(value) <= seen:
                    made.setdefault(value, Reference(event.name, number, path))
        seen |= words_in(event.output.data) if event.output else set()
    return actions


def _ids_returned(call: Called) -> Iterator[tuple[tuple[str, ...], str | int]]:
    data = call.output.data if call.output else None
    if isinstance(data, str) and (found := id_in_prose(data, call.arguments)):
        yield (() if found == data else ("id",)), found
    for path, value in leaves(data) if isinstance(data, dict | list) else ():
        steps = tuple(map(str, path))
        is_an_id = path and table_named_by(path[-1], "", ()) is not None
        if is_an_id and type(value) in (str, int) and re.fullmatch(r"[\w-]+", "".join(steps)):
            yield steps, value
