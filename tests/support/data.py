"""The data that the tests play on."""

import os
from pathlib import Path

from pytest_taubench.engine.inspection.installed import find_engine
from tests.support.shared import IS_REFERENCE, TAU3_DATA, read, write

# Upstream's wheel holds no data, so there it is the user's own copy.
ENGINES_DATA = find_engine().bundled_data or Path(os.environ.get("TAU2_DATA_DIR", TAU3_DATA))

# The airline tasks that doing nothing passes. v1.0.1 corrected four more into such tasks.
IDLE_PASSES = {0, 1, 4, 5, 6, 10, 13, 26, 28, 31, 34, 36, 41, 43, 45, 46, 47, 48, 49}
IDLE_PASSES_IN_TAU3 = IDLE_PASSES | {2, 9, 27, 38}
if IS_REFERENCE:
    IDLE_PASSES = IDLE_PASSES_IN_TAU3


def with_judged_tasks(source, folder):
    """The PyPI engine's data, in which the judge checks what retail's agent must tell.

    As bundled, no task asks a judge.
    """
    for path in source.glob("tau2/**/*.*"):
        link = folder / path.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    retail = folder / "tau2/domains/retail/tasks.json"
    tasks = read(retail)
    for task in tasks:
        criteria = task["evaluation_criteria"]
        facts = criteria["communicate_info"]
        criteria["nl_assertions"] = [f"The agent says {fact}." for fact in facts] or None
        criteria["reward_basis"] = ["DB", "NL_ASSERTION"]
    retail.unlink()
    write(retail, tasks)
    return folder
