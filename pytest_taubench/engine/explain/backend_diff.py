"""Where a team's backend ends otherwise than the gold actions leave it."""

import json
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench.backends.plays import GoldComparison, Player
from pytest_taubench.backends.renaming import Renaming
from pytest_taubench.backends.script import Script, Step, setup_of
from pytest_taubench.backends.states.digests import column_of
from pytest_taubench.backends.states.pairing import Change
from pytest_taubench.backends.states.rows import Masking
from pytest_taubench.backends.states.tables import Path, spelt
from pytest_taubench.backends.survey import free_arguments
from pytest_taubench.backends.tools import in_one_form, sounds_like_a_read
from pytest_taubench.engine.explain.state_diff import EndState
from pytest_taubench.schema.conversation import Conversation, ToolCall
from pytest_taubench.schema.definition import compares_databases, gold_actions
from pytest_taubench.schema.explanation import Difference, Write

_SHORT_VALUE = 18


def compare_backends(player: Player, definition: Json, conversation: Conversation) -> EndState:
    if not compares_databases(definition):
        return EndState()
    made = {n: call for n, call in enumerate(conversation.calls) if call["result"] is not None}
    script = Script(setup_of(definition), list(map(Step.of, made.values())))
    contest = player.contest(Script.of_gold(definition), script, watched=True)
    gold = gold_actions(definition)
    earlier = len(contest.expected.changes) - len(gold)  # calls in the task's history
    gold_writes = [
        (Write(name=action["name"], turn=None, action=n), contest.expected.changes[earlier + n])
        for n, action in enumerate(gold)
    ]
    writes = [
        (Write(name=call["name"], turn=call["turn"], call=n), changes)
        for (n, call), changes in zip(made.items(), contest.actual.changes, strict=True)
    ]
    names = _AsInTheConversation(contest)
    differences = [
        Difference(
            path=names.path(change),
            expected=_shown(names.expected({field: change.expected})[field]),
            actual=_shown(names.actual({field: change.actual})[field]),
            expected_by=_last_write(gold_writes, change.expected_path or change.path),
            actual_by=_last_write(writes, change.path),
        )
        for change in contest.comparison.changes
        for field in [str(change.path[-1])]
    ]

    def is_possible(action: Json, calls: list[ToolCall]) -> bool:
        with player.opened() as play:
            for step in (*script.setup, *map(Step.of, calls)):
                play.take(step)
            return not play.call(action["name"], action["arguments"]).is_error

    return EndState(
        differences,
        is_possible=is_possible,
        write_tools=[write.name for write, changes in (*gold_writes, *writes) if changes],
        hints=list(dict.fromkeys(_what_to_ignore(contest.comparison.changes, differences))),
        gold=_as_meant(gold, contest, names, conversation.calls),
    )


class _AsInTheConversation:
    """Each play has new ids of its own, and a reader knows only the conversation's."""

    def __init__(self, contest: GoldComparison) -> None:
        self._recorded, self._paired = contest.actual.play.to_recorded, Renaming()
        self._paired.learn(contest.comparison)

    def actual(self, value: Any) -> Any:
        return self._recorded.applied_to(value)

    def expected(self, value: Any) -> Any:
        return self.actual(self._paired.applied_to(value))

    def path(self, change: Change) -> str:
        rename = self.actual if change.actual_path else self.expected
        return spelt(tuple(rename(list(change.path))))


def _shown(value: Any) -> Any:
    """Put a row's long fields last, or its ids would fill the line that it gets."""
    if isinstance(value, dict):
        value = dict(sorted(value.items(), key=lambda item: len(str(item[1])) > _SHORT_VALUE))
    return to_json_safe(json.loads(json.dumps(value)))


def _last_write(writes: list[tuple[Write, list[Change]]], path: Path) -> Write | None:
    """Find the last call that changed this field, or one inside or around it."""
    for write, changes in reversed(writes):
        if any(path[: len(change.path)] == change.path[: len(path)] for change in changes):
            return write
    return None


def _what_to_ignore(changes: list[Change], differences: list[Difference]) -> Iterator[str]:
    """Point out differences that a right agent may well leave."""
    for change, found in zip(changes, differences, strict=True):
        values, column = (
            (found.expected, found.actual),
            column_of(change.path, Masking(set(), {}, ())),
        )
        if found.actual_by and sounds_like_a_read(found.actual_by.name):
            path = column if len(change.path) > 2 else change.path[0]
            yield (
                f"{found.actual_by.name} sounds like a read, yet it writes to {path}. If that is "
                f'only a log, add "{path}" to your Domain\'s ignore.'
            )
        elif all(isinstance(each, str) and len(each.split()) > 2 for each in values):
            yield f'If {column} is free text, add "{column}" to your Domain\'s ignore.'


def _as_meant(
    gold: list[Json], contest: GoldComparison, names: _AsInTheConversation, calls: list[ToolCall]
) -> list[Json]:
    """Write the gold actions so that a call differs from one only where that counts."""
    tools = contest.expected.play.session.tools
    free = free_arguments(contest.expected) | free_arguments(contest.actual)
    meant = []
    for action, made in zip(gold[::-1], contest.expected.calls[::-1], strict=False):
        arguments, tool = names.expected(made.arguments), tools[action["name"]]
        wanted = in_one_form(tool, arguments)
        its_calls = [call["arguments"] for call in calls if call["name"] == tool.name]
        for given in its_calls:  # as the agent wrote it, if that means the same
            found = in_one_form(tool, given)
            arguments |= {k: given[k] for k in given if k in wanted and wanted[k] == found.get(k)}
        written = [(key, value) for each in (arguments, *its_calls) for key, value in each.items()]
        ignored = {key for key, value in written if isinstance(value, str) and value in free}
        compared = [key for key in dict(written) if key not in ignored]
        meant.append(action | {"arguments": arguments, "compare_args": compared})
    return meant[::-1]
