"""Playing a task's gold actions before anything is spent, to see what they do to the state."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pytest_taubench._util.documents import Json
from pytest_taubench.backends.plays import DRAWS, Player, ScriptResult, StepFailed
from pytest_taubench.backends.references import Returned, reference_in
from pytest_taubench.backends.script import Script
from pytest_taubench.backends.states.compare import Circumstances, Comparison, compare
from pytest_taubench.backends.states.digests import column_of, end_state_digests
from pytest_taubench.backends.states.rows import Masking
from pytest_taubench.backends.states.tables import leaves
from pytest_taubench.backends.states.words import Span, instants_in, time_in, words_in
from pytest_taubench.backends.tools import sounds_like_a_read
from pytest_taubench.schema.definition import reward_basis
from pytest_taubench.schema.own_domain import EndStateDigests

SetAside = Literal["id", "time", "order"]


class Flaw(NamedTuple):
    """Why a task cannot be graded."""

    rule: Literal["cannot-start", "gold-write-fails", "unseen-write", "unrepeatable"]
    text: str


@dataclass(frozen=True)
class Survey:
    flaw: Flaw | None = None
    calls: list[Returned] = field(default_factory=list)  # the gold ones, as they were made
    writes: list[bool] = field(default_factory=list)  # whether each changed the state
    end_state: EndStateDigests = field(default_factory=dict)
    set_aside: dict[str, SetAside] = field(default_factory=dict)  # by field
    matched_patterns: frozenset[str] = frozenset()  # of `ignore`
    free_arguments: frozenset[str] = frozenset()  # values that only reach ignored fields


def survey(player: Player, definition: Json) -> Survey:
    for _ in range(DRAWS):
        found = _survey(player, definition)
        if not (found.flaw and found.flaw.rule == "unrepeatable"):
            break
    return found


def _survey(player: Player, definition: Json) -> Survey:
    script, started = Script.of_gold(definition), time.time()
    try:
        first = player.play(script, "each step")
    except StepFailed as error:
        return Survey(Flaw("gold-write-fails", str(error)))
    try:
        twin = player.play(first.as_recording())  # as a right agent's calls will be
    except StepFailed as error:
        fix = "Have each backend count its ids afresh, or name such an argument after its table."
        return Survey(Flaw("unrepeatable", f"{error}\n{fix}"))
    passed = words_in([call.arguments for call in first.calls])
    known = Circumstances(Span(started, time.time()), first.start, script.words, passed)
    both = compare((first.end, twin.end), (twin.end, first.end), known)
    counts = "DB" in reward_basis(definition)
    return Survey(
        flaw=(_unrepeatable(both) or _unseen_write(script, first)) if counts else None,
        calls=list(first.calls),
        writes=list(map(bool, first.changes)),
        end_state=end_state_digests(first.start, first.end, twin.end, script.words),
        set_aside=_set_aside(first, both, known),
        matched_patterns=frozenset(pattern for pattern in first.ignored if first.ignored[pattern]),
        free_arguments=free_arguments(first),
    )


def free_arguments(played: ScriptResult) -> frozenset[str]:
    """Pick the texts of the calls that went into an ignored field, and into none that counts."""
    given = {text for call in played.calls for text in _texts(call.arguments)}
    ignored = given.intersection(_texts(played.ignored))
    counted = _texts([change.actual for changes in played.changes for change in changes])
    keys = (str(key) for changes in played.changes for change in changes for key in change.path)
    return frozenset(ignored.difference(counted, keys))


def _texts(value: Any) -> list[str]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, str)]


def _blanking(both: Comparison) -> Masking:
    return Masking({*both.expected_ids, *both.expected_ids.values()}, {}, ())


def _unrepeatable(both: Comparison) -> Flaw | None:
    if not both.changes:
        return None
    column = column_of(both.changes[0].path, _blanking(both))
    return Flaw(
        "unrepeatable",
        f"its gold actions leave {column} otherwise each time, so a right agent would fail. Make "
        "the backend repeatable there, or name it in `ignore`.",
    )


def _unseen_write(script: Script, played: ScriptResult) -> Flaw | None:
    arguments = (leaf for step in script.steps for _, leaf in leaves(step.arguments))
    referred_to = {reference.tool for reference in map(reference_in, arguments) if reference}
    for step, changes in zip(script.steps, played.changes, strict=True):
        if not (
            changes or step.recorded or step.name in referred_to or sounds_like_a_read(step.name)
        ):
            return Flaw(
                "unseen-write",
                f"{step} changed nothing in what `state` returns, so an agent would pass without "
                "it. Have `state` return what it writes, afresh at each call and outside `ignore`. "
                f"If it only reads, take it out of `actions`. It returned: "
                f"{played.outputs[script.steps.index(step)].text[:200]}",
            )
    return None


def _set_aside(played: ScriptResult, both: Comparison, known: Circumstances) -> dict[str, SetAside]:
    new_ids = _blanking(both)
    found: dict[str, SetAside] = {}
    for row in both.expected_rows:
        is_under_a_new_id = any(not isinstance(each.scope, tuple) for each in row.address.ids)
        if is_under_a_new_id and not any(row.path[-1] == f.value for f in row.fields.values()):
            found[column_of(row.path, new_ids)] = "id"
        found |= {column_of(f.path, new_ids): "id" for f in row.fields.values() if f.masked.ids}
    made = (change for changes in played.changes for change in changes if not change.expected_path)
    tables = Counter(change.path[0] for change in made if len(change.path) == 2)
    found |= {str(table): "order" for table, new_rows in tables.items() if new_rows > 1}
    fixed = instants_in(known.stated)
    for change in (change for changes in played.changes for change in changes):
        for path, value in leaves(change.actual, change.path):
            times = filter(None, map(time_in, words_in(value)))
            if any(each.seconds not in fixed and known.span.holds(each) for each in times):
                found[column_of(path, new_ids)] = "time"
    return found
