"""`report`, `compare` and `merge`. They need no engine and no key."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

from pytest_taubench._util.documents import Json, digest, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json
from pytest_taubench.analysis.baseline import Baseline, read_baseline, require_fit
from pytest_taubench.analysis.gates import require_checkable, require_fair_selection
from pytest_taubench.analysis.report import build_report, exit_status
from pytest_taubench.config.options import GATE_OPTIONS, flags_by_key
from pytest_taubench.config.settings import Gates
from pytest_taubench.reports.publish import publish
from pytest_taubench.reports.terminal import summary_lines
from pytest_taubench.store.conditions import differences
from pytest_taubench.store.folder import (
    BASELINE_COPY,
    Run,
    cannot_write,
    holds_a_run,
    lock_folder,
    reading,
    require_no_overwrite,
    well_formed,
)
from pytest_taubench.store.merge import copy_shards, merged_manifest


def report(options: argparse.Namespace) -> int:
    run = Run.open(options.folder)
    _require_sources_safe(options, options.folder)
    with well_formed(run.folder, "a run folder"):
        return _conclude(run, *_gates(run, options), options, into_folder=False)


def compare(options: argparse.Namespace) -> int:
    options.taubench_baseline = options.baseline
    return report(options)


def merge(options: argparse.Namespace) -> int:
    folder, shards = options.out, [Run.open(path) for path in options.shards]
    _require_sources_safe(options, folder, *options.shards)
    with well_formed(shards[0].folder, "one of a run's shards"):
        manifest = merged_manifest(shards)
        gates, baseline = _shared_gates(shards, manifest, options)
    with lock_folder(folder):
        if holds_a_run(folder):
            raise Refusal(f"{folder} already holds a run. Choose another --out.")
        try:
            if baseline:
                baseline.save(folder / BASELINE_COPY)
            run = copy_shards(
                shards, folder, manifest | {"config": manifest["config"] | gates.public()}
            )
        except OSError as error:
            raise cannot_write(folder, error) from None
        return _conclude(run, gates, baseline, options, into_folder=True)


def _require_sources_safe(options: argparse.Namespace, *folders: Path) -> None:
    html, baseline = (
        Path(given) if given else None
        for given in (options.taubench_html, options.taubench_baseline)
    )
    require_no_overwrite([html, options.json], [baseline, *folders])


def _shared_gates(
    shards: list[Run], manifest: Json, options: argparse.Namespace
) -> tuple[Gates, Baseline | None]:
    """Otherwise the order of the folders would decide the verdict."""
    read_once = functools.cache(read_baseline)  # a given baseline serves every shard
    found = [
        _gates(Run(shard.folder, manifest | {"config": shard.config}), options, read_once)
        for shard in shards
    ]
    essences = [
        gates.public() | {"baseline": baseline and digest(baseline.trials)[:16]}
        for gates, baseline in found
    ]
    for shard, essence in zip(shards, essences, strict=True):
        if changes := differences(essences[0], essence):
            raise Refusal(
                f"{shard.folder} has other gates than {shards[0].folder}: {'; '.join(changes)}. "
                "Give merge the ones to apply."
            )
    return found[0]


def _gates(
    run: Run, options: argparse.Namespace, read: Callable[[Path], Baseline] = read_baseline
) -> tuple[Gates, Baseline | None]:
    """The run's own gates, with those that the flags replace."""
    given = flags_by_key(options)
    own = {option.key: run.config.get(option.key) for option in GATE_OPTIONS}
    if "baseline" in given:
        del own["accept_baseline"]  # that was said of another baseline
    gates = Gates.parse(own | given)
    require_fair_selection(gates, run.manifest["subset"], str(run.folder))
    require_checkable(
        gates,
        list(dict.fromkeys([*(task.domain for task in run.plan), *run.config["category"]])),
        run.config["trials"],
    )
    if not gates.baseline:
        return gates, None
    if "baseline" in given:
        baseline = read(Path(gates.baseline))
    else:
        with reading(run.folder / BASELINE_COPY, "a baseline"):
            baseline = Baseline(**read_json(run.folder / BASELINE_COPY))
    require_fit(baseline, run.manifest, gates)
    return gates, baseline


def _conclude(
    run: Run,
    gates: Gates,
    baseline: Baseline | None,
    options: argparse.Namespace,
    *,
    into_folder: bool,
) -> int:
    run = run.finished()
    whole = build_report(run, gates, baseline)
    status = exit_status(whole)
    html = Path(options.taubench_html) if options.taubench_html else None
    if html and html.is_dir():
        raise Refusal(f"--html names a folder. Try {html / 'report.html'}.")
    publish(run, whole, html=html, into_folder=into_folder)
    if options.json:
        tests = [
            {
                "nodeid": f"taubench::test_task[{task.name}]",
                "outcome": record["status"],
                "metadata": {"taubench": record},
            }
            for task in run.plan
            if (record := run.record(task))
        ]
        try:
            write_json(options.json, {"exitcode": status, "tests": tests, "taubench": whole})
        except OSError as error:
            raise cannot_write(options.json, error) from None
    print("\n".join(line for line, _ in summary_lines(whole)))
    return status
