"""How `rank` and `history` grow with the number of runs, and how long their pages take to open.

python -m benchmarks.many_runs [--recordings FOLDER]
"""

import argparse
import functools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.page import fresh_pages, play_the_oracle, put_in_recordings, seconds_until

SIZES = (12, 25, 50, 100)
OPENED = 50  # runs in the pages that are opened
TRIALS = 3


def copy_with_failures(source: Path, folder: Path, seed: int) -> None:
    """Link a run's files into another folder, and fail a fifth of its trials there."""
    shutil.copytree(source, folder, copy_function=os.link)
    chance = random.Random(seed)
    for path in sorted(folder.glob("records/*/*.json")):
        if chance.random() < 0.2:
            record = json.loads(path.read_bytes())
            path.unlink()
            path.write_text(
                json.dumps(record | {"status": "failed", "correct": False, "reward": 0})
            )


def seconds_of(*arguments: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "pytest_taubench", *arguments], check=True, capture_output=True
    )
    return time.perf_counter() - started


def time_opening(path: Path) -> None:
    seconds = []
    for page in fresh_pages():
        go = functools.partial(page.goto, path.as_uri())
        seconds.append(seconds_until(page, "document.querySelector('#tasks button')", go))
    print(
        f"{path.stem} of {OPENED} runs, {path.stat().st_size / 1e6:.0f} MB: opens in a median of "
        f"{statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
    )


def measure(folder: Path, recordings: Path | None) -> None:
    play_the_oracle(folder, "source", TRIALS)
    if recordings:
        put_in_recordings(folder, recordings)
    runs = [folder / f"runs/{number:03}" for number in range(max(SIZES))]
    for seed, run in enumerate(runs):
        copy_with_failures(folder / "source", run, seed)
    for command in ("rank", "history"):
        for size in SIZES:
            print(f"{command} of {size} runs: {seconds_of(command, *runs[:size]):.1f} s")
        page = folder / f"{command}.html"
        print(f"with its page: {seconds_of(command, *runs[:OPENED], f'--html={page}'):.1f} s")
        time_opening(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path, help="a folder of tau2's results files")
    recordings = parser.parse_args().recordings
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), recordings)


if __name__ == "__main__":
    main()
