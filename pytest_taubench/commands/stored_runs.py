"""`report`, `compare`, `merge` and `schema`. They need no engine and no key."""

import argparse
import functools
import json
from collections.abc import Callable
from pathlib import Path

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json
from pytest_taubench.analysis.baseline import require_fit
from pytest_taubench.analysis.exit_status import exit_status
from pytest_taubench.analysis.gates import require_checkable, require_fair_selection
from pytest_taubench.analysis.report import build_report
from pytest_taubench.backends.tasks.schema import tasks_schema
from pytest_taubench.config.options import flags_by_key
from pytest_taubench.config.settings import Gates, stored_gate_options
from pytest_taubench.reports import publish
from pytest_taubench.reports.publish import json_report
from pytest_taubench.reports.terminal import summary_lines
from pytest_taubench.schema.base import StoredModel
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.many_runs import History, Ranking
from pytest_taubench.schema.report import JsonReport, Report, json_schema
from pytest_taubench.store import layout
from pytest_taubench.store.baseline_copy import read_baseline_copy, save_baseline_copy
from pytest_taubench.store.conditions import differences
from pytest_taubench.store.errors import writing
from pytest_taubench.store.load import read_its_folder, read_outcomes
from pytest_taubench.store.merge import copy_shards, merged_manifest
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter, lock_folder


def report(options: argparse.Namespace) -> int:
    run = read_its_folder(options.folder).without_unchecked()
    baseline_path = path_or_none(options.taubench_baseline)
    require_usable_outputs(options, baseline_path, options.folder, run.path)
    gates, baseline = _gates(run, run.manifest, options)
    return _conclude(run, build_report(run, gates, baseline), baseline, options)


def compare(options: argparse.Namespace) -> int:
    if options.taubench_baseline not in (None, options.baseline):
        raise Refusal(
            f"two baselines were given: {options.baseline} and {options.taubench_baseline}. "
            "Leave --baseline out."
        )
    options.taubench_baseline = options.baseline
    return report(options)


def merge(options: argparse.Namespace) -> int:
    folder, shards = options.out, [read_its_folder(path) for path in options.shards]
    sources = [*options.shards, *(shard.path for shard in shards)]
    require_usable_outputs(options, path_or_none(options.taubench_baseline), folder, *sources)
    manifest = merged_manifest(shards)
    gates, baseline = _shared_gates(shards, manifest, options)
    manifest.config = manifest.config.with_options(gates.public())
    layout.require_no_foreign_files(folder)
    with lock_folder(folder):
        if layout.holds_a_run(folder):
            raise Refusal(f"{folder} already holds a run. Choose another --out.")
        run = RunWriter(folder, manifest)
        with writing(folder):
            copy_shards(shards, run)
            if baseline:
                save_baseline_copy(run, baseline)
        run = run.without_unchecked()
        whole = build_report(run, gates, baseline)
        publish.write_into_folder(run, whole)
        return _conclude(run, whole, baseline, options)


def _shared_gates(
    shards: list[Run], whole: Manifest, options: argparse.Namespace
) -> tuple[Gates, Run | None]:
    """Refuse shards with different gates, or the folders' order would decide the verdict."""
    read_once = functools.cache(read_outcomes)  # a given baseline serves every shard
    first, *others = [_gates(shard, whole, options, read_once) for shard in shards]
    for shard, other in zip(shards[1:], others, strict=True):
        if changes := differences(_comparable(*first), _comparable(*other)):
            raise Refusal(
                f"{shard.path} has other gates than {shards[0].path}: {'; '.join(changes)}. "
                "Give merge the ones to apply."
            )
    return first


def _comparable(gates: Gates, baseline: Run | None) -> Json:
    """Describe gates for comparing. A baseline counts by its content, not by its path."""
    if baseline is None:
        return gates.public()
    outcomes = [(e.name, e.digest, baseline.outcome(e.key)) for e in baseline.manifest.plan]
    return gates.public() | {"baseline": short_digest(outcomes)}


def _gates(
    run: Run,
    judged: Manifest,
    options: argparse.Namespace,
    read: Callable[[Path], Run] = read_outcomes,
) -> tuple[Gates, Run | None]:
    """Take the run's gates, with those that the flags replace, and check that they apply."""
    given = flags_by_key(options)
    gates = Gates.replacing(stored_gate_options(run.manifest.config), given)
    gates.require_baseline_for(given)
    require_fair_selection(gates, judged.picked_by, str(run.path))
    domains = dict.fromkeys([*(entry.domain for entry in judged.plan), *judged.config.category])
    tasks = None if judged.config.is_lone_shard else {entry.key.task for entry in judged.plan}
    require_checkable(gates, list(domains), tasks, judged.config.trials)
    if not gates.baseline:
        return gates, None
    baseline = read(Path(gates.baseline)) if "baseline" in given else read_baseline_copy(run.path)
    require_fit(baseline, judged, gates)
    return gates, baseline


def _conclude(run: Run, report: Report, baseline: Run | None, options: argparse.Namespace) -> int:
    publish.write_elsewhere(run, report, baseline, path_or_none(options.taubench_html))
    if options.json:
        with writing(options.json):
            write_json(options.json, json_report(run, report).model_dump())
    for line in summary_lines(report):
        print(line.text)
    return exit_status(report)


def path_or_none(given: str | None) -> Path | None:
    return Path(given) if given else None


def require_usable_outputs(options: argparse.Namespace, *sources: Path | None) -> None:
    html = path_or_none(options.taubench_html)
    layout.require_no_overwrite([html, options.json], sources)
    if html and options.json and html.resolve() == options.json.resolve():
        raise Refusal(f"--html and --json both name {html}. Give each its own path.")
    for flag, path in (("html", html), ("json", options.json)):
        if path and path.is_dir():
            raise Refusal(f"--{flag} names a folder. Try {path / f'report.{flag}'}.")


def schema(options: argparse.Namespace) -> int:
    models: dict[str, type[StoredModel]] = {
        "report": JsonReport,
        "rank": Ranking,
        "history": History,
    }
    described = tasks_schema() if options.of == "tasks" else json_schema(models[options.of])
    print(json.dumps(described, indent=2))
    return 0
