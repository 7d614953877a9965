"""One trial as the terminal shows it: why it failed or errored."""

from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json, compact, one_line, printable, tidy_pair
from pytest_taubench.analysis.alignment import argument_as_text
from pytest_taubench.reports import origins
from pytest_taubench.reports.advice import advice_on
from pytest_taubench.reports.endings import how_it_ended
from pytest_taubench.reports.marks import why_unpaired
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.explanation import ExpectedAction, Explanation, Write
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import role_name

_TURNS = 6
_AROUND = 2  # turns, of the origin
_MESSAGE_LINES = 20
_DIFFERENCES = 8


def describe(
    record: TrialRecord, turns: list[Turn], show_command: str, rewind_command: str | None
) -> str:
    lines = explanation_lines(record)
    origin = record.origin
    if origin and origin.turn - _AROUND < len(turns) - _TURNS:
        around = turns[max(origin.turn - _AROUND, 0) : origin.turn + _AROUND]
        lines += ["", "where it began:", *map(_in_one_line, around)]
    if turns:
        ending = how_it_ended(record.termination_reason or "stopped")
        lines += ["", f"{ending} after {len(turns)} turns; the last ones:"]
        lines += map(_in_one_line, turns[-_TURNS:])
    lines.append("")
    if record.simulation:
        lines.append(f"tau2's record of it: {record.simulation}")
    if record.agent_output:
        lines.append(f"the agent command's output: {record.agent_output}")
    lines += ["to read the whole conversation:", show_command, *rewind_lines(rewind_command)]
    return printable("\n".join(lines))


def rewind_lines(command: str | None) -> list[str]:
    return ["to try a fix from where it began:", command] if command else []


def explanation_lines(record: TrialRecord) -> list[str]:
    """Explain a record. The lines may hold a model's text, so make them printable."""
    lines = [
        _headline(record),
        f"task {one_line(record.task_id, 300)} of {record.domain}, trial {record.trial}",
    ]
    if (found := record.explanation) and found.origin:
        lines.append(f"began at {one_line(origins.in_words(found.origin), 600)}")
        lines += [
            f"also at {one_line(origins.in_words(each), 600)}" for each in found.later_origins
        ]
    if record.live_from:
        lines.append(f"rewound: played live from turn {record.live_from}")
    if record.fault:
        shown = None if record.fault.kind in ("output_differs", "unrepeatable") else _MESSAGE_LINES
        lines += [f"  | {line}" for line in record.fault.message.splitlines()[:shown]]
    if record.fault and record.status == "error":
        advice = advice_on(record.fault)
        lines += [advice.blame, advice.fix]
    lines += [f"own check failed: {message}" for message in record.failed_checks]
    if explanation := record.explanation:
        lines += [*(one_line(flag, 600) for flag in explanation.flags), ""]
        lines += _checks(explanation, record.reward_info or {})
        lines += _differences(explanation)
        lines += _actions(explanation.actions)
    return lines


def _headline(record: TrialRecord) -> str:
    if record.status == "error" and record.fault:
        return f"{role_name(record.fault.role)} {record.fault.in_words}: nothing valid was measured"
    reward = f"reward {record.reward:g}"
    if record.explanation:
        return f"{reward}: {one_line(record.explanation.cause)}"
    return f"{reward}: own check failed" if record.failed_checks else reward


def _checks(explanation: Explanation, reward_info: Json) -> Iterator[str]:
    kinds = dict.fromkeys(check.kind for check in explanation.checks)
    if breakdown := reward_info.get("reward_breakdown"):
        # tau2 gives 1 to a kind of check of which the task has none.
        rewards = {kind: value for kind, value in breakdown.items() if kind in kinds or value != 1}
        yield "checks: " + ", ".join(f"{kind} {value:g}" for kind, value in rewards.items())
    else:
        yield "tau2 gives this ending 0, whatever the checks say. They stood as follows:"
    for kind in kinds:
        checks = [check for check in explanation.checks if check.kind == kind]
        failed = [check for check in checks if not check.met]
        weight = "counts" if checks[0].counts else "does not count"
        yield f"  {kind}: {len(checks) - len(failed)} of {len(checks)} met ({weight})"
        if kind in ("DB", "ACTION"):  # these have sections of their own
            continue
        for check in failed:
            reason = f": {one_line(check.reason, 400)}" if check.reason else ""
            yield f"    unmet {one_line(check.subject)}{reason}"


def _differences(explanation: Explanation) -> Iterator[str]:
    if not explanation.differences:
        return
    remarks = str(explanation.difference_count)
    if explanation.difference_count > _DIFFERENCES:
        remarks += f", the first {_DIFFERENCES} shown"
    if "DB" not in explanation.reward_basis:
        remarks += "; the database does not count"
    yield f"fields that differ ({remarks}):"
    for each in explanation.differences[:_DIFFERENCES]:
        yield f"  {one_line(each.path)}"
        expected, actual = tidy_pair(as_json(each.expected), as_json(each.actual))
        yield f"    expected {one_line(expected, 120)}  ({_written_by(each.expected_by)})"
        yield f"    actual   {one_line(actual, 120)}  ({_written_by(each.actual_by)})"


def _written_by(write: Write | None) -> str:
    if write is None:
        return "never written"
    return write.name if write.turn is None else f"{write.name}, turn {write.turn}"


def _actions(actions: list[ExpectedAction]) -> Iterator[str]:
    unmet = [each for each in actions if not each.is_matched]
    if unmet:
        yield f"expected actions not matched ({len(unmet)} of {len(actions)}, writes first):"
    for action in sorted(unmet, key=lambda each: not each.writes)[:_DIFFERENCES]:
        name = one_line(action.name)
        if action.actual is None:
            yield f"  {name} {compact(action.expected, 140)}: {one_line(why_unpaired(action), 300)}"
            continue
        yield f"  {name}, nearest call at turn {action.turn}, by the {action.party}"
        for key in action.differing:
            expected = one_line(argument_as_text(action.expected, key), 120)
            actual = one_line(argument_as_text(action.actual, key), 120)
            yield f"    {one_line(key)}: expected {expected}, got {actual}"
        if action.error:
            yield f"    {one_line(action.error)}"


def _in_one_line(turn: Turn) -> str:
    said = " ".join([turn.text, *map(str, turn.calls)]).strip() or "(empty)"
    speaker = "tool" if turn.result_of else turn.party
    return f"  {turn.number:3} {speaker:8}  {one_line(said, 160)}"
