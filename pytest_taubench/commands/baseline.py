"""`taubench baseline`: a run as a small folder to commit."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, whole_line
from pytest_taubench.analysis.baseline import MAX_UNMEASURED
from pytest_taubench.config.endpoint import NO_VERSION, is_snapshot, variable
from pytest_taubench.schema.roles import owner_of
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.store import layout
from pytest_taubench.store.errors import writing
from pytest_taubench.store.formats.baseline_folder import write_baseline_folder
from pytest_taubench.store.load import read_run
from pytest_taubench.store.run import Run


def run(options: argparse.Namespace) -> int:
    stored, folder = read_run(options.source).without_unchecked(), options.folder
    _require_fit(stored)
    with writing(folder):
        _require_room(folder)
        changes = write_baseline_folder(stored, folder)
    passed = sum(record.correct for record in stored.measured)
    files = ", ".join(f"{number:,} {change}" for change, number in sorted(changes.items()))
    lines = [
        f"wrote {folder}: {passed:,} of {count(len(stored.plan), 'trial')} passed ({files})",
        *(f"warning: {text}" for text in _warnings(stored)),
        f"Commit it, and give pytest --taubench-baseline={folder} --taubench-reuse={folder}",
    ]
    print("\n".join(map(whole_line, lines)))
    return 0


def _require_fit(stored: Run) -> None:
    stored.require_conversations()
    problem = None
    if stored.manifest.config.is_lone_shard:
        problem = "it is only a shard. Join the shards with `taubench merge` first"
    elif flag := stored.manifest.picked_by:
        problem = f"{flag} picked its tasks by their earlier results. Make a run without it"
    elif not stored.measured:
        problem = "it measured nothing. Finish it with --taubench-resume"
    if problem:
        raise Refusal(f"{stored.source} cannot be a baseline: {problem}.")


def _require_room(folder: Path) -> None:
    others = [path.name for path in folder.iterdir()] if folder.exists() else []
    if not (layout.is_baseline_folder(folder) or all(name.startswith(".") for name in others)):
        raise Refusal(f"{folder} holds other files, and is no baseline. Give a folder of its own.")


def _warnings(stored: Run) -> Iterator[str]:
    if unmeasured := len(stored.plan) - len(stored.measured):
        is_unfit = unmeasured > MAX_UNMEASURED * len(stored.plan)
        yield (
            f"{count(unmeasured, 'trial')} had no result, so each run that reuses it pays for "
            f"those{', and a gate will refuse it' if is_unfit else ''}. Finish the run with "
            "--taubench-resume, and write it again."
        )
    if not any(record.conversation_digest for record in stored.measured):
        yield "this run keeps no requests, so nothing can be reused from it. Record a new one."
    elif not stored.stated_conditions:  # or only the models' ids are known
        yield from _without_a_version(stored.manifest.config)


def _without_a_version(config: RunConfig) -> Iterator[str]:
    for role, model in config.models.items():
        if not model or owner_of(role) != "agent":
            continue
        if not (model.version or is_snapshot(model.id, model.base_url, model.provider)):
            why = NO_VERSION.format(model.id, variable(role, "version"))
            yield f"the {role}'s replies will not be reused, since {why}"
