"""Choosing the rule for each reason why a conversation failed."""

import bisect
from collections.abc import Iterator

from pytest_taubench._util.text import one_line
from pytest_taubench.engine.explain.actions import tool_name, wrong_arguments
from pytest_taubench.engine.explain.mistakes import Mistake
from pytest_taubench.engine.explain.origins import answers, cut_offs, omissions, wrong_calls
from pytest_taubench.engine.explain.origins.evidence import (
    FailureEvidence,
    origin,
    target_of,
)
from pytest_taubench.engine.explain.state_diff import EndState
from pytest_taubench.engine.repeatability import why_unrepeatable
from pytest_taubench.schema.conversation import ToolCall
from pytest_taubench.schema.explanation import Check, ExpectedAction, Origin, OriginParty, party_of


class OriginFinder:
    def __init__(
        self, evidence: FailureEvidence, actions: list[ExpectedAction], state: EndState
    ) -> None:
        self._evidence, self._actions, self._state = evidence, actions, state
        self._calls = evidence.conversation.calls

    def of_mistakes(self, mistakes: list[Mistake]) -> dict[Mistake, Origin]:
        found: dict[Mistake, Origin] = {}
        missing = {
            m: self._actions[m.action] for m in mistakes if m.call is None and m.action is not None
        }
        undone = missing | {
            m: self._actions[m.action]
            for m in mistakes
            if m.kind == "write_refused" and m.action is not None
        }
        for mistake in mistakes:
            if mistake.action is None and mistake.call is not None:
                call = self._calls[mistake.call]
                replaced = self._replaced_by(call)
                found[mistake] = wrong_calls.of_unexpected_call(
                    self._evidence, call, self._actions, replaced
                )
                found |= {m: found[mistake] for m, action in undone.items() if action is replaced}
        for mistake, action in undone.items():
            if mistake not in found and (blocked := self._of_blocked(action)):
                found[mistake] = blocked
        for mistake in mistakes:
            if mistake not in found and mistake.action is not None and mistake.call is not None:
                found[mistake] = self._of_call(
                    mistake, self._actions[mistake.action], self._calls[mistake.call]
                )
        rest = {mistake: action for mistake, action in missing.items() if mistake not in found}
        if rest:
            origins = omissions.of_missing_calls(self._evidence, list(rest.values()), self._actions)
            found |= dict(zip(rest, origins, strict=True))
        return found

    def of_checks(self, checks: list[Check], *, has_mistakes: bool) -> Iterator[Origin]:
        """Give an origin for each failed check that no mistake in the calls accounts for."""
        evidence, failed = self._evidence, [each for each in checks if each.costs_the_reward]
        if not evidence.conversation.is_complete:
            yield cut_offs.of_cut_off(evidence, is_solved=not failed)
            return
        for check in failed:
            if check.kind == "COMMUNICATE":
                yield answers.of_unsaid(evidence, check.subject)
            elif check.kind == "NL_ASSERTION":
                yield answers.of_judged(evidence, check.subject)
            elif not has_mistakes:
                yield self._of_end_state(check)

    def unexplained(self) -> Origin:
        reason = "The reward is below 1, and no check says why."
        return origin(self._evidence.last_reply(), "unknown", "unknown", reason)

    def _of_call(self, mistake: Mistake, action: ExpectedAction, call: ToolCall) -> Origin:
        name, turn = action.name, call["turn"]
        doer: OriginParty = "agent" if action.party == "agent" else "unknown"
        if mistake.kind == "reordered":
            reason = f"{name} had the expected items, but the benchmark also counts their order."
            return origin(turn, "task", "faulty_task", reason, name)
        if mistake.kind == "write_too_late":
            reason = f"The {action.party} called {name} too late, which undid a later step."
            return origin(turn, doer, "wrong_order", reason, name)
        if not wrong_arguments(action):
            error = one_line(action.error or "", 200)
            reason = f"The tool refused the expected call of {name} ({error})."
            return origin(turn, "unknown", "refused", reason, name)
        found = wrong_calls.of_wrong_arguments(self._evidence, action, call, self._actions)
        lacking = omissions.of_missing_items(self._evidence, action)
        return lacking if lacking and lacking.turn < found.turn else found

    def _replaced_by(self, call: ToolCall) -> ExpectedAction | None:
        """Find the undone action of another tool that is for the same thing as this call."""
        target = target_of(call["arguments"])
        for action in self._actions if target else ():
            is_undone = (
                action.writes and not action.refusal and (action.call is None or action.error)
            )
            if (
                is_undone
                and action.name != tool_name(call)
                and target_of(action.expected) == target
            ):
                return action
        return None

    def _of_blocked(self, action: ExpectedAction) -> Origin | None:
        """Find the call, right in itself, after which this action could no longer succeed."""
        made = [call for call in self._calls[: action.call] if call["result"] is not None]
        wanted = {
            "name": action.name.partition(":")[0],
            "arguments": action.expected,
            "requestor": action.requestor,
        }

        def is_blocked(after: int) -> bool:
            return not self._state.is_possible(wanted, made[:after])

        if not (made and action.writes and is_blocked(len(made))) or is_blocked(0):
            return None
        blocker = made[bisect.bisect_left(range(len(made)), True, key=is_blocked) - 1]
        party = party_of(blocker["requestor"])
        reason = f"The {party} called {tool_name(blocker)}, which made {action.name} impossible."
        doer: OriginParty = "agent" if party == "agent" else "unknown"
        return origin(blocker["turn"], doer, "wrong_order", reason, tool_name(blocker))

    def _of_end_state(self, check: Check) -> Origin:
        writes = [each.actual_by for each in self._state.differences if each.actual_by]
        if check.kind == "DB" and (tool := self._state.find_unrepeatable_tool()):
            turn = next(
                (call["turn"] for call in self._calls if call["name"] == tool), self._evidence.last
            )
            return origin(
                turn, "task", "faulty_task", why_unrepeatable(tool).partition(". ")[0] + ".", tool
            )
        turn = min(
            (each.turn for each in writes if each.turn is not None),
            default=self._evidence.last_reply(),
        )
        reason = f"No one call explains why this is unmet: {one_line(check.subject)}."
        return omissions.of_early_ending(self._evidence) or origin(
            turn, "unknown", "unknown", reason
        )
