"""Running a command against the gold server, and measuring it. Linux only."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
COUNTING = ("valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts")


@dataclass(frozen=True)
class Measured:
    wall: float
    cpu: float  # of the whole process tree
    peak_mb: dict[int, float]  # resident memory by process id; the command's own is first
    largest_mb: float  # of any one process, exactly
    output: str


@dataclass(frozen=True)
class Bench:
    data: Path
    folder: Path
    url: str

    def stats(self) -> dict:
        with urllib.request.urlopen(f"{self.url}/stats") as response:
            return json.load(response)

    def run(self, *command: object, allowed: tuple[int, ...] = (0, 1)) -> Measured:
        urllib.request.urlopen(f"{self.url}/reset", data=b"").close()
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_BASE": self.url,
            "OPENAI_API_KEY": "none",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "TAU2_DATA_DIR": str(self.folder / "data"),
        }
        peaks: dict[int, float] = {}
        with tempfile.TemporaryFile("w+") as log:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=environment, stdout=log, stderr=log
            )
            done = threading.Event()
            threading.Thread(target=_watch, args=(process.pid, peaks, done), daemon=True).start()
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - started
            done.set()
            process.returncode = os.waitstatus_to_exitcode(status)
            log.seek(0)
            output = log.read()
        if process.returncode not in allowed:
            sys.exit(f"{command[0]} exited with {process.returncode}:\n{output[-3000:]}")
        cpu = usage.ru_utime + usage.ru_stime
        return Measured(wall, cpu, dict(peaks), usage.ru_maxrss / 1024, output)

    def instructions(self) -> int:
        """Read the count of the latest command that ran under `COUNTING`."""
        return int((self.folder / "counts").read_text().split()[-1])

    def ours(
        self, domain: str, *options: str, programs: Path = BIN, under: tuple[object, ...] = ()
    ) -> tuple[Measured, dict]:
        """The measurement, and the run's summary."""
        out = Path(tempfile.mkdtemp(dir=self.folder))
        measured = self.run(
            *under,
            programs / "pytest",
            f"--taubench-category={domain}",
            "--taubench-model=agent",
            "--taubench-user-model=user",
            "--taubench-judge-model=judge",
            "--taubench-retrieval-variant=bm25",
            f"--taubench-out={out}",
            "--tb=no",
            *options,
        )
        report = json.loads((out / "summary.json").read_text())
        if report["summary"]["errors"]:
            sys.exit(f"the run had errors:\n{measured.output[-3000:]}")
        return measured, report

    def upstream(self, domain: str, *options: str, programs: Path = BIN) -> Measured:
        retrieval = ("--retrieval-config", "bm25") if domain == "banking_knowledge" else ()
        models = ("--agent-llm", "openai/agent", "--user-llm", "openai/user")
        command = (programs / "tau2", "run", "--domain", domain, "--max-concurrency", "16")
        return self.run(*command, *models, *retrieval, *options, allowed=(0,))


@contextlib.contextmanager
def bench(data: Path, domain: str, latency: float, *more: str) -> Iterator[Bench]:
    """`more` are further options of the server."""
    options = [f"--data={data}", f"--domain={domain}", f"--latency={latency}", *more]
    with (
        tempfile.TemporaryDirectory() as folder,
        started("benchmarks.gold_server", *options) as url,
    ):
        # `tau2 run` writes beside its data, so both harnesses get a scratch view of it.
        Path(folder, "data").mkdir()
        Path(folder, "data", "tau2").symlink_to(data.absolute() / "tau2")
        yield Bench(data, Path(folder), url)


@contextlib.contextmanager
def started(module: str, *options: str) -> Iterator[str]:
    """A server, and the address that it prints."""
    command = [sys.executable, "-m", module, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def _watch(root: int, peaks: dict[int, float], done: threading.Event) -> None:
    while not done.wait(0.5):
        pending = [root]
        while pending:
            pid = pending.pop(0)
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{pid}/status").read_text()
                peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
                pending += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
