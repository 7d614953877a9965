"""What to do about a trial: whose fault an error is, and the commands that go on from there."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.secrets import MASK
from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.roles import ROLE_KEYS, ROLES, Role

_AT_FAULT: dict[Role, str] = {
    **{role: info.title for role, info in ROLES.items()},
    "sandbox": "the shell's sandbox",
    "harness": "the run's set-up",
}
_NEW_RUN = "If it recurs, change the id or the params of {key}, and start a new run."
_UNLESS_CHANGED = "Another model id, or other params, need a new run."
_CHANGED_AGENT = "If you change your agent, add --taubench-accept-changed-agent."
# {key} is the role's config key.
_FIXES: dict[FaultKind, str] = {
    "refused": f"Check the key, the credit and the id of {{key}}, and resume. {_UNLESS_CHANGED}",
    "unreachable": "Check the base_url of {key} and that its server is up, and resume.",
    "unavailable": "Resume once it is back. If it is busy, raise --taubench-retry-seconds.",
    "bad_request": f"Resume to try again. {_NEW_RUN}",
    "bad_parameter": f"Fix what the message names, and resume. {_UNLESS_CHANGED}",
    "context_overflow": "Serve {key} with a longer context, and resume.",
    "moderation": f"Resume to try again. {_NEW_RUN}",
    "content_filter": f"Resume to try again. {_NEW_RUN}",
    "empty_reply": f"Resume to try again. {_NEW_RUN}",
    "bad_reply": f"Resume to try again. {_NEW_RUN}",
    "out_of_resources": "Lower --taubench-concurrency or raise `ulimit -n`, and resume.",
    "timeout": "Fix what hung or, if it was only slow, raise --taubench-timeout. Then resume.",
    "exception": f"Fix the code that raised, and resume. {_CHANGED_AGENT} A change to a domain "
    "needs a new run.",
    "gave_up": f"Resume once the server keeps up, or raise your client's timeout. {_CHANGED_AGENT}",
    "history_unread": f"Have the agent read context.history, and resume. {_CHANGED_AGENT}",
    "backend": "Resume once it works again. A change to its code needs a new run.",
    "setup_failed": "Fix the fixture or hook that failed, and resume.",
    "worker_died": "Check the machine's memory, or lower -n, and resume.",
    "not_set": "Replay it again with a judge.",
    "nothing_stored": "Finish the run that was replayed, and replay it again.",
    "output_differs": "Replay it again with the data and the engine that it was played on.",
}
_NEEDS_ANOTHER_REPLAY: dict[FaultKind, list[str]] = {
    "not_set": ["--taubench-judge-model=MODEL"],
    "nothing_stored": [],
    "output_differs": ["--taubench-data=DATA"],
}


@dataclass(frozen=True)
class Advice:
    blame: str
    fix: str


def advice_on(fault: Fault) -> Advice:
    at_fault = _AT_FAULT[fault.role]
    if fault.role == "agent" and fault.kind in ("exception", "aborted", "history_unread"):
        at_fault = "your own agent's code"
    elif fault.role == "agent" and fault.kind == "bad_parameter":
        at_fault = "the way the agent is set up: its model's settings, or your own agent's code"
    elif fault.role == "agent" and fault.kind == "timeout":
        at_fault = "the agent, which took too long"
    elif fault.kind == "gave_up":
        at_fault = "a server that was slow or busy, or the timeout of your own agent's client"
    elif fault.kind == "backend":
        at_fault = "your domain's backend"
    elif fault.kind in _NEEDS_ANOTHER_REPLAY:
        at_fault = "the stored run, or the settings of its replay"
    fix = _FIXES.get(fault.kind, "Fix what the message names, and resume.")
    key = next((f"`{key}`" for role, key in ROLE_KEYS.items() if role == fault.role), "it")
    return Advice(
        f"The fault lies with {at_fault}. This says nothing of the agent's quality.",
        fix.format(key=key),
    )


def command_after(fault: Fault | None, manifest: Manifest, folder: Path) -> str:
    """Write the next command for a trial that errored or, with no fault, was never played."""
    if fault and fault.kind in _NEEDS_ANOTHER_REPLAY:
        replay = f"--taubench-replay={manifest.config.replay or folder}"
        return _line("pytest", replay, *_NEEDS_ANOTHER_REPLAY[fault.kind])
    return resume_command(manifest.arguments, folder)


def resume_command(arguments: list[str] | None, folder: Path) -> str:
    """Write the command that resumes a run. Its `arguments` may be unknown, as a merged one's."""
    resuming = [f"--taubench-out={folder}", "--taubench-resume"]
    if arguments is None:
        return f"{_line('pytest', *resuming)}  # and the run's other options"
    kept = [a for a in arguments if not a.startswith(("--taubench-out=", "--taubench-resume"))]
    command = _line("pytest", *kept, *resuming)
    return f"{command}  # with what you gave in place of {MASK}" if MASK in command else command


def show_command(folder: Path, test_id: str, against: str | None) -> str:
    options = [f"--against={against}"] if against else []
    return _line("taubench", "show", str(folder), test_id, *options)


def _line(*words: str) -> str:
    return " ".join(shlex.join(words).splitlines())
