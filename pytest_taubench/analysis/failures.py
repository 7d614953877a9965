"""A run's failures together: by cause, by origin and, in a rewind, by what became of them."""

from collections import Counter

from pytest_taubench.schema.explanation import CauseKind, OriginKind, OriginParty
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Cause, OriginGroup, Origins, Rewind, RewoundFailure
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import sum_usage
from pytest_taubench.store.run import Run


def causes(records: list[TrialRecord]) -> list[Cause]:
    tests: dict[tuple[str, CauseKind], list[str]] = {}
    for record in records:
        if record.cause:
            tests.setdefault((record.cause, record.cause_kind), []).append(record.name)
    found = [
        Cause(cause=cause, kind=kind, count=len(names), tests=names)
        for (cause, kind), names in tests.items()
    ]
    return sorted(found, key=lambda each: (-each.count, each.cause))


def origins(records: list[TrialRecord]) -> Origins:
    tests: dict[tuple[OriginParty, OriginKind, str | None], list[str]] = {}
    for record in records:
        if origin := record.origin:
            tests.setdefault((origin.party, origin.kind, origin.tool), []).append(record.name)
    groups = [
        OriginGroup(party=party, kind=kind, tool=tool, count=len(names), tests=names)
        for (party, kind, tool), names in tests.items()
    ]
    by_party = Counter(str(group.party) for group in groups for _ in group.tests)
    return Origins(
        by_party=dict(by_party.most_common()), groups=sorted(groups, key=lambda each: -each.count)
    )


def rewind_of(run: Run) -> Rewind | None:
    source = run.manifest.config.rewind
    if source is None:
        return None
    entries = [(entry.key, entry.rewinds) for entry in run.manifest.plan if entry.rewinds]
    failures: dict[TrialKey, RewoundFailure] = {}
    for trial, rewound in entries:
        failed = TrialKey(*trial.task, rewound.trial)
        blank = RewoundFailure(test=failed.name, turn=0, tries=0, passed=0, from_the_start=0)
        failure, record = failures.setdefault(failed, blank), run.records.get(trial)
        failure.tries += 1
        failure.turn = max(failure.turn, rewound.turn if record is None else record.live_from or 0)
        if record:
            failure.passed += record.status == "passed"
            failure.from_the_start += "from_the_start" in record.note_kinds
    whole = sum_usage(rewound.usage for _, rewound in entries)
    return Rewind(source=source, failures=list(failures.values()), whole_usage=whole)
