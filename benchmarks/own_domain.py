"""The CPU that a trial takes in a team's own domain, and how that grows with the state.

python -m benchmarks.own_domain --data DATA_FOLDER
"""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.measure import bench

EXAMPLE = Path(__file__).parents[1] / "conftest_examples/own_domain"
FIND = "find_member", {"email": "bo@example.com"}
BOOK = "book_class", {"member_id": "m2", "name": "yoga", "day": "2027-01-05"}
TICKET = "open_ticket", {"member_id": "m2", "summary": "Cold showers"}
# Half of the rows are members. The others are bookings, whose ids may be new at each opening.
SEED = """
_empty = new_database

def new_database():
    database = _empty()
    numbers = range({rows} // 2)
    members = ((f"x{{n}}", "Name", f"{{n}}@example.com", "monthly", "2025-01-01") for n in numbers)
    database.executemany("INSERT INTO members VALUES (?, ?, ?, ?, ?)", members)
    bookings = (({new_id}, f"x{{n}}", "yoga", "2026-01-01", "2025-12-01 10:00:00") for n in numbers)
    database.executemany("INSERT INTO bookings VALUES (?, ?, ?, ?, ?)", bookings)
    return database
"""


def measure(
    data: Path, rows: int, new_id: str, model: str, trials: int
) -> tuple[float, float, float]:
    """The CPU seconds of a run of one trial and of each further one, and the largest MB."""
    actions = [
        {"action_id": str(n), "name": name, "arguments": arguments}
        for n, (name, arguments) in enumerate([FIND, BOOK, TICKET])
    ]
    scenario = {"instructions": "Book a class, and complain."}
    tasks = json.dumps(
        [{"id": "a", "user_scenario": scenario, "evaluation_criteria": {"actions": actions}}]
    )
    with tempfile.TemporaryDirectory() as folder:
        (for_server := Path(folder, "tau2/domains/gym")).mkdir(parents=True)
        (for_server / "tasks.json").write_text(tasks)
        Path(folder, "tau2/user_simulator").symlink_to(data.absolute() / "tau2/user_simulator")
        with bench(Path(folder), "gym", 0) as at:
            shutil.copytree(EXAMPLE, at.folder, dirs_exist_ok=True)
            (at.folder / "tasks.yaml").write_text(tasks)
            with (at.folder / "gym.py").open("a") as code:
                code.write(SEED.format(rows=rows, new_id=new_id))
            runs = []
            for count in (1, 1 + trials):
                measured, report = at.ours(
                    "gym", f"--taubench-trials={count}", f"--taubench-model={model}"
                )
                assert report["summary"]["passed"] == count * (model == "agent")
                runs.append(measured)
    one, many = runs
    return one.cpu, (many.cpu - one.cpu) / trials, max(many.peak_mb.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    for model, outcome in (("agent", "passes"), ("agent-idle", "fails")):
        each = statistics.median(measure(data, 0, "n", model, 99)[1] for _ in range(3))
        print(f"a trial that {outcome}: {each * 1000:.0f} ms", flush=True)
    for seed, new_id in (("fixed ids", 'f"b{n}"'), ("new ids", "str(uuid.uuid4())")):
        for rows in (1_000, 10_000, 100_000):
            first, each, megabytes = measure(data, rows, new_id, "agent", max(2, 20_000 // rows))
            figures = f"one trial {first:.1f} s, each further {each:.2f} s, {megabytes:.0f} MB"
            print(f"{rows:,} rows with {seed}: {figures}", flush=True)


if __name__ == "__main__":
    main()
