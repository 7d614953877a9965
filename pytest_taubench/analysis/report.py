"""The top-level report and the exit status, as a pure function of a run."""

from collections import Counter
from dataclasses import replace

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import count
from pytest_taubench.analysis import gates as gate_checks
from pytest_taubench.analysis import leaderboard
from pytest_taubench.analysis.baseline import Baseline, baseline_notices
from pytest_taubench.analysis.comparison import compare
from pytest_taubench.analysis.scores import mean_over_domains, summarise
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.record import CALL_AS_TEXT
from pytest_taubench.store.conditions import OUR_AGENTS, describe_agent, participants
from pytest_taubench.store.folder import Run
from pytest_taubench.store.record_json import new_record

SCHEMA_VERSION = 1


def build_report(run: Run, gates: Gates, baseline: Baseline | None) -> Json:
    manifest = run.manifest
    scores = _scores(run, gates, baseline)
    summary = scores["summary"]
    records = [run.records[task] for task in run.plan if task in run.records]
    report = {
        "schema_version": SCHEMA_VERSION,
        "engine": {"fingerprint": None, "patches": None} | manifest["engine"],
        "dataset": manifest["dataset"],
        "config": manifest["config"] | gates.public(),
        "agent": manifest["agent"],
        "participants": participants(manifest),
        "run": {
            "folder": str(run.folder) if manifest["plan"] else None,
            "created": manifest["created"],
            "shard": manifest["config"]["shard"],
            "subset": manifest["subset"],
            "source_gap": manifest["source_gap"],
            "never_stored": len(run.never_stored),
            "failed_tests": manifest["failed_tests"],
            "stopped": manifest["stopped"],
            "other_failures": manifest["other_failures"],
            "failed_checks": sum(
                bool(r["failed_checks"]) and r["known_bad"] is None for r in records
            ),
            "other_usage": manifest["other_usage"],
        },
        **scores,
        "leaderboard": _leaderboard(manifest, scores, records),
        "causes": _causes(run),
        "notices": [
            *manifest["notices"],
            *_idle_options(gates),
            *(baseline_notices(baseline, manifest) if baseline else ()),
            *_notices(records, summary),
        ],
    }
    hoped_for = _passing_what_is_open(run, gates, summary)
    at_best = _scores(hoped_for, gates, baseline) if hoped_for else scores
    return report | {"gate": gate_checks.evaluate(gates, report, at_best)}


def _scores(run: Run, gates: Gates, baseline: Baseline | None) -> Json:
    by_domain: dict[str, list[Json]] = {}
    for entry in run.manifest["plan"]:
        by_domain.setdefault(entry["domain"], []).append(entry)
    domains = {name: summarise(plan, run.records) for name, plan in by_domain.items()}
    summary = summarise(run.manifest["plan"], run.records)
    summary["mean_over_domains"] = mean_over_domains(list(domains.values()))
    comparison = compare(baseline, run, gates) if baseline else None
    return {"summary": summary, "domains": domains, "comparison": comparison}


def _passing_what_is_open(run: Run, gates: Gates, summary: Json) -> Run | None:
    """The best that a resume could make of the run. None if it has nothing left to decide."""
    too_many_errors = summary["errors"] > gates.allowed_errors(summary["planned"])
    passes = {
        task: new_record(task, "passed", correct=True, reward=1.0)
        for task in run.plan
        if task not in run.records or (too_many_errors and run.records[task]["status"] == "error")
    }
    return replace(run, records=run.records | passes) if passes and gates else None


def _leaderboard(manifest: Json, scores: Json, records: list[Json]) -> Json:
    summary = scores["summary"]
    sizes = {name: each["tasks"] for name, each in scores["domains"].items()}
    obstacles = leaderboard.obstacles(manifest, sizes)
    if any(record["patches"] for record in records):
        obstacles.append("your code has patched tau2")
    if summary["passed"] + summary["failed"] < max(summary["planned"], 1):
        obstacles.append("some tasks were not measured")
    departures = leaderboard.departures(manifest["config"])
    return {"comparable": not obstacles, "reasons": obstacles, "departures": departures}


def exit_status(report: Json) -> int:
    summary, run = report["summary"], report["run"]
    if gate_checks.is_cut_short(report):
        return 2
    if run["other_failures"] or run["failed_checks"]:
        return 1
    if report["gate"]:
        return 0 if report["gate"]["met"] else 1
    unexpected = summary["failed"] - summary["xfailed"] + summary["errors"] + summary["missing"]
    return 0 if summary["passed"] + summary["failed"] and not unexpected else 1


def participant_notices(stored: dict[str, str]) -> list[str]:
    """For a replay, given tau2's names for the agent and the simulator that it holds."""
    notices = []
    if stored["agent"].removesuffix("_solo") not in ("llm_agent", *OUR_AGENTS):
        notices.append(
            f"the stored agent is not tau2's llm_agent: it is {describe_agent(stored['agent'])}."
        )
    if stored["user"] not in ("user_simulator", "dummy_user"):
        notices.append(
            f"the stored simulator is not tau2's user_simulator: it is {stored['user']}."
        )
    return notices


def agent_notice(agent: str) -> list[str]:
    if agent not in ("oracle", "idle"):
        return []
    return [
        f"{agent} is a built-in agent: this checks the harness and scores no model. "
        f"Natural-language assertions are taken as {'met' if agent == 'oracle' else 'unmet'}."
    ]


def _idle_options(gates: Gates) -> list[str]:
    """Not refused: one config may serve runs with a baseline and runs without."""
    given, defaults = gates.public(), Gates().public()
    idle = [key for key in given if "baseline" in key] if not gates.baseline else []
    idle += [] if gates else ["allow_errors"]
    return [
        f"{key} has no effect, since its gate is not set."
        for key in idle
        if given[key] != defaults[key]
    ]


def _causes(run: Run) -> list[Json]:
    groups: dict[str, list[str]] = {}
    for task in run.plan:
        if cause := run.records.get(task, {}).get("cause"):
            groups.setdefault(cause, []).append(task.name)
    ranked = sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    return [{"cause": cause, "count": len(names), "tests": names} for cause, names in ranked]


def _notices(records: list[Json], summary: Json) -> list[str]:
    notes = Counter(note for record in records for note in record["notes"])
    notices = [f"{note} ({count(n, 'simulation')})" for note, n in sorted(notes.items())]
    if early := summary["ended_early"]:
        notices.append(
            f"in all, the simulator ended {count(early, 'conversation')} early. "
            "Their rewards are tau2's, but say little about the agent."
        )
    if notes[CALL_AS_TEXT] and not summary["turns"].get("tool_calls"):
        notices.append("the agent never made a real tool call. Check the server's tool parser.")
    if faulty := sum(r["status"] == "failed" and r["fault"] is not None for r in records):
        notices.append(
            f"{count(faulty, 'simulation')} ended on a faulty agent reply and scored 0. "
            "tau2's own runner would have played each up to four times."
        )
    return notices
