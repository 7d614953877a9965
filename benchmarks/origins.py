"""How near the origins, and a model's reviews, come to labelled failures.

    python -m benchmarks.origins RUN LABELS

RUN is a run folder, with reviews if `taubench review` has read it. LABELS is a JSON object from a
task id or a test id to its `turn` and `party`.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from pytest_taubench._util.documents import read_json
from pytest_taubench.reports.terminal import aligned
from pytest_taubench.store.load import read_its_folder
from pytest_taubench.store.reviews import latest_review

NEAR = 3  # turns


class Finding(NamedTuple):
    turn: int
    party: str


def scores(labels: dict[str, Finding], found: dict[str, Finding]) -> dict[str, int]:
    """Count the agreements. A failure that a method did not answer is in none of them."""
    pairs = [(labels[test], found[test]) for test in labels if test in found]
    return {
        "labelled": len(labels),
        "answered": len(pairs),
        "same turn": sum(label.turn == ours.turn for label, ours in pairs),
        f"within {NEAR} turns": sum(abs(label.turn - ours.turn) <= NEAR for label, ours in pairs),
        "same party": sum(label.party == ours.party for label, ours in pairs),
        "party unknown": sum(ours.party == "unknown" for _, ours in pairs),
        "agent excused": sum(
            label.party == "agent" and ours.party not in ("agent", "unknown")
            for label, ours in pairs
        ),
        "agent wrongly blamed": sum(
            label.party != "agent" and ours.party == "agent" for label, ours in pairs
        ),
    }


def measure(folder: Path, labels_file: Path) -> dict[str, dict[str, int]]:
    run, given = read_its_folder(folder), read_json(labels_file)
    labels, origins, reviews = {}, {}, {}
    for record in run.measured:
        if label := given.get(record.name) or given.get(record.task_id):
            labels[record.name] = Finding(label["turn"], label["party"])
        if record.origin:
            origins[record.name] = Finding(record.origin.turn, record.origin.party)
        if (review := latest_review(run.path, record.key)) and review.opinion:
            reviews[record.name] = Finding(review.opinion.turn, review.opinion.party)
    return {"origin": scores(labels, origins), "review": scores(labels, reviews)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("labels", type=Path)
    options = parser.parse_args()
    methods = measure(options.run, options.labels)
    rows = [[name, *(str(each[name]) for each in methods.values())] for name in methods["origin"]]
    print("\n".join(aligned([["", *methods], *rows])))


if __name__ == "__main__":
    main()
