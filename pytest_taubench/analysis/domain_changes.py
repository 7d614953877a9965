"""What a pull request has changed in a team's own domains since the baseline."""

from collections.abc import Iterator

from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.own_domain import DomainChanges, EndStateChange, EndStateDigests
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.run import Run


def edited_tasks(baseline: Run, manifest: Manifest) -> list[TaskKey]:
    own = manifest.dataset.own_domain_details
    before = {entry.key.task: entry.digests for entry in baseline.manifest.plan}
    now = {entry.key.task: entry.digests for entry in manifest.plan if entry.domain in own}
    return [key for key in now if key in before and now[key].differ_from(before[key])]


def without_edited(baseline: Run, manifest: Manifest) -> Run:
    """Drop the baseline's results of tasks that have been edited, which are other tasks now."""
    edited = set(edited_tasks(baseline, manifest))
    return baseline.with_records(
        {t: r for t, r in baseline.records.items() if t.task not in edited}
    )


def added_and_removed(baseline: Run, manifest: Manifest) -> tuple[list[TaskKey], list[TaskKey]]:
    added, removed = [], []
    for domain, now in manifest.dataset.own_domain_details.items():
        details = baseline.manifest.dataset.own_domain_details.get(domain)
        planned = (entry.task_id for entry in baseline.manifest.plan if entry.domain == domain)
        old, new = dict.fromkeys(details.tasks if details else planned), dict.fromkeys(now.tasks)
        added += [TaskKey(domain, name) for name in new if name not in old]
        removed += [TaskKey(domain, name) for name in old if name not in new]
    return added, removed


def domain_changes(baseline: Run, manifest: Manifest) -> DomainChanges | None:
    if not manifest.dataset.own_domain_details:
        return None
    added, removed = added_and_removed(baseline, manifest)
    edited = edited_tasks(baseline, manifest)
    return DomainChanges(
        added=[key.name for key in added],
        edited=[key.name for key in edited],
        removed=[key.name for key in removed],
        end_states=list(_changed_end_states(baseline, manifest, set(edited))),
    )


def _changed_end_states(
    baseline: Run, manifest: Manifest, edited: set[TaskKey]
) -> Iterator[EndStateChange]:
    for domain, now in manifest.dataset.own_domain_details.items():
        details = baseline.manifest.dataset.own_domain_details.get(domain)
        before = details.end_states if details else {}
        for task_id, digests in now.end_states.items():
            fields = _differing_fields(before.get(task_id, digests), digests)
            if fields and (key := TaskKey(domain, task_id)) not in edited:
                yield EndStateChange(name=key.name, fields=fields)


def _differing_fields(before: EndStateDigests, now: EndStateDigests) -> list[str]:
    return [
        name for name in before | now if set(before.get(name, ())).isdisjoint(now.get(name, ()))
    ]
