"""One self-contained page. Model text reaches it only as data, which `page.js` shows as text."""

import base64
import hashlib
import json
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import atomic
from pytest_taubench._util.secrets import scrub
from pytest_taubench.reports import sentences, tables
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.task import Task
from pytest_taubench.store.reader import RunReader

_SHOWN = ("role", "content", "tool_calls", "requestor", "error")


def write_page(path: Path, run: RunReader, report: Report) -> None:
    parts = {
        name: resources.files(__name__).joinpath(f"page.{name}").read_text("utf-8")
        for name in ("html", "css", "js")
    }
    script_hash = base64.b64encode(hashlib.sha256(parts["js"].encode()).digest()).decode()
    page = parts["html"].replace("/*STYLE*/", parts["css"]).replace("SCRIPT_HASH", script_hash)
    head, tail = page.split("<!--DATA-->")
    definitions = run.definitions() if run.plan else {}
    with atomic(path) as file:
        file.write(head.encode())
        file.write(_block("overview", _json(_overview(run, report)).replace(b"<", b"\\u003c")))
        for index, task in enumerate(run.plan):
            detail = _detail(run, task, definitions[task.key])
            # Packed, and unpacked on demand, so that a page of thousands opens at once.
            file.write(_block(f"detail-{index}", base64.b64encode(zlib.compress(_json(detail)))))
        file.write(tail.replace("/*SCRIPT*/", parts["js"]).encode())


def _overview(run: RunReader, report: Report) -> Json:
    return {
        "report": report.model_dump(),
        "verdict": {
            "text": sentences.verdict(report),
            "colour": sentences.colour(report),
            "remarks": [*sentences.savings(report), *sentences.how_to_settle(report)],
        },
        "scored": {name: each.model_dump() for name, each in tables.summaries(report).items()},
        "tables": {
            "gate": tables.gate_checks(report),
            "scores": tables.scores(report),
            "reliability": tables.reliability(report),
            "usage": tables.usage(report),
        },
        "changes": sentences.changes(report),
        "facts": sentences.facts(report),
        "promptDiffs": sentences.prompt_diffs(report),
        "trials": [_trial(run, task, report) for task in run.plan],
    }


def _trial(run: RunReader, task: Task, report: Report) -> Json:
    record = run.records.get(task)
    return {
        **task.identity(),
        "name": task.name,
        "task_name": task.task_name,
        "status": record.status if record else report.unplayed_status,
        "cause": record.cause if record else None,
    }


def _detail(run: RunReader, task: Task, definition: Json) -> Json:
    record = run.whole_record(task)
    messages = (run.simulation(task) or {}).get("messages") or []
    return {
        "record": record.model_dump() if record else None,
        "scenario": definition.get("user_scenario"),
        "messages": [{key: each.get(key) for key in _SHOWN} for each in messages],
    }


def _json(value: Any) -> bytes:
    return scrub(json.dumps(value)).encode()


def _block(name: str, content: bytes) -> bytes:
    return b'<script type="text/plain" id="%s">%s</script>\n' % (name.encode(), content)
