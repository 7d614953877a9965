"""The summary's tables and sentences, shared by the terminal, Markdown and the page."""

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import count, money, percent
from pytest_taubench.analysis.gates import is_cut_short, verdict_of
from pytest_taubench.analysis.report import exit_status
from pytest_taubench.store.record_json import is_unseen

_GATE_WORDS = {"met": "met", "unmet": "NOT met", "inconclusive": "inconclusive"}
Table = list[list[str]]  # the first row is the heading


def scored(report: Json) -> dict[str, Json]:
    domains: dict[str, Json] = report["domains"]
    return domains | ({"all tasks": report["summary"]} if len(domains) > 1 else {})


def scores(report: Json) -> Table:
    extras = [k for k in ("errors", "skipped", "xfailed", "missing") if report["summary"][k]]
    table = [["domain", "passed", *extras, "pass rate", "95% interval", "floor", "mean reward"]]
    for name, summary in scored(report).items():
        low, high = summary["interval"]
        table.append(
            [
                name,
                f"{summary['passed']}/{summary['planned']}",
                *(str(summary[key]) for key in extras),
                percent(summary["pass_rate"]),
                f"{low * 100:.1f}-{percent(high)}",
                percent(summary["floor"]),
                f"{summary['mean_reward']:.3f}",
            ]
        )
    if len(report["domains"]) > 1:
        means = report["summary"]["mean_over_domains"]
        rate, floor, reward = (
            percent(means["pass_rate"]),
            percent(means["floor"]),
            means["mean_reward"],
        )
        table.append(
            ["mean of domains", *[""] * (1 + len(extras)), rate, "", floor, f"{reward:.3f}"]
        )
    return table


def reliability(report: Json) -> Table:
    powers = list(report["summary"]["pass_hat_k"])
    if len(powers) < 2:
        return []
    rows = scored(report)
    if len(report["domains"]) > 1:
        rows["mean of domains"] = report["summary"]["mean_over_domains"]
    return [
        ["domain", "score", *(f"k={k}" for k in powers)],
        *(
            [name, label, *(percent(summary[key][k]) for k in powers)]
            for name, summary in rows.items()
            for key, label in (("pass_hat_k", "pass^k"), ("pass_at_k", "pass@k"))
        ),
    ]


def usage(report: Json) -> Table:
    summary = report["summary"]
    rows = [
        [
            role,
            f"{used['requests']:,}",
            f"{used['retries']:,}",
            f"{summary['turns'][role]:,}" if role in summary["turns"] else "",
            "unknown" if is_unseen(used) else f"{used['tokens']:,}",
            money(used["cost"]),
            f"{used['seconds']:,.0f} s",
        ]
        for role, used in summary["usage"].items()
    ]
    return (
        [["role", "requests", "retries", "turns", "tokens", "cost", "time"], *rows] if rows else []
    )


def causes(report: Json) -> Table:
    rows = [
        [each["cause"], str(each["count"]), names(each["tests"], 4)] for each in report["causes"]
    ]
    return [["cause", "count", "tests"], *rows] if rows else []


def facts(report: Json) -> list[str]:
    summary, config, board = report["summary"], report["config"], report["leaderboard"]
    lines = [
        f"{label}: " + ", ".join(f"{name} {n}" for name, n in summary[key].items())
        for key, label in (("terminations", "endings"), ("faults", "faults"))
        if summary[key]
    ]
    if comparison := report["comparison"]:
        for key in ("broke", "fixed"):
            changed = [change["name"] for change in comparison[key]]
            lines.append(
                f"{key} since the baseline ({len(changed)}): {names(changed, 20) or 'none'}"
            )
        if unmeasured := [change["name"] for change in comparison["not_measured"]]:
            lines.append(f"not measured in this run ({len(unmeasured)}): {names(unmeasured, 20)}")
        if comparison["not_compared"]:
            lines.append(f"{count(comparison['not_compared'], 'task')} had no baseline result")
        lines += [f"accepted difference: {text}" for text in comparison["accepted_differences"]]
    if board["comparable"]:
        roles = [
            f"{key} {config[key]['id']}" for key in ("user_model", "judge_model") if config[key]
        ]
        if "banking_knowledge" in report["domains"]:
            roles.append(f"retrieval {config['retrieval_variant']}")
        trials = count(config["trials"], "trial")
        lines.append(f"comparable with the τ³ leaderboard, given {', '.join(roles)}, {trials}")
    else:
        lines.append(f"not comparable with the τ³ leaderboard: {'; '.join(board['reasons'])}")
    if board["departures"]:
        lines.append(f"unlike upstream's advice: {'; '.join(board['departures'])}")
    return lines


def gate_checks(report: Json) -> Table:
    rows = [
        [check["name"], verdict_of(check).replace("unmet", "NOT MET"), check["reason"]]
        for check in (report["gate"] or {}).get("checks", ())
    ]
    return [["gate", "result", "why"], *rows] if rows else []


def how_to_settle(report: Json) -> list[str]:
    steps = (report["gate"] or {}).get("settle")
    return [f"to settle the gate: {'; '.join(steps)}"] if steps else []


def verdict(report: Json) -> tuple[str, bool]:
    """One sentence, and whether the run is green."""
    summary, run, gate = report["summary"], report["run"], report["gate"]
    text = f"{summary['passed']} of {summary['planned']} passed"
    if not summary["planned"]:
        text = "no task was selected, so nothing was measured"
    if (comparison := report["comparison"]) and comparison["broke"]:
        text += f", and {count(len(comparison['broke']), 'task')} broke since the baseline"
    if run["shard"] not in (None, "1/1"):
        waits = ", gate inconclusive until `taubench merge`" if gate else ""
        text = f"shard {run['shard']}{waits}: {text}"
    elif gate:
        text = f"gate {_GATE_WORDS[gate['verdict']]}: {text}"
    if run["subset"]:
        text += f" (subset: {'; '.join(run['subset'])})"
    if own := run["other_failures"] + run["failed_checks"]:
        which = f" ({names(run['failed_tests'], 3)})" if run["failed_tests"] else ""
        text = f"{own} of your own tests, fixtures or checks failed{which}; {text}"
    if run["source_gap"]:
        text += f"; the replayed run {run['source_gap']}"
    if is_cut_short(report):
        text += f"; stopped early: {run['stopped'] or 'results are missing'}"
    return text, exit_status(report) == 0


def names(items: list[str], shown: int) -> str:
    return ", ".join(items[:shown]) + (
        f" and {len(items) - shown} more" if len(items) > shown else ""
    )
