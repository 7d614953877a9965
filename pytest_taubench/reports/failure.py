"""One failure or error, as the terminal shows it."""

from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact, one_line, printable
from pytest_taubench.schema.explanation import party_of

_TURNS = 6
_MESSAGE_LINES = 20
_DIFFERENCES = 8
_SPEAKERS = {"assistant": "agent", "user": "user", "tool": "tool"}


def describe(record: Json, simulation: Json) -> str:
    fault, explanation = record["fault"], record["explanation"]
    if record["status"] == "error":
        lines = [f"{fault['role']} {fault['kind'].replace('_', ' ')}: nothing valid was measured"]
    else:
        cause = explanation["cause"] if explanation else "own check failed"
        lines = [f"reward {record['reward']:g}: {one_line(cause)}"]
    lines.append(
        f"task {one_line(record['task_id'], 300)} of {record['domain']}, trial {record['trial']}"
    )
    if fault:
        shown = None if fault["kind"] == "output_differs" else _MESSAGE_LINES
        lines += [f"  | {line}" for line in fault["message"].splitlines()[:shown]]
    lines += [f"own check failed: {message}" for message in record["failed_checks"]]
    if explanation:
        lines += _explanation(explanation, record["reward_info"])
    if messages := simulation.get("messages"):
        ending = record["termination_reason"]
        lines += ["", f"ended by {ending} after {len(messages)} turns; the last ones:"]
        lines += [_turn(n, message) for n, message in list(enumerate(messages))[-_TURNS:]]
    if record["simulation"]:
        lines += ["", f"whole conversation: {record['simulation']}"]
    return printable("\n".join(lines))


def _explanation(found: Json, reward_info: Json) -> Iterator[str]:
    yield from (one_line(flag, 600) for flag in found["flags"])
    yield ""
    kinds = dict.fromkeys(check["kind"] for check in found["checks"])
    if breakdown := reward_info.get("reward_breakdown"):
        # tau2 gives 1 to a kind of check of which the task has none.
        shown_kinds = [
            f"{kind} {reward:g}"
            for kind, reward in breakdown.items()
            if kind in kinds or reward != 1
        ]
        yield f"checks: {', '.join(shown_kinds)}"
    else:
        yield "tau2 scores this ending 0 ungraded. The checks, as things stood:"
    for kind in kinds:
        checks = [check for check in found["checks"] if check["kind"] == kind]
        failed = [check for check in checks if not check["met"]]
        weight = "counts" if checks[0]["counts"] else "does not count"
        yield f"  {kind}: {len(checks) - len(failed)} of {len(checks)} met ({weight})"
        for check in failed if kind not in ("DB", "ACTION") else ():
            reason = f": {one_line(check['reason'], 400)}" if check["reason"] else ""
            yield f"    unmet {one_line(check['subject'])}{reason}"
    if found["differences"]:
        shown = f", the first {_DIFFERENCES} shown" * (found["difference_count"] > _DIFFERENCES)
        weight = "; the database does not count" * ("DB" not in found["reward_basis"])
        yield f"fields that differ ({found['difference_count']}{shown}{weight}):"
    for difference in found["differences"][:_DIFFERENCES]:
        yield f"  {one_line(difference['path'])}"
        for side in ("expected", "actual"):
            writer = _writer(difference[f"{side}_by"])
            yield f"    {side:8} {compact(difference[side], 120)}  {writer}"
    yield from _actions(found["actions"])


def _writer(call: Json | None) -> str:
    if not call:
        return "(never written)"
    return f"({call['name']}{'' if call['turn'] is None else ', turn ' + str(call['turn'])})"


def _actions(actions: list[Json]) -> Iterator[str]:
    unmet = [
        each for each in actions if each["actual"] is None or each["differing"] or each["error"]
    ]
    if unmet:
        yield f"expected actions not matched ({len(unmet)} of {len(actions)}, writes first):"
    for action in sorted(unmet, key=lambda each: not each["writes"])[:_DIFFERENCES]:
        name, party = one_line(action["name"]), party_of(action["requestor"])
        if action["actual"] is None:
            expected = compact(action["expected"], 140)
            yield f"  {name} {expected}: never called by the {party}"
            continue
        yield f"  {name}, nearest call at turn {action['turn']}, by the {party}"
        for key in action["differing"]:
            expected, actual = (
                compact(action[side].get(key), 120) for side in ("expected", "actual")
            )
            yield f"    {one_line(key)}: expected {expected}, got {actual}"
        if action["error"]:
            yield f"    {one_line(action['error'])}"


def _turn(number: int, message: Json) -> str:
    calls = [
        f"{call['name']}({compact(call['arguments'])})" for call in message.get("tool_calls") or []
    ]
    said = " ".join(filter(None, [message.get("content"), *calls])) or "(empty)"
    return (
        f"  {number:3} {_SPEAKERS.get(message['role'], message['role']):5}  {one_line(said, 160)}"
    )
