"""The record: what is known about one trial of one task, in plain JSON types."""

from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.task import Task

MEASURED = ("passed", "failed")
# tau2's endings for a conversation that says nothing about the agent.
UNGRADABLE = ("infrastructure_error", "unexpected_error", "timeout", "user_error")
GRADED_ENDINGS = ("user_stop", "agent_stop")


def is_correct(reward: float) -> bool:
    return 1 - 1e-6 <= reward <= 1 + 1e-6


def new_record(task: Task, status: str, **fields: Any) -> Json:
    return {
        **task.identity(),
        "status": status,
        "correct": False,
        "reward": None,
        "reward_info": None,
        "termination_reason": None,
        "fault": None,
        "usage": {},
        "simulation": None,
        "turns": {},
        "seconds": 0.0,
        "notes": [],
        "patches": None,
        "explanation": None,
        "failed_checks": [],
        "checks_pending": False,
        "known_bad": None,
        "digest": None,
        "setup_digest": None,
        **fields,
    }


def error_record(task: Task, kind: str, message: str) -> Json:
    return new_record(task, "error", fault={"role": "harness", "kind": kind, "message": message})


def slim(record: Json) -> Json:
    """What the scores need. The rest stays on disk, so memory does not grow with the run."""
    kept = {
        key: value for key, value in record.items() if key not in ("reward_info", "explanation")
    }
    return kept | {"cause": cause_of(record)}


def cause_of(record: Json) -> str | None:
    if record["status"] == "error":
        fault = record["fault"]
        what = fault["message"].partition(":")[0] if fault["kind"] == "exception" else fault["kind"]
        return f"error: {fault['role']} {what.replace('_', ' ')}"
    if record.get("explanation"):
        return str(record["explanation"]["cause"])
    return "own check failed" if record["failed_checks"] else None


def tool_calls(simulation: Json) -> list[Json]:
    """Every call in order, with its turn and, if it ran, its result."""
    calls: list[Json] = []
    waiting: list[Json] = []
    for turn, message in enumerate(simulation.get("messages") or []):
        if message["role"] != "tool":
            waiting = [
                {**call, "requestor": message["role"], "turn": turn, "result": None, "error": False}
                for call in message.get("tool_calls") or []
            ]
            calls += waiting
        elif waiting:
            waiting.pop(0).update(result=message.get("content"), error=bool(message.get("error")))
    return calls


def our_info(simulation: Json) -> Json:
    """What we keep inside tau2's simulation record: usage, notes and the fault."""
    return (simulation.get("info") or {}).get("taubench") or {}


_COUNTS = ("requests", "retries", "tokens", "input_tokens", "output_tokens", "cached_tokens")


def add_usage(total: Json, more: Json) -> None:
    """Add usage by role to `total`. One unknown cost makes the sum unknown."""
    for role, added in more.items():
        known = total.setdefault(role, dict.fromkeys(_COUNTS, 0) | {"seconds": 0.0, "cost": 0.0})
        for key, value in added.items():
            known[key] = None if None in (value, known.get(key, 0)) else known.get(key, 0) + value


def is_unseen(amounts: Json) -> bool:
    return not amounts["requests"] and amounts["cost"] is None


def total_cost(usage: Json) -> float | None:
    costs = [each["cost"] for each in usage.values()]
    return None if None in costs else sum(costs)


STOPS_THE_RUN = ("refused", "unreachable", "bad_parameter")
