"""Banking's `grep`, with a limit on its time.

Python's `re` cannot be interrupted and holds the interpreter, and another library would match
differently. So a pattern that could backtrack is tried in a process of its own.
"""

import marshal
import re
import signal
import subprocess
import sys
import tempfile
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.llm.trial_errors import TrialError

CPU_SECONDS = 5
_MAY_BACKTRACK = re.compile(r"[*+?{(]")
_WAIT_SECONDS = 0.2
# The timer counts only its own CPU time, so the limit is the same on a busy machine.
_PROGRAM = f"""
import marshal, re, signal, sys
signal.setitimer(signal.ITIMER_VIRTUAL, {CPU_SECONDS})
query, flags, texts = marshal.loads(sys.stdin.buffer.read())
pattern = re.compile(query, flags)
print(*(len(pattern.findall(text)) for text in texts))
"""


def retrieve(trial: TrialContext, original: Any, retriever: Any, inputs: Json, state: Json) -> Any:
    query, documents = inputs[retriever.query_key], state[retriever.content_state_key]
    flags = 0 if retriever.case_sensitive else int(re.IGNORECASE)
    if not _could_be_slow(query, flags):
        return original(retriever, inputs, state)
    counts = _count_matches(trial, query, flags, list(documents.values()))
    # tau2 still does the ranking, on stand-ins that have as many matches as each document.
    stand_ins = {name: "x" * count for name, count in zip(documents, counts, strict=True)}
    return original(
        retriever,
        inputs | {retriever.query_key: "x"},
        state | {retriever.content_state_key: stand_ins},
    )


def _could_be_slow(query: object, flags: int) -> bool:
    if not (isinstance(query, str) and _MAY_BACKTRACK.search(query)):
        return False
    try:
        re.compile(query, flags)
    except re.error:  # tau2 then looks for it as plain text
        return False
    return True


def _count_matches(trial: TrialContext, query: str, flags: int, texts: list[str]) -> list[int]:
    command = [sys.executable, "-I", "-S", "-W", "ignore", "-c", _PROGRAM]
    try:
        with tempfile.TemporaryFile() as given:
            marshal.dump((query, flags, texts), given)
            given.seek(0)
            process = subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE)
    except OSError as error:
        raise TrialError("harness", "out_of_resources", f"grep could not start: {error}") from None
    with process:
        try:
            output = _output(trial, process)
        finally:
            process.kill()
    if process.returncode == -signal.SIGVTALRM:
        raise ValueError(f"the search took over {CPU_SECONDS} s. Use a simpler pattern.")
    if process.returncode:
        raise TrialError("harness", "exception", f"grep ended with status {process.returncode}")
    return [int(count) for count in output.split()]


def _output(trial: TrialContext, process: "subprocess.Popen[bytes]") -> bytes:
    while True:
        try:
            return process.communicate(timeout=trial.meter.time_left("agent", _WAIT_SECONDS))[0]
        except subprocess.TimeoutExpired:
            continue
