"""`taubench export`: a run as training data or as traces."""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import atomic
from pytest_taubench._util.secrets import scrub_json
from pytest_taubench._util.text import count, whole_line
from pytest_taubench.config.resolve import remember_keys_in
from pytest_taubench.data.catalogue import Splits, read_splits
from pytest_taubench.data.dataset import find_data
from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.exports.chats import LeftOut
from pytest_taubench.exports.training import ExportOptions, TrainingData
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.roles import BUILT_IN_AGENTS
from pytest_taubench.store.errors import writing
from pytest_taubench.store.layout import is_baseline_folder
from pytest_taubench.store.load import read_whole
from pytest_taubench.store.run import Run

_FLAGS_OF = {
    "chat": {"failed", "all_splits", "arguments_as_text"},
    "preference": {"all_splits", "all_pairs", "arguments_as_text"},
    "otlp": {"collector"},
}
_WHY = {
    LeftOut.HELD_OUT: "outside the train split (--all-splits adds them, and spoils them as a test)",
    LeftOut.SPLIT_UNKNOWN: "that may be outside a train split, which this run does not say. For a "
    "standard domain, give --data (--all-splits adds them all)",
    LeftOut.NOT_MEASURED: "with an error or no result",
    LeftOut.FAILED: "that failed (--failed adds them)",
    LeftOut.NO_CONVERSATION: "whose conversation is not stored",
    LeftOut.NO_PROMPT: "whose system prompt and tools are not stored. tau2's results, replays and "
    "runs of release 0.1 hold none, nor does a run of an own agent that goes round the gateway",
    LeftOut.OTHER_MODEL: "in which one of other_models took the place of the model under test",
    LeftOut.OTHER_TOOLS: "in which your agent called a tool that did not go with its main prompt",
    LeftOut.NO_TURN: "in which the agent has no turn",
    LeftOut.NO_PASS: "of tasks with no pass to pair them with",
    LeftOut.NO_FAILURE: "of tasks with no failure to pair them with",
    LeftOut.NO_PARTING: "that had another prompt than any pass, or no turn that a pass lacks",
    LeftOut.PARTED_BY_ANOTHER: "that part from each pass at a turn of the customer's or a tool's "
    "(--all-pairs adds them; the tries of a rewind share more turns)",
}


def run(options: argparse.Namespace) -> int:
    for flag in set().union(*_FLAGS_OF.values()) - _FLAGS_OF[options.format]:
        if getattr(options, flag):
            raise Refusal(f"--{flag.replace('_', '-')} is not for --format={options.format}.")
    remember_keys_in(os.environ)
    stored = read_whole(options.source).without_unchecked()
    if options.out:
        _require_room(options.out, stored, options.source)
    export = _export_traces if options.format == "otlp" else _export_training_data
    print("\n".join(map(whole_line, export(stored, options))))
    return 0


def _require_room(out: Path, stored: Run, source: Path) -> None:
    if out.is_dir():
        raise Refusal(f"--out names a folder. Try {out / 'export.jsonl'}.")
    inside = any(out.resolve().is_relative_to(each.resolve()) for each in (stored.path, source))
    if inside and out.exists() and out.suffix != ".jsonl":
        raise Refusal(f"{out} is a part of the run. Give --out another file.")


def _export_training_data(stored: Run, options: argparse.Namespace) -> list[str]:
    if not options.out:
        raise Refusal("give --out=FILE, the JSON Lines to write.")
    if is_baseline_folder(stored.path):
        raise Refusal(
            f"{stored.source} is a baseline, which keeps too little for training data. Give the "
            "run folder that it was written from."
        )
    if stored.manifest.agent in BUILT_IN_AGENTS:
        raise Refusal(
            f"the agent of {stored.source} was {stored.manifest.agent}, a script with no prompt "
            "and no real words, so there is nothing to train on. Give a run of a model."
        )
    wanted = ExportOptions(
        **{each.name: getattr(options, each.name) for each in dataclasses.fields(ExportOptions)}
    )
    data = TrainingData(stored, wanted, functools.partial(_splits, stored, options.taubench_data))
    is_chat = options.format == "chat"
    written = _write(options.out, data.chats() if is_chat else data.pairs())
    left_out = [
        f"{count(data.left_out[why], 'trial')} {_WHY[why]}" for why in LeftOut if data.left_out[why]
    ]
    if not written:
        raise Refusal(f"nothing was written. {stored.source} has {'; '.join(left_out)}.")
    rows = count(written, "conversation" if is_chat else "pair")
    wrote = f"wrote {options.out}: {rows}, from {count(len(stored.plan), 'trial')}"
    return [wrote, *(f"left out: {each}" for each in left_out)]


def _splits(stored: Run, given: str | None, name: str) -> Splits | None:
    """Read a standard domain's splits from the data that is named, or else from any at hand."""
    domain = domain_named(name)
    if domain.has_knowledge_base:
        return {}
    if not domain.is_standard:
        return None
    if given:
        return read_splits(find_data(given, None, None), domain)
    folders = [stored.manifest.dataset.path, os.environ.get("TAU2_DATA_DIR")]
    with contextlib.suppress(Refusal):  # no engine is installed
        folders.append(str(find_engine().bundled_data or ""))
    for folder in (each for each in folders if each and Path(each).is_dir()):
        with contextlib.suppress(Refusal):
            return read_splits(find_data(folder, None, None), domain)
    return None


def _export_traces(stored: Run, options: argparse.Namespace) -> list[str]:
    try:
        from pytest_taubench.exports import otlp
    except ImportError:
        raise Refusal(
            "--format=otlp needs OpenTelemetry's library. Where the plugin is installed, run: "
            'pip install "pytest-taubench[otel]"'
        ) from None
    collector = otlp.Collector.named(options.collector)
    if not (options.out or collector):
        raise Refusal("give --out=FILE for the traces, --collector=URL, or both.")
    played = (stored.records[trial] for trial in stored.plan if trial in stored.records)
    records = [record for record in played if record.status != "skipped"]
    if not records:
        raise Refusal(f"{stored.source} has no result. Finish it with --taubench-resume.")
    traces, amount, lines = otlp.Traces(stored), count(len(records), "trace"), []
    if options.out:  # first, so that a collector's failure does not cost the file
        _write(options.out, (otlp.as_json(traces.of(record)) for record in records))
        lines.append(f"wrote {options.out}: {amount}")
    if collector:
        with contextlib.closing(collector):
            for record in records:
                collector.send(traces.of(record))
        lines.append(f"sent {amount} to {collector.address}")
    if unplayed := len(stored.plan) - len(records):
        lines.append(f"left out: {count(unplayed, 'trial')} with no result")
    return [*lines, *_lacking_in_traces(stored)]


def _lacking_in_traces(stored: Run) -> Iterator[str]:
    asking = (record for record in stored.measured if record.usage)
    first = next(filter(None, (stored.conversation(record.key) for record in asking)), None)
    if first and not first.annotation.requests:
        yield (
            "note: this run holds no log of its requests, as tau2's results, baselines and runs of "
            "0.1 and 0.2 do not. A request has a span only if a message states its usage, so the "
            "judge's have none. They hold no origins either, which a replay adds."
        )


def _write(path: Path, rows: Iterator[Json]) -> int:
    """Write the rows, and count them. With none, an earlier file is left as it is."""
    first = list(itertools.islice(rows, 1))
    written = 0
    if first:
        with writing(path), atomic(path) as file:
            for row in itertools.chain(first, rows):
                file.write(f"{json.dumps(scrub_json(row))}\n".encode())
                written += 1
    return written
