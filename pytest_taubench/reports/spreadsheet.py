"""A CSV file with a row for each planned simulation."""

import csv
import io
from typing import Any

from pytest_taubench._util.text import one_line
from pytest_taubench.store.folder import Run
from pytest_taubench.store.record_json import new_record, total_cost


def spreadsheet(run: Run) -> str:
    rows = []
    for task in run.plan:
        record = run.records.get(task) or new_record(task, "missing")
        fault, usage = record["fault"] or {}, record["usage"]
        plain = ("status", "correct", "reward", "termination_reason", "cause")
        rows.append(
            {
                "test": task.name,
                **task.identity(),
                **{key: record.get(key) for key in plain},
                **{f"fault_{key}": fault.get(key) for key in ("role", "kind", "message")},
                **{f"{who}_turns": record["turns"].get(who) for who in ("agent", "user")},
                "tool_calls": record["turns"].get("tool_calls"),
                "tokens": sum(each["tokens"] for each in usage.values()),
                "cost": total_cost(usage),
                "seconds": round(record["seconds"], 3),
            }
        )
    output = io.StringIO()
    writer = csv.DictWriter(output, list(rows[0]) if rows else [])
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return output.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value, 1000)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
