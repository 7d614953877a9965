"""What reuse saves on real models' conversations, and what it costs in time and CPU.

python -m benchmarks.reuse --data DATA_FOLDER savings RESULTS.json ...
python -m benchmarks.reuse --data DATA_FOLDER time
python -m benchmarks.reuse --data DATA_FOLDER recording BIN_FOLDER  (of a release without reuse)
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import gold_server
from benchmarks.gold_server import Json
from benchmarks.measure import BIN, COUNTING, bench
from benchmarks.playback_server import CHANGED, playing_back

WRITE_TOOLS = (
    "cancel_pending_order",
    "exchange_delivered_order_items",
    "modify_pending_order_address",
    "modify_pending_order_items",
    "modify_pending_order_payment",
    "modify_user_address",
    "return_delivered_order_items",
)
READ_TOOLS = ("get_product_details", "get_order_details")
REPEATS = 5
CHANGING_A_TOOL = """
def pytest_taubench_register():
    from tau2.environment.environment import Environment

    def changed(self, call, get_response=Environment.get_response):
        response = get_response(self, call)
        if call.name == {tool!r}:
            response.content += {mark!r}
        return response

    Environment.get_response = changed
"""


def rounds(files: list[Path], cast: gold_server.Cast) -> list[list[Json]]:
    """Deal the retail conversations into runs, in which the server can tell them apart."""
    dealt: list[list[Json]] = []
    for results in (json.loads(file.read_bytes()) for file in files):
        if results["info"]["environment_info"]["domain_name"] != "retail":
            continue
        for simulation in filter(_can_be_played_back, results["simulations"]):
            fitting = (run for run in dealt if not any(_clash(simulation, s, cast) for s in run))
            if (run := next(fitting, None)) is None:
                dealt.append(run := [])
            run.append(simulation)
    return dealt


def _can_be_played_back(simulation: Json) -> bool:
    spoken = [message for message in simulation["messages"][1:] if message["role"] != "tool"]
    return simulation["termination_reason"] == "user_stop" and all(m.get("usage") for m in spoken)


def _clash(first: Json, second: Json, cast: gold_server.Cast) -> bool:
    scenarios = {cast.tasks[each["task_id"]].scenario for each in (first, second)}
    return (
        len(scenarios) == 1 or first["messages"][1]["content"] == second["messages"][1]["content"]
    )


def savings(data: Path, files: list[Path], tools: tuple[str, ...]) -> None:
    """Print the share of the tokens that is asked again after each tool's output has changed."""
    cast = gold_server.Cast(gold_server.load_tasks(data, "retail", "base"), diagnose=False)
    asked: Counter[str] = Counter()
    whole: Counter[str] = Counter()
    sizes = []
    for simulations in rounds(files, cast):
        with playing_back(cast, simulations) as server, tempfile.TemporaryDirectory() as name:
            folder, tasks = Path(name), [each["task_id"] for each in simulations]
            _play(folder, data, server.url, tasks, "first")
            _run(folder, BIN / "taubench", "baseline", "first", "baseline")
            sizes += [_sizes(folder, each) for each in simulations]
            for change in ("none", *tools):
                if change != "none":
                    patch = CHANGING_A_TOOL.format(tool=change, mark=CHANGED)
                    (folder / "conftest.py").write_text(patch)
                before = server.requests
                report = _play(folder, data, server.url, tasks, change, "--taubench-reuse=baseline")
                paid, saved = report["summary"]["usage"].values(), report["reuse"]["saved"].values()
                if server.requests - before != sum(role["requests"] for role in paid):
                    sys.exit(f"{change}: the server and the report count other requests")
                asked[change] += sum(role["tokens"] for role in paid)
                whole[change] += sum(role["tokens"] for role in (*paid, *saved))
    print(f"{len(sizes)} retail conversations, {whole['none']:,} tokens")
    for change in whole:
        print(f"{change:32} {asked[change] / whole[change]:6.1%} asked again")
    messages, stored = (statistics.median(each) / 1000 for each in zip(*sizes, strict=True))
    most = max(file / said for said, file in sizes)
    print(f"messages {messages:.1f} KB, file {stored:.1f} KB (medians); at most {most:.2f}x")


def _sizes(folder: Path, simulation: Json) -> tuple[int, int]:
    """Measure a conversation's messages as they were recorded, and its file in the baseline."""
    file = folder / f"baseline/trials/retail/{simulation['task_id']}.json"
    return len(json.dumps(simulation["messages"])), file.stat().st_size


def _play(folder: Path, data: Path, url: str, tasks: list[str], out: str, *flags: str) -> Json:
    roles = {"model": "agent", "user_model": "user", "judge_model": "judge"}
    config = {key: {"id": name, "base_url": url, "version": "1"} for key, name in roles.items()}
    settings = {"category": "retail", "sample_ids": tasks, "data": str(data), "out": out}
    _run(folder, BIN / "pytest", f"--taubench-config={json.dumps(config | settings)}", *flags)
    report = json.loads((folder / out / "summary.json").read_bytes())
    if report["summary"]["errors"]:
        sys.exit(f"{out}: the run had errors: {report['summary']['faults']}")
    return report


def _run(folder: Path, *command: object) -> None:
    environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode not in (0, 1):
        sys.exit(f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")


def times(data: Path) -> None:
    """Time each in turn, since the machine's speed drifts."""
    os.environ["MODEL_VERSION"] = "1"
    with bench(data, "retail", latency=0.0) as at:
        folder = at.ours("retail")[1]["run"]["folder"]
        at.run(BIN / "taubench", "baseline", folder, "baseline")
        reusing = ("--taubench-reuse=baseline", "--taubench-baseline=baseline")
        runs = {
            "oracle": lambda: at.ours("retail", "--taubench-model=oracle"),
            "unchanged, with reuse": lambda: at.ours("retail", *reusing, "--taubench-max-drop=1%"),
        }
        measured = [{name: run()[0] for name, run in runs.items()} for _ in range(REPEATS + 1)][1:]
    for name in runs:
        wall = statistics.median(each[name].wall for each in measured)
        cpus = sorted(each[name].cpu for each in measured)
        print(
            f"{name:22} {wall:5.2f} s, {statistics.median(cpus):5.2f} CPU s "
            f"({cpus[0]:.2f} to {cpus[-1]:.2f})"
        )


def recording(data: Path, before: Path) -> None:
    """Needs valgrind: a few percent drown in the noise, but counted instructions do not."""
    counts = []
    with bench(data, "retail", latency=0.0) as at:
        for programs in (before, BIN):
            at.ours("retail", programs=programs)  # warms the bytecode and the floor's cache
            at.ours("retail", programs=programs, under=(*COUNTING, programs / "python"))
            counts.append(at.instructions())
    print(f"{counts[0]:,} instructions before, {counts[1]:,} now: {counts[1] / counts[0] - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("part", choices=("savings", "time", "recording"))
    parser.add_argument("paths", type=Path, nargs="*")
    options = parser.parse_args()
    data = options.data.absolute()
    if options.part == "savings":
        savings(data, options.paths, (*WRITE_TOOLS, *READ_TOOLS))
    elif options.part == "time":
        times(data)
    else:
        recording(data, *options.paths)


if __name__ == "__main__":
    main()
