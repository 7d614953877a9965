"""How long the page of a large run takes to open and to search, in Chromium.

python -m benchmarks.page [--recordings FOLDER]
"""

import argparse
import functools
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

TRIALS = 14  # of retail's 114 tasks
REPEATS = 5
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def play_the_oracle(folder: Path, out: str, trials: int) -> None:
    command = [sys.executable, "-m", "pytest", "-q", "-n2", "--taubench-category=retail"]
    command += ["--taubench-model=oracle", f"--taubench-trials={trials}", f"--taubench-out={out}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def make_page(folder: Path, recordings: Path | None) -> Path:
    """The oracle's conversations or recorded ones, each beside a baseline's."""
    for out in ("before", "after"):
        play_the_oracle(folder, out, TRIALS)
    if recordings:
        put_in_recordings(folder, recordings)
    command = [sys.executable, "-m", "pytest_taubench", "compare", "before", "after"]
    subprocess.run([*command, "--html=page.html"], cwd=folder, check=True, capture_output=True)
    return folder / "page.html"


def put_in_recordings(folder: Path, recordings: Path) -> None:
    results = [json.loads(path.read_bytes()) for path in sorted(recordings.glob("*.json"))]
    recorded = [each["messages"] for result in results for each in result["simulations"]]
    print(f"{len(recorded)} recordings, of {statistics.fmean(map(len, recorded)):.0f} turns each")
    stored = sorted(folder.glob("*/simulations/*/*.json"))
    for path, messages in zip(stored, itertools.cycle(recorded)):
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"messages": messages}))


def seconds_until(page, condition: str, step) -> float:
    started = time.perf_counter()
    step()
    page.evaluate(
        f"async () => {{ do await new Promise(requestAnimationFrame); while (!{condition}) }}"
    )
    return time.perf_counter() - started


def time_steps(page, path: Path) -> dict[str, float]:
    until = functools.partial(seconds_until, page)
    counted = "document.getElementById('shown').value.endsWith('shown')"
    is_open = "document.querySelector('dialog[open]')"
    search = page.locator("[name=search]")
    return {
        "open": until(counted, lambda: page.goto(path.absolute().as_uri())),
        "first search": until(counted, lambda: search.fill("transfer_to_human")),
        "later search": until(counted, lambda: search.fill("get_")),
        "open a trial": until(is_open, lambda: page.press("#grid [tabindex='0']", "Enter")),
    }


def fresh_pages():
    """Give a page for each repeat, with nothing cached."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for _ in range(REPEATS):
            with browser.new_context(offline=True) as context:
                yield context.new_page()


def measure(path: Path) -> None:
    rounds = []
    for page in fresh_pages():
        rounds.append(time_steps(page, path))
        conversations = page.locator("#grid button").count()
    print(f"{conversations:,} conversations, {path.stat().st_size / 1e6:.0f} MB")
    for step in rounds[0]:
        seconds = [each[step] for each in rounds]
        print(f"{step:13} median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path, help="a folder of tau2's results files")
    recordings = parser.parse_args().recordings
    with tempfile.TemporaryDirectory() as folder:
        measure(make_page(Path(folder), recordings))


if __name__ == "__main__":
    main()
