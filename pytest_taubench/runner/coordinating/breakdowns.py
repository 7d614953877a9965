"""Noticing a fault that every later trial would meet too."""

import re
from collections import Counter
from collections.abc import Mapping

from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import Role, owner_of
from pytest_taubench.schema.task import TaskKey, TrialKey

_LASTING: tuple[FaultKind, ...] = ("refused", "unreachable", "bad_parameter", "out_of_resources")
_DEAD_AFTER = 3  # trials in a row in which one role never answered
_REJECTED_AFTER = 3  # tasks in a row for which one role's server gave the same 4xx


class BreakdownWatch:
    def __init__(self, earlier: Mapping[TrialKey, TrialRecord]) -> None:
        """Begin with the `earlier` records, which a resume found."""
        self.met_bad_parameter = False
        self._earlier_causes = {trial: each.cause for trial, each in earlier.items() if each.fault}
        self._unanswered: Counter[Role] = Counter()
        self._rejected: dict[Role, dict[str, set[TaskKey]]] = {}  # by the server's words

    def stop_reason(self, record: TrialRecord) -> str | None:
        """Take a finished trial, and say why the run must stop, if it must."""
        fault = record.fault if record.status == "error" else None
        answered = {owner_of(role) for role, usage in record.usage.items() if usage.requests}
        # Though a reused reply shows no server well.
        has_worked = answered.union(map(owner_of, record.saved))
        if fault is None:
            self._forgive(answered | {"agent", "sandbox"})  # these may make no requests of ours
            return None
        self._forgive(answered - {fault.role})
        # A resume plays the errored tasks back to back, and those that always err prove nothing.
        is_news = self._earlier_causes.get(record.key) != record.cause
        if is_news and _was_silent(fault, ever_answered=fault.role in has_worked):
            self._unanswered[fault.role] += 1
        if fault.kind == "bad_parameter":
            self.met_bad_parameter = True
        if fault.kind in _LASTING or self._unanswered[fault.role] >= _DEAD_AFTER:
            return fault.message
        if is_news and _was_rejected(fault, ever_answered=fault.role in has_worked):
            words = re.sub(r"\S*\d\S*", "", fault.message)  # without ids and counts
            tasks = self._rejected.setdefault(fault.role, {}).setdefault(words, set())
            tasks.add(record.key.task)
            if len(tasks) >= _REJECTED_AFTER:
                return f"{len(tasks)} tasks in a row met this error: {fault.message}"
        return None

    def _forgive(self, roles: set[Role]) -> None:
        for role in roles:
            self._unanswered[role] = 0
            self._rejected.pop(role, None)


def _was_rejected(fault: Fault, *, ever_answered: bool) -> bool:
    if fault.kind == "moderation":  # later in a conversation, it is about that one alone
        return not ever_answered
    return fault.kind in ("bad_request", "context_overflow")


def _was_silent(fault: Fault, *, ever_answered: bool) -> bool:
    if fault.kind == "unavailable":
        return True
    own_agent_raised = fault.role == "agent" and fault.kind == "exception"
    return not ever_answered and (fault.kind in ("timeout", "gave_up") or own_agent_raised)
