"""A baseline, and a later run that broke tasks in several ways."""

from dataclasses import dataclass
from pathlib import Path

from tests.support.runner import Outcome
from tests.support.scenes import give_up, make_mistakes, send_the_wrong_item
from tests.support.server import error


@dataclass
class Regression:
    before: Outcome
    after: Outcome
    page: Path


def play_regression(run):
    """Task 0 goes from 2 passes of 3 to 1, and task 1 from 3 to none. Task 19 loses its judge."""
    server = run.server
    config = {"task": "0,1,19", "trials": 3}
    config |= run.models("openai-chat", prices={"input": 2, "output": 8})
    make_mistakes(server, {("0", 0): give_up})
    before = run(out="before", **config)
    mistakes = {("1", trial): give_up for trial in range(3)}
    make_mistakes(server, mistakes | {("0", 0): give_up, ("0", 1): send_the_wrong_item})
    server.when("judge", error(400, "This deployment is retired."))
    after = run(out="after", baseline="before", fail_under=0.5, html="regression.html", **config)
    return Regression(before, after, run.pytester.path / "regression.html")
