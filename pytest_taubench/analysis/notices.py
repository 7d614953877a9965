"""The sentences that a report adds to its scores."""

from collections import Counter

from pytest_taubench._util.text import count
from pytest_taubench.analysis.baseline import describe_agent
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.manifest import Manifest, Participants, agent_kind
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Summary
from pytest_taubench.schema.roles import BUILT_IN_AGENTS, AgentKind
from pytest_taubench.schema.run_config import RunConfig


def of_agent(agent: AgentKind) -> list[str]:
    if agent not in BUILT_IN_AGENTS:
        return []
    return [
        f"{agent} is a scripted agent: this run checks the set-up, and tests no model. "
        f"No judge is asked, and its checks count as {'met' if agent == 'oracle' else 'unmet'}."
    ]


def of_replayed_participants(stored: Participants) -> list[str]:
    notices = []
    is_ours = agent_kind(stored.agent) != "model"
    if not is_ours and stored.agent.removesuffix("_solo") != "llm_agent":
        notices.append(
            f"the stored agent is not tau2's llm_agent: it is {describe_agent(stored.agent)}."
        )
    if stored.user not in ("user_simulator", "dummy_user"):
        notices.append(f"the stored simulator is not tau2's user_simulator: it is {stored.user}.")
    return notices


def of_failed_hook(manifest: Manifest) -> list[str]:
    if not manifest.failed_hook:
        return []
    return [
        f"pytest_taubench_finished raised {' '.join(manifest.failed_hook.split())}. No result is "
        "lost: a resume calls it again, and plays nothing twice."
    ]


def of_growth(manifest: Manifest) -> list[str]:
    if not manifest.grown_from:
        return []
    sizes = " to ".join(f"{size:,}" for size in [*manifest.grown_from, len(manifest.plan)])
    looks = len(manifest.grown_from) + 1
    return [
        f"this run grew from {sizes} trials, so the gate has had a second try. If it grew "
        f"because of its verdict, the gate's error rates may be up to {looks} times those stated."
    ]


def of_unused_options(gates: Gates) -> list[str]:
    """Note the options with no effect. One config may serve runs with a baseline and without."""
    idle = []
    if not gates.baseline:
        idle += ["baseline_tolerance", "max_drop", "baseline_alpha", "accept_baseline"]
    if not gates:
        idle.append("allow_errors")
    changed = [key for key in idle if getattr(gates, key) != getattr(Gates(), key)]
    lacks = {key: "a gate" if key == "allow_errors" else "--taubench-baseline" for key in changed}
    return [f"{key} has no effect without {lack}." for key, lack in lacks.items()]


def of_budget(config: RunConfig, records: list[TrialRecord]) -> list[str]:
    if not (config.budget and any("unseen_agent" in record.note_kinds for record in records)):
        return []
    return [
        "the budget cannot see the requests that your own agent makes by itself, and counted only "
        "the other roles."
    ]


def of_records(records: list[TrialRecord], summary: Summary) -> list[str]:
    notes = Counter(note for record in records for note in record.notes)
    notices = [f"{note} ({count(n, 'trial')})" for note, n in sorted(notes.items())]
    if summary.ended_early:
        notices.append(
            f"in all, the simulator ended {count(summary.ended_early, 'conversation')} early. "
            "Their rewards are tau2's, but say little about the agent."
        )
    wrote_calls_as_text = any("call_as_text" in record.note_kinds for record in records)
    if wrote_calls_as_text and not summary.turns.get("tool_calls"):
        notices.append("the agent never made a real tool call. Check the server's tool parser.")
    if faulty := sum(r.status == "failed" and r.fault is not None for r in records):
        notices.append(
            f"{count(faulty, 'trial')} ended on a faulty agent reply and scored 0. "
            "tau2's own runner would have played each up to four times."
        )
    return notices
