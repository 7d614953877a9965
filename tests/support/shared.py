"""Where things are, and which engine is installed."""

import json
import os
from pathlib import Path

from pytest_taubench.engine.inspection.installed import find_engine

ROOT = Path(__file__).parents[2]
RELEASED_RUN = ROOT / "tests/stored/format-1"
SHARED = Path(os.environ.get("TAUBENCH_TEST_SHARED", ROOT.parent / "shared"))
TAU3_DATA = SHARED / "tau3-data"
RECORDED = SHARED / "recorded-runs"
OUTCOMES = SHARED / "outcomes/real-models.json"
LABELLED = SHARED / "labelled-failures"
PROTOCOLS = ("openai-chat", "openai-responses", "anthropic")
IS_REFERENCE = "banking_knowledge" in find_engine().standard_domains


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def write(path, value):
    Path(path).write_text(json.dumps(value), "utf-8")
