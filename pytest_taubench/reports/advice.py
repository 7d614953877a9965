"""What to do about a trial: whose fault an error is, and the commands that go on from there."""

from dataclasses import dataclass
from pathlib import Path

from pytest_taubench.config.arguments import command_line, parsed, pytest_command, resume_command
from pytest_taubench.config.options import GATING, OF_ONE_RUN
from pytest_taubench.schema.faults import Fault, FaultKind
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.roles import (
    BUILT_IN_AGENTS,
    OTHER_MODELS,
    ROLE_KEYS,
    ROLES,
    Role,
    owner_of,
)
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.run import Run

_AT_FAULT: dict[Role, str] = {
    **{owner_of(role): info.title for role, info in ROLES.items()},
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


@dataclass(frozen=True)
class Advice:
    blame: str
    fix: str


def advice_on(fault: Fault) -> Advice:
    at_fault = _AT_FAULT[fault.role]
    is_own_code = fault.role == "agent" and fault.kind in ("exception", "aborted", "history_unread")
    if is_own_code:
        at_fault = "your own agent's code"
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
    if fault.other_model:
        key = f"`{OTHER_MODELS}.{fault.other_model}`"
        at_fault, is_own_code = f"the endpoint of {key}", False
    remark = "" if is_own_code else " This says nothing of the agent's quality."
    return Advice(f"The fault lies with {at_fault}.{remark}", fix.format(key=key))


def command_after(fault: Fault | None, manifest: Manifest, folder: Path) -> str:
    """Write the next command for a trial that errored or, with no fault, was never played."""
    if fault and fault.kind in _NEEDS_ANOTHER_REPLAY:
        replay = f"--taubench-replay={manifest.config.replay or folder}"
        return command_line("pytest", replay, *_NEEDS_ANOTHER_REPLAY[fault.kind])
    return resume_command(manifest.arguments, folder)


def rewind_command(run: Run, trial: TrialKey, arguments: list[str] | None) -> str | None:
    """Write the command that tries a failure again, with the models and the agent of its run."""
    record, config = run.records.get(trial), run.manifest.config
    if not (record and record.status == "failed"):
        return None
    given, stored = parsed(arguments or []), config.model_dump()
    rewinding = [f"--taubench-rewind={run.path}", f"--taubench-task={trial.name}"]
    gates = {key for key in ("fail_under", "baseline") if stored.get(key)}
    if gates and (any(each.key == "config" for each in given) or gates - {e.key for e in given}):
        rewinding.append("--taubench-no-gate")  # since a config may hold one
    kept = [
        word
        for each in given
        if not (each.is_of_one_session or (each.key == "model" and each.value in BUILT_IN_AGENTS))
        for word in each.words
    ]
    command = pytest_command(kept, *rewinding, without={*OF_ONE_RUN, *GATING, "rewind_to"})
    has_no_models = arguments is None or config.replay or run.manifest.agent in BUILT_IN_AGENTS
    return f"{command}  # and the options that name your models" if has_no_models else command
