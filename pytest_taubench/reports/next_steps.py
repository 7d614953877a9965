"""What to do about a trial: whose fault an error is, and the commands that go on from there."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.secrets import MASK
from pytest_taubench.config.options import GATE_OPTIONS, OPTIONS
from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.roles import BUILT_IN_AGENTS, ROLE_KEYS, ROLES, Role
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.run import Run

_AT_FAULT: dict[Role, str] = {
    **{role: info.title for role, info in ROLES.items()},
    "sandbox": "the shell's sandbox",
    "harness": "the run's set-up",
}
_OWN_CODE = "your own agent's code"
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
    "unrepeatable": "Fix the tool, check it with `taubench lint`, and start a new run.",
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

_OUR_FLAGS = {f"--taubench-{option.flag}": option for option in OPTIONS}
_GATE_FLAGS = {"fail_under": "--taubench-fail-under", "baseline": "--taubench-baseline"}
# These choose the trials, gate them, or say where the results go.
_NOT_FOR_A_REWIND = {
    *(option.key for option in GATE_OPTIONS),
    *("sample_ids", "limit", "sample", "trials", "shard", "await_merge", "stop_early"),
    *("out", "resume", "accept_changed_agent", "html", "replay", "reuse", "rewind", "rewind_to"),
}
_PYTESTS_CHOICES = re.compile(
    r"-[nkmx]|--(maxfail|dist|deselect|lf|sw|junit|html|json-report)|.*::"
)
_PYTESTS_WITH_A_VALUE = (
    *("-n", "-k", "-m", "--maxfail", "--dist", "--deselect", "--junitxml", "--junit-xml"),
    *("--html", "--json-report-file"),
)


@dataclass(frozen=True)
class Advice:
    blame: str
    fix: str


def advice_on(fault: Fault) -> Advice:
    at_fault = _AT_FAULT[fault.role]
    if fault.role == "agent" and fault.kind in ("exception", "aborted", "history_unread"):
        at_fault = _OWN_CODE
    elif fault.role == "agent" and fault.kind == "bad_parameter":
        at_fault = "the way the agent is set up: its model's settings, or your own agent's code"
    elif fault.role == "agent" and fault.kind == "timeout":
        at_fault = "the agent, which took too long"
    elif fault.kind == "gave_up":
        at_fault = "a server that was slow or busy, or the timeout of your own agent's client"
    elif fault.kind == "backend":
        at_fault = "your domain's backend"
    elif fault.kind == "unrepeatable":
        at_fault = "your domain's tool"
    elif fault.kind in _NEEDS_ANOTHER_REPLAY:
        at_fault = "the stored run, or the settings of its replay"
    fix = _FIXES.get(fault.kind, "Fix what the message names, and resume.")
    key = next((f"`{key}`" for role, key in ROLE_KEYS.items() if role == fault.role), "it")
    remark = "" if at_fault == _OWN_CODE else " This says nothing of the agent's quality."
    return Advice(f"The fault lies with {at_fault}.{remark}", fix.format(key=key))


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


def rewind_command(run: Run, trial: TrialKey, arguments: list[str] | None) -> str | None:
    """Write the command that tries a failure again, with the models and the agent of its run."""
    record, config = run.records.get(trial), run.manifest.config
    if not (record and record.status == "failed"):
        return None
    rewinding = [f"--taubench-rewind={run.path}", f"--taubench-task={trial.name}"]
    kept, dropped = _split_for_a_rewind(arguments or [])
    stored = config.model_dump()
    if any(stored.get(key) and flag not in dropped for key, flag in _GATE_FLAGS.items()):
        rewinding.append("--taubench-no-gate")  # the gate is its config's
    command = _line("pytest", *kept, *rewinding)
    if arguments is None or config.replay or run.manifest.agent in BUILT_IN_AGENTS:
        return f"{command}  # and the options that name your models"
    return f"{command}  # with what you gave in place of {MASK}" if MASK in command else command


def _split_for_a_rewind(arguments: list[str]) -> tuple[list[str], set[str]]:
    """Keep the arguments that say who plays, and list the flags of the others."""
    kept, dropped, rest = [], set(), list(arguments)
    while rest:
        argument = rest.pop(0)
        flag = argument.partition("=")[0]
        option = _OUR_FLAGS.get(flag)
        takes_next = option.action != "store_true" if option else flag in _PYTESTS_WITH_A_VALUE
        words = [argument, *([rest.pop(0)] if takes_next and flag == argument and rest else [])]
        is_script = option and option.key == "model" and words[-1].endswith(BUILT_IN_AGENTS)
        if is_script or (
            option.key in _NOT_FOR_A_REWIND if option else _PYTESTS_CHOICES.match(flag)
        ):
            dropped.add(flag)
        else:
            kept += words
    return kept, dropped


def show_command(folder: Path, test_id: str, against: str | None) -> str:
    options = [f"--against={against}"] if against else []
    return _line("taubench", "show", str(folder), test_id, *options)


def _line(*words: str) -> str:
    return " ".join(shlex.join(words).splitlines())
