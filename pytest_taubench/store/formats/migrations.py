"""Bringing what releases 0.1 and 0.2 stored up to date, as it is read.

Those releases kept some facts only in their messages. The wordings here are theirs, and must not
follow today's. A change to the format raises `FORMAT_VERSION`, adds a step here, and puts a run of
the old format into `tests/stored/`.
"""

import itertools
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.secrets import scrub
from pytest_taubench.config.agent_command import parse_command, shown_command
from pytest_taubench.data.digests import task_digests
from pytest_taubench.schema.conversation import Annotation, Conversation
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.explanation import CauseKind, Explanation
from pytest_taubench.schema.manifest import NODE_IDS, Manifest, RunState, picking_flag
from pytest_taubench.schema.record import NoteKind, TrialEntry, TrialRecord
from pytest_taubench.schema.report import IN_TEARDOWN, JsonReport, Report
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store import layout
from pytest_taubench.store.conditions import Conditions
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.run import Run

_NOTES: dict[str, NoteKind] = {
    "the simulator ended the conversation early": "ended_early",
    "the agent wrote a tool call as plain text": "call_as_text",
    "your own agent made no request through the gateway": "unseen_agent",
}
_CAUSES: dict[str, CauseKind] = {
    "write never made": "write_never_made",
    "wrong arguments": "wrong_arguments",
    "write refused": "write_refused",
    "same items in another order": "reordered",
    "unexpected write": "unexpected_write",
    "write made too late": "write_too_late",
    "required action": "required_action",
    "the database differs": "database_differs",
    "end state fails": "assertion_failed",
    "required information": "not_communicated",
    "the judge found": "judged_unmet",
    "the simulator ended": "ended_early",
    "faulty agent reply": "faulty_reply",
    **dict.fromkeys(("cut off", "context window", "ended by"), "cut_off"),
}
_CONDITIONS = {
    r"data \((.*)\)": r"data:\1",
    r"the policy, tools or database of (.*)": r"own_domain:\1",
    r"the simulator's class": "simulator_class",
}


def parse_manifest(document: Any) -> Manifest:
    manifest = Manifest.model_validate(document)
    if "picked_by" not in document:
        _add_filters(manifest, manifest.pytest_filters)
        manifest = with_teardowns_apart(manifest)
    command = manifest.config.agent_command
    if command and manifest.agent_files is None and shown_command(command) != command:
        # It was stored whole, and any report made now would repeat its secrets.
        manifest.config.agent_command, manifest.arguments = shown_command(command), None
        manifest.agent_digest = short_digest(scrub(parse_command("agent_command", command)))
    return manifest


def with_teardowns_apart(manifest: Manifest) -> Manifest:
    """Split the one list of failures that a report has, and that older manifests had."""
    tests = manifest.failed_tests
    manifest.failed_tests = [each for each in tests if not each.endswith(IN_TEARDOWN)]
    manifest.failed_teardowns = [
        each.removesuffix(IN_TEARDOWN) for each in tests if each.endswith(IN_TEARDOWN)
    ]
    return manifest


def upgraded_report(report: Report) -> Report:
    if "picked_by" not in report.run.model_fields_set:
        _add_filters(report.run, report.run.subset)
    return report


def parse_json_report(document: Any) -> JsonReport:
    for test in document.get("tests") or ():
        if record := (test.get("metadata") or {}).get("taubench"):
            test["metadata"]["taubench"] = parse_record(record)
    parsed = JsonReport.model_validate(document)
    parsed.taubench = parsed.taubench and upgraded_report(parsed.taubench)
    return parsed


def parse_record(document: Any) -> TrialRecord:
    if document.get("known_bad") is not None:  # an xfail's reason may be a ticket's number
        document["known_bad"] = str(document["known_bad"])
    record = TrialRecord.model_validate(document)
    _add_note_kinds(record)
    if (found := record.explanation) and "cause_kind" not in found.model_fields_set:
        kinds = (kind for start, kind in _CAUSES.items() if found.cause.startswith(start))
        found.cause_kind = next(kinds, "unknown")
        _add_deciding_turns(found)
    return record


def parse_conversation(simulation: Any) -> Conversation:
    conversation = Conversation.of(simulation)
    _add_note_kinds(conversation.annotation)
    return conversation


def upgraded_conditions(stored: Conditions) -> Conditions:
    for wording, key in _CONDITIONS.items():
        stored = {re.sub(f"^{wording}$", key, name): value for name, value in stored.items()}
    return stored


def add_setup_digests(manifest: Manifest, read_definitions: Callable[[], Definitions]) -> None:
    """Add the digest that 0.1 did not store, from the definitions that it did."""
    lacking = [entry for entry in manifest.plan if entry.setup_digest is None]
    definitions = read_definitions() if lacking else {}
    for entry in lacking:
        if definition := definitions.get(entry.key.task):
            with well_formed(Path(layout.TASKS), "a run's tasks"):
                digests = task_digests(definition)
            if not digests.differ_from(entry.digests):  # as they may, where a key was masked
                entry.set_digests(digests)


def complete_from_folder(
    report: Report, records: dict[TrialKey, TrialRecord], folder: Run
) -> list[TrialEntry]:
    """Add to a report's records what only its folder says, and return the trials with none."""
    results = folder.without_unchecked().records
    if len(results) == report.summary.needed - report.summary.missing:  # or it has gone on since
        records.update(results | records)
    for entry in folder.manifest.plan:
        if entry.key in records:
            records[entry.key].set_digests(entry.digests)
    return [entry for entry in folder.manifest.plan if entry.key not in records]


def unplayed_trials(report: Report, played: Collection[TrialKey]) -> list[TrialEntry]:
    """Make up names for the trials that a report only counted."""
    meant: list[TrialKey] = []
    for domain, summary in report.domains.items():
        ids = list(dict.fromkeys(trial.task_id for trial in played if trial.domain == domain))
        ids += [f"unplayed_{number}" for number in range(summary.tasks - len(ids))]
        trials = (TrialKey(domain, each, n) for each in ids for n in range(report.config.trials))
        lacking = max(0, summary.planned - sum(trial.domain == domain for trial in played))
        meant += itertools.islice((trial for trial in trials if trial not in played), lacking)
    return [TrialEntry(**trial.identity()) for trial in meant]


def _add_filters(run: RunState, in_words: list[str]) -> None:
    filters = (NODE_IDS if each == "the node ids given" else each for each in in_words)
    run.pytest_filters = [each for each in filters if each == NODE_IDS or each.startswith("-")]
    run.picked_by = picking_flag(run.subset)


def _add_note_kinds(noted: TrialRecord | Annotation) -> None:
    if len(noted.note_kinds) != len(noted.notes):
        noted.note_kinds = [
            next((kind for start, kind in _NOTES.items() if text.startswith(start)), "other")
            for text in noted.notes
        ]


def _add_deciding_turns(found: Explanation) -> None:
    """Take those of the wrong writes, if the database decided. The cause names a tool."""
    wrong = {(a.turn, a.name) for a in found.actions if a.writes and not a.is_matched}
    paired = {(action.turn, action.name) for action in found.actions}
    for each in found.differences:
        if (by := each.actual_by) and (not each.expected_by or (by.turn, by.name) not in paired):
            wrong.add((by.turn, by.name))
    calls = sorted((turn, name) for turn, name in wrong if turn is not None)
    if found.turns is None:
        database_failed = any(c.kind == "DB" and c.costs_the_reward for c in found.checks)
        was_graded = found.cause_kind not in ("cut_off", "faulty_reply")
        found.turns = sorted({turn for turn, _ in calls if database_failed and was_graded})
    if found.cause_turn is None and found.cause_kind != "write_never_made":
        named = (turn for turn, name in calls if name.partition(":")[0] in found.cause)
        found.cause_turn = next((turn for turn in named if turn in found.turns), None)
