"""`taubench show`: one conversation with its explanation, and another run's beside it."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import count, one_line, whole_line
from pytest_taubench.analysis.alignment import align, counterpart
from pytest_taubench.data.selection import bare_test_id
from pytest_taubench.reports import failure, reviews
from pytest_taubench.reports.advice import command_after, rewind_command
from pytest_taubench.reports.endings import how_it_ended
from pytest_taubench.reports.marks import handover_of, marks_of
from pytest_taubench.reports.transcript import (
    RESULT_LIMIT,
    parting_in_words,
    safe_lines,
    transcript,
)
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.prompts import KIND_IN_WORDS, of_kind
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.load import read_outcomes, read_whole
from pytest_taubench.store.reviews import latest_review
from pytest_taubench.store.run import NoConversation, Run

_LOST = "its conversation is missing. Repeating the run with --taubench-resume may restore it."


def run(options: argparse.Namespace) -> int:
    stored = read_whole(options.folder)
    stored.require_conversations()
    trial = _trial_named(options.test, stored)
    turns, record = stored.turns(trial), stored.whole_record(trial)
    lines = [
        *_heading(stored, trial, record),
        *_conversation(stored, trial, record, turns, options.full),
    ]
    if options.against:
        lines += ["", *_against(options.against, stored, trial, turns, options.full)]
    if command := rewind_command(stored, trial, stored.manifest.arguments):
        lines += ["", *safe_lines("\n".join(failure.rewind_lines(command)))]
    print("\n".join(lines))
    return 0


def _trial_named(given: str, stored: Run) -> TrialKey:
    """Find a trial by its test id, or a task's first by any other id."""
    by_name = {trial.name: trial for trial in stored.plan}
    name = bare_test_id(given.strip())
    if name in by_name:
        return by_name[name]
    found = [trial for trial in stored.plan if name in trial.aliases]
    if not found:
        raise Refusal(f"{stored.path} has no such trial: {unknown('test id', name, by_name)}")
    if len(keys := dict.fromkeys(trial.task for trial in found)) > 1:
        raise Refusal(f"{name} is in several domains. Give {' or '.join(k.name for k in keys)}.")
    return found[0]


def _heading(stored: Run, trial: TrialKey, record: TrialRecord | None) -> Iterator[str]:
    yield one_line(f"{trial.name}: {_status(stored, trial)}")
    if record and record.status != "skipped":
        yield from safe_lines("\n".join(failure.explanation_lines(record)))
    if record and record.known_bad:
        yield f"marked as known to be bad: {one_line(record.known_bad)}"
    for note in record.notes if record else ():
        yield f"note: {one_line(note, 600)}"
    if review := latest_review(stored.path, trial):
        yield from ("", f"{reviews.heading(review)}:")
        yield from (f"  {line}" for line in reviews.opinion_lines(review))
    if record and record.status == "error":
        yield from safe_lines(command_after(record.fault, stored.manifest, stored.path))
    if siblings := [each for each in stored.plan if each.task == trial.task and each != trial]:
        others = ", ".join(f"{each.name} {_status(stored, each)}" for each in siblings)
        yield from ("", one_line(f"its other trials: {others}", 4000))
    yield ""
    for title, text in stored.instructions(trial.task).items():
        yield f"{one_line(title)}:"
        yield from (f"    {line}" for line in safe_lines(text))


def _status(stored: Run, trial: TrialKey) -> str:
    return stored.records[trial].status if trial in stored.records else "no result"


def _conversation(
    stored: Run, trial: TrialKey, record: TrialRecord | None, turns: list[Turn], full: bool
) -> Iterator[str]:
    yield ""
    if not turns:
        is_lost = (
            record and record.termination_reason and not stored.archive.has_conversation(trial)
        )
        yield _LOST if is_lost else "no conversation of it is stored"
        return
    heading = count(len(turns), "turn")
    if record and record.termination_reason:
        heading += f", {how_it_ended(record.termination_reason)}"
    if not full and any(turn.result_of and len(turn.text) > RESULT_LIMIT for turn in turns):
        heading += "; long results are cut, unless you give --full"
    yield one_line(f"the conversation ({heading}):")
    yield from transcript(
        turns, marks_of(record, turns), handover_of(record, turns), whole_results=full
    )


def _against(
    path: Path, stored: Run, key: TrialKey, turns: list[Turn], full: bool
) -> Iterator[str]:
    other = read_outcomes(path)
    record = stored.records.get(key)
    trial = counterpart(key, bool(record and record.correct), other.measured)
    if trial is None:
        yield whole_line(f"{path} measured no trial of {key.task_name}.")
        return
    outcome = "passed" if trial.correct else "failed"
    yield whole_line(f"against {trial.key.name} of {path}, which {outcome}:")
    for kind, words in KIND_IN_WORDS.items():
        ours, others = of_kind(kind, record.prompts if record else []), of_kind(kind, trial.prompts)
        if ours and others and set(ours) != set(others):
            yield f"the agent's {words} differed in that run; `taubench compare` shows the diff"
    try:
        theirs = other.turns_behind(trial)
    except NoConversation as reason:
        yield whole_line(str(reason))
        return
    parting = align(turns, theirs).parting
    yield one_line(parting_in_words(parting, "the other run"), 600)
    if parting is None:
        return
    for change in parting.arguments:
        yield f"  {one_line(change.name)}"
        yield f"    this run, turn {parting.turn}: {one_line(change.ours, 1000)}"
        yield f"    the other, turn {parting.other_turn}: {one_line(change.theirs, 1000)}"
    if rest := theirs[parting.other_from :]:
        yield f"the other run's conversation, from its turn {parting.other_from}:"
        yield from transcript(rest, whole_results=full)
    else:
        yield "the other run's conversation ends there"
