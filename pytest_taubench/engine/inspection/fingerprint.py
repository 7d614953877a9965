"""Naming an engine by the files that decide its prompts and rewards. Forks keep its version."""

import hashlib
import re
from pathlib import Path

from pytest_taubench._util.documents import short_digest

_FOLDERS = (
    "agent",
    "data_model",
    "domains",
    "environment",
    "evaluator",
    "knowledge",
    "orchestrator",
    "user",
    "utils",
)
# Voice mode, tau2's displays and reviews, its task generators, and the model layer that we replace.
_DECIDES_NOTHING = re.compile(
    r"(?!domains/).*(voice|audio|streaming|duplex|review|display|usage|server|llm_utils)"
    r"|domains/telecom/tasks/"
)
_JUDGE_SETTINGS = re.compile(r"(?m)^DEFAULT_LLM_NL_ASSERTIONS_(?:TEMPERATURE|ARGS)\b.*")
# Files of upstream's main branch, each with the 1.0.1 file that it plays and grades like.
_SAME_AS = {
    "27e460241450": "518a4eda9af7",  # data_model/simulation.py: options of its batch runner
    "ff6c2631a02b": "6c689e5d1037",  # orchestrator/orchestrator.py: how cost is summed
}


def deciding_files(package: Path) -> list[Path]:
    found = [package / "registry.py"]
    for folder in _FOLDERS:
        found += (package / folder).rglob("*.py")
    return [
        path
        for path in sorted(found)
        if path.is_file() and not _DECIDES_NOTHING.match(path.relative_to(package).as_posix())
    ]


def fingerprint(package: Path) -> str:
    hashes = {}
    for path in deciding_files(package):
        content = path.read_bytes().replace(b"\r\n", b"\n")  # as git may check it out
        hashed = hashlib.sha256(content).hexdigest()[:12]
        hashes[path.relative_to(package).as_posix()] = _SAME_AS.get(hashed, hashed)
    # Of tau2's defaults only this one reaches our requests, and the rest change often.
    config = package / "config.py"
    judge = _JUDGE_SETTINGS.findall(config.read_text("utf-8")) if config.is_file() else []
    return short_digest([hashes, judge])
