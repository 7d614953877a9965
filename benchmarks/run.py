"""pytest-taubench beside an installed `tau2 run`, against the gold server.

python -m benchmarks.run --data DATA_FOLDER [--main BIN_FOLDER] [--before BIN_FOLDER] [PART ...]
"""

import argparse
import json
import os
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks import agent_load
from benchmarks.limits import parse_limit
from benchmarks.measure import BIN, COUNTING, bench, started

LATENCY = 0.5
FEW, MORE, OUR_TRIALS = 4, 24, 10


WIDTHS = {"-n16": 16, "--taubench-concurrency=64": 64}


def latency_limit(report: dict, width: int) -> float:
    files = Path(report["run"]["folder"]).glob("records/*/*.json")
    usages = [json.loads(file.read_text())["usage"].values() for file in files]
    requests = [sum(role["requests"] for role in usage) for usage in usages]
    return LATENCY * max(sum(requests) / width, *requests)


def wall(data: Path) -> None:
    with bench(data, "retail", LATENCY) as at:
        at.ours("retail", "--taubench-concurrency=64")  # warms the bytecode and the floor's cache
        at.upstream("retail", "--num-tasks", "1")
        theirs = at.upstream("retail")
        print(f"tau2 run: {theirs.wall:.1f} s, {theirs.cpu:.0f} CPU s, {at.stats()['requests']}")
        for option, width in WIDTHS.items():
            runs = sorted((at.ours("retail", option) for _ in range(3)), key=lambda r: r[0].wall)
            ours, report = runs[1]
            limit = latency_limit(report, width)
            others = list(ours.peak_mb.values())[1:]
            print(
                f"{option}: {ours.wall:.1f} s ({runs[0][0].wall:.1f} to {runs[2][0].wall:.1f}), "
                f"{theirs.wall / ours.wall:.1f}x faster, {ours.wall / limit:.2f}x the limit of "
                f"{limit:.1f} s, {ours.cpu:.1f} CPU s, {report['summary']['passed']} passed, "
                f"largest {'worker' if others else 'process'} "
                f"{max(others or ours.peak_mb.values()):.0f} MB"
            )


def beside_release(data: Path, programs: Path) -> None:
    """An earlier release on the same engine, whose environment has its programs in this folder."""
    with bench(data, "retail", LATENCY) as at:
        for option, width in WIDTHS.items():
            for each in (programs, BIN):  # warms the bytecode and the floor's cache
                at.ours("retail", option, "--taubench-limit=16", programs=each)
            before, now = [], []
            for _ in range(3):  # in turn, since the machine's speed drifts
                before.append(at.ours("retail", option, programs=programs)[0].wall)
                measured, report = at.ours("retail", option)
                now.append(measured.wall)
            limit = latency_limit(report, width)
            was, has = (statistics.median(walls) - limit for walls in (before, now))
            print(
                f"{option}: {was + limit:.1f} s before and {has + limit:.1f} s now, so the excess "
                f"over {limit:.1f} s fell by {1 - has / was:.0%}",
                flush=True,
            )


def beside_main(data: Path, programs: Path) -> None:
    """Upstream's main branch, whose environment has its programs in this folder."""
    option = "--taubench-concurrency=64"
    with bench(data, "retail", LATENCY) as at:
        at.ours("retail", option, programs=programs)
        at.upstream("retail", "--num-tasks", "1", programs=programs)
        here, there = [], []
        for _ in range(3):  # in turn, since the machine's speed drifts
            here.append(at.ours("retail", option)[0].wall)
            there.append(at.ours("retail", option, programs=programs)[0].wall)
        ours, ratio = statistics.median(there), statistics.median(there) / statistics.median(here)
        print(f"on main, {option}: {ours:.1f} s, {ratio:.2f}x its time on this engine")
        workers = ("--workers", "4", "--max-concurrency", "8")  # its fastest of those tried
        theirs = at.upstream("retail", *workers, programs=programs)
        print(
            f"on main, tau2 run {' '.join(workers)}: {theirs.wall:.1f} s, {theirs.cpu:.0f} CPU s; "
            f"we are {theirs.wall / ours:.1f}x faster"
        )


def cpu(data: Path) -> None:
    """CPU for each further simulation: the difference between a long run and a short one."""
    for domain in ("airline", "retail", "telecom", "banking_knowledge"):
        with bench(data, domain, 0) as at:
            tasks = f"--taubench-limit={MORE}"
            at.ours(domain, tasks)
            short, long = (at.upstream(domain, "--num-tasks", str(n)).cpu for n in (FEW, MORE))
            theirs = (long - short) / (MORE - FEW)
            short, long = (
                at.ours(domain, tasks, f"--taubench-trials={n}")[0].cpu for n in (1, OUR_TRIALS)
            )
            ours = (long - short) / (MORE * (OUR_TRIALS - 1))
        print(f"{domain}: {theirs * 1e3:.0f} ms to our {ours * 1e3:.0f}, {theirs / ours:.1f}x")


def startup(data: Path) -> None:
    """Needs valgrind: a few milliseconds drown in the noise, but counted instructions do not."""
    commands = {
        "bare pytest": ("-p", "no:taubench"),
        "installed but unused": (),
        "--collect-only on retail": ("--taubench-category=retail",),
    }
    pytest = (sys.executable, BIN / "pytest", "--collect-only", "--ignore=data")
    counts, times = {}, {name: [] for name in commands}
    with bench(data, "retail", 0) as at:
        for _ in range(41):
            for name, options in commands.items():
                times[name].append(at.run(*pytest, *options, allowed=(0, 5)).wall * 1e3)
        for name, options in commands.items():
            at.run(*COUNTING, *pytest, *options, allowed=(0, 5))
            counts[name] = at.instructions()
    bare = statistics.median(times["bare pytest"])
    print(f"bare pytest: {bare:.0f} ms, {counts['bare pytest']:,} instructions")
    for name in list(commands)[1:]:
        share = counts[name] / counts["bare pytest"] - 1
        added = [
            ours - theirs for ours, theirs in zip(times[name], times["bare pytest"], strict=True)
        ]
        low, middle, high = statistics.quantiles(added)
        print(
            f"{name}: {share:+.1%} instructions, or {share * bare:+.0f} ms; "
            f"timed {middle:+.0f} ms (quartiles {low:+.0f} to {high:+.0f})"
        )


def scale(data: Path) -> None:
    """On the oracle, since the gold server would be the slower party."""
    sizes = {
        "retail": ["--taubench-trials=1", "--taubench-trials=5", "--taubench-trials=10"],
        "telecom": ["--taubench-limit=571", "--taubench-limit=1142", "--taubench-limit=2285"],
    }
    with bench(data, "retail", 0) as at:
        for domain, options in sizes.items():
            split = f"--taubench-split={'full' if domain == 'telecom' else 'base'}"
            for option in options:
                ours, report = at.ours(domain, "--taubench-model=oracle", split, option, "-n2")
                controller, *others = ours.peak_mb.values()
                print(
                    f"{domain}, {report['summary']['planned']} trials: {ours.wall:.1f} s, "
                    f"controller {controller:.0f} MB, largest worker {max(others):.0f} MB"
                )


def limits(data: Path) -> None:
    """The agent's server has a rate limit that the run is not told of, and whole-second waits."""
    for limit in ("bucket:20:1", "bucket:20:2", "bucket:20:5", "window:40:2", "sliding:40:2"):
        for options in (["--taubench-concurrency=64"], ["-n4", "--taubench-concurrency=16"]):
            with bench(data, "retail", LATENCY, f"--limit={limit}") as at:
                at.ours("retail", *options)
                stats = at.stats()
            _preflight, *times = stats["limited_at"]
            allowed = parse_limit(limit)
            used = len(times) / (allowed.burst + allowed.rate * (times[-1] - times[0]))
            print(
                f"{limit}, {' '.join(options)}: {used:.0%} of its rate, "
                f"{stats['refused']} refusals to {len(times)} requests"
            )


def width(data: Path) -> None:
    """The same 1,140 simulations, few and many at once. The latency keeps that many in flight."""
    cpu_at = {}
    for concurrency, latency in ((16, 0.05), (1024, 5.0)):
        with bench(data, "retail", latency) as at:
            ours, _ = at.ours(
                "retail", "--taubench-trials=10", f"--taubench-concurrency={concurrency}"
            )
            peak = at.stats()["peak_in_flight"]
        cpu_at[concurrency] = ours.cpu
        print(
            f"concurrency {concurrency}: {peak} in flight, {ours.cpu:.1f} CPU s "
            f"({ours.cpu / cpu_at[16]:.2f}x), {max(ours.peak_mb.values()):.0f} MB"
        )


def exports(data: Path) -> None:
    """Their memory, on a usual run and on one of ten times the size."""
    with bench(data, "retail", 0) as at:
        for trials in (1, 10):
            folder = at.ours("retail", f"--taubench-trials={trials}", "-n2")[1]["run"]["folder"]
            for form in ("chat", "otlp"):
                done = at.run(BIN / "taubench", "export", folder, f"--format={form}", "--out=out")
                print(f"{form}, {114 * trials} trials: {done.wall:.1f} s, {done.largest_mb:.0f} MB")


def own_agents(data: Path) -> None:
    """Our CPU for each further request of an own agent, in 64 conversations at once."""
    few, many, conversations = 5, 55, 64
    at_once = (f"--taubench-limit={conversations}", f"--taubench-concurrency={conversations}")
    words_by_kind = {
        "gateway": 60,
        "gateway, stream": 60,
        "gateway, long stream": 200,
        **dict.fromkeys(("MCP call", "MCP call, handshake", "MCP list", "context.call"), 0),
    }
    with bench(data, "retail", 0.05) as at, started(agent_load.__name__) as port:
        shutil.copy(agent_load.__file__, at.folder / "conftest.py")

        def cpu_of(kind: str, count: int) -> float:
            os.environ.update(LOAD_PORT=port, LOAD_KIND=kind, LOAD_COUNT=str(count))
            model = f"--taubench-model=agent-{words_by_kind[kind]}"
            return at.ours("retail", model, *at_once)[0].cpu

        cpu_of("gateway", 1)  # warms the bytecode and the floor's cache
        for kind in words_by_kind:
            added = [cpu_of(kind, many) - cpu_of(kind, few) for _ in range(3)]
            low, middle, high = sorted(1e3 * each / (many - few) / conversations for each in added)
            print(f"{kind}: {middle:.1f} ms ({low:.1f} to {high:.1f})", flush=True)


def main() -> None:
    every = (wall, cpu, startup, scale, limits, width, exports, own_agents)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds tau2/")
    parser.add_argument("--main", type=Path, help="bin/ of an environment with upstream's main")
    parser.add_argument("--before", type=Path, help="bin/ of one with an earlier release of ours")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.data)
    if options.before:
        beside_release(options.data, options.before)
    if options.main:
        beside_main(options.data, options.main)


if __name__ == "__main__":
    main()
