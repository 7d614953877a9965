"""A CSV file with a row for each planned trial."""

import csv
import io
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import one_line
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.roles import TRIAL_ROLE_KEYS
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import RoleUsage, Usage, agents_usage, total_cost, total_tokens
from pytest_taubench.store.run import Run


def spreadsheet(run: Run, report: Report) -> str:
    rows = [_row(trial, run.records.get(trial), report.unplayed_status) for trial in run.plan]
    output = io.StringIO()
    writer = csv.DictWriter(output, list(rows[0]) if rows else [])
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return output.getvalue()


def _row(trial: TrialKey, stored: TrialRecord | None, if_unplayed: str) -> Json:
    record = stored or TrialRecord.new(trial, "skipped")  # whose other fields are all empty
    fault, origin = record.fault, record.origin
    return {
        "test": trial.name,
        **trial.identity(),
        "status": stored.status if stored else if_unplayed,
        "correct": record.correct,
        "reward": record.reward,
        "termination_reason": record.termination_reason,
        "cause": record.cause,
        "fault_role": fault.role if fault else None,
        "fault_kind": fault.kind if fault else None,
        "fault_message": fault.message if fault else None,
        "agent_turns": record.turns.get("agent"),
        "user_turns": record.turns.get("user"),
        "tool_calls": record.turns.get("tool_calls"),
        "tokens": total_tokens(record.usage),
        "cost": total_cost(record.usage),
        "seconds": round(record.seconds, 3),
        **_by_role(record.usage),
        "saved_tokens": total_tokens(record.saved),
        "saved_cost": total_cost(record.saved),
        "origin_turn": origin.turn if origin else None,
        "origin_party": origin.party if origin else None,
        "origin_reason": origin.reason if origin else None,
    }


def _by_role(usage: Usage) -> Json:
    """Give every role its columns, the same in every file. The agent's cover all its models."""
    cells: Json = {}
    for role in TRIAL_ROLE_KEYS:
        used = agents_usage(usage) if role == "agent" else usage.get(role, RoleUsage())
        cells[f"{role}_tokens"] = None if used.is_unseen else used.tokens
        cells[f"{role}_cost"] = used.cost
        cells[f"{role}_seconds"] = None if used.is_unseen else round(used.seconds, 3)
    return cells


def _inert(value: Any) -> Any:
    """Quote text that starts like a formula, which a spreadsheet would run."""
    if not isinstance(value, str):
        return value
    text = one_line(value, 1000)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
