"""What the page shows of each trial. Values go as text, since a browser would round numbers."""

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import as_json, tidy_pair
from pytest_taubench.analysis.alignment import align, counterpart
from pytest_taubench.reports import reviews
from pytest_taubench.reports.advice import advice_on, command_after, rewind_command
from pytest_taubench.reports.endings import how_it_ended
from pytest_taubench.reports.marks import departures, handover_of, marks_of, why_unpaired
from pytest_taubench.reports.transcript import parting_in_words
from pytest_taubench.schema.conversation import Call, Turn
from pytest_taubench.schema.explanation import Difference, ExpectedAction, Explanation
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import role_name
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.reviews import latest_review
from pytest_taubench.store.run import Run

# What a page needs to show these.
VIEWER_SCRIPTS = (
    *("dom.js", "address.js", "details.js", "values.js"),
    *("conversation.js", "explanation.js", "trial.js"),
)


class TrialDetails:
    def __init__(
        self, run: Run, baseline: Run | None, baselines_name: str = "the baseline"
    ) -> None:
        self._run, self._baseline, self._name = run, baseline, baselines_name
        self._baseline_trials: dict[TaskKey, list[TrialRecord]] = {}
        for record in baseline.measured if baseline else ():
            self._baseline_trials.setdefault(record.key.task, []).append(record)
        self.why_no_baseline: str | None = None
        try:
            if baseline:
                baseline.require_conversations()
        except Refusal as refusal:
            self.why_no_baseline = str(refusal)

    def of(self, trial: TrialKey) -> Json:
        record, turns = self._run.whole_record(trial), self._run.turns(trial)
        detail: Json = {
            "scenario": list(self._run.instructions(trial.task).items()),
            "turns": list(map(_turn, turns)),
            "marks": marks_of(record, turns),
            "handover": handover_of(record, turns),
            "baseline": self._beside_the_baseline(trial, record, turns),
            "notes": [],
        }
        detail["rewind"] = rewind_command(self._run, trial, self._run.manifest.arguments)
        if (review := latest_review(self._run.path, trial)) and review.opinion:
            lines = list(reviews.opinion_lines(review))
            detail["review"] = {
                "whose": reviews.heading(review),
                "turn": review.opinion.turn,
                "lines": lines,
            }
        if record is None or record.status == "error":
            fault = record.fault if record else None
            detail["command"] = command_after(fault, self._run.manifest, self._run.path)
        return detail | (_record(record) if record else {})

    def _beside_the_baseline(
        self, trial: TrialKey, record: TrialRecord | None, turns: list[Turn]
    ) -> Json | None:
        if self._baseline is None or not turns:
            return None
        correct = bool(record and record.correct)
        other = counterpart(trial, correct, self._baseline_trials.get(trial.task, []))
        if other is None:
            return {"name": self._name, "summary": "It measured no trial of this task."}
        outcome = "passed" if other.correct else "failed"
        summary = f"In {self._name}, {other.name} {outcome}."
        if self.why_no_baseline:
            return {"name": self._name, "summary": summary, "lack": self.why_no_baseline}
        try:
            theirs = self._baseline.turns_behind(other)
        except Refusal as reason:  # which must not cost this run its page
            return {"name": self._name, "summary": summary, "lack": str(reason)}
        alignment = align(turns, theirs)
        parting = alignment.parting
        return {
            "name": self._name,
            "summary": f"{summary} {parting_in_words(parting, self._name)}",
            "title": f"In {self._name}: {other.name}, {outcome}",
            "turns": list(map(_turn, theirs)),
            "rows": alignment.rows,
            "parting": parting
            and {
                "row": alignment.parting_row,
                "isAtACall": bool(parting.call or parting.other_call),
                "arguments": parting.arguments,
            },
        }


def _turn(turn: Turn) -> Json:
    calls = [
        {"name": call.name, "arguments": [(k, as_json(v)) for k, v in call.arguments.items()]}
        for call in turn.calls
    ]
    return {
        key: each for key, each in vars(turn).items() if key not in ("timestamp", "truncated")
    } | {"calls": calls}


def _record(record: TrialRecord) -> Json:
    fault, found = record.fault, record.explanation
    notes = [f"Own check failed: {text}" for text in record.failed_checks]
    if record.known_bad:
        notes.append(f"Marked as known to be bad: {record.known_bad}")
    if record.agent_output:
        notes.append(f"The agent command's output is in {record.agent_output}")
    return {
        "reward": record.reward,
        "ending": record.termination_reason and how_it_ended(record.termination_reason),
        "fault": fault and f"{role_name(fault.role)} {fault.in_words}: {fault.message}",
        "advice": advice_on(fault) if fault and record.status == "error" else None,
        "notes": [*notes, *(found.flags if found else []), *record.notes],
        "explanation": found and _explanation(found),
        "rewardInfo": record.reward_info and as_json(record.reward_info),
    }


def _explanation(found: Explanation) -> Json:
    unmatched_writes_first = sorted(found.actions, key=lambda a: (a.is_matched, not a.writes))
    return {
        "differenceCount": found.difference_count,
        "databaseCounts": "DB" in found.reward_basis,
        "differences": list(map(_difference, found.differences)),
        "checks": [c.model_dump() for c in found.checks if c.kind != "ACTION" or c.counts],
        "actions": list(map(_action, unmatched_writes_first)),
    }


def _difference(difference: Difference) -> Json:
    expected, actual = tidy_pair(as_json(difference.expected), as_json(difference.actual))
    return difference.model_dump() | {"expected": expected, "actual": actual}


def _action(action: ExpectedAction) -> Json:
    return {
        "expected": str(Call(action.name, action.expected)),
        "lack": why_unpaired(action),
        "turn": action.turn,
        "departures": list(departures(action)),
    }
