"""Comparing stored tool outputs with new ones, apart from incidental wording.

tau2 grades by making a conversation's calls again, and stops if an output has changed. An upgrade
of Python or pydantic rewords errors, which says nothing about the conversation.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from pytest_taubench._util.secrets import MASK, scrub
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.environments import replays_reads, tool_type
from pytest_taubench.engine.repeatability import why_unrepeatable
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.definition import initial_calls

# Each pattern, with what stands for it in the comparison.
_INCIDENTAL = (
    # pydantic's link, and its words for an error whose field and type stay
    (r"\n\s*For further information visit \S+", ""),
    (r"errors\.pydantic\.dev/[^/\s]+", "errors.pydantic.dev"),
    (r"(?m)^  .* \[type=(\w+), input_value=.*\]$", r"  \1"),
    # Python's hints, qualified names, addresses, and words for dividing by zero
    (r"\. Did you mean:? '\w+'\?", ""),
    (r"^Error: [\w.<>]+\.(\w+\(\))", r"Error: \1"),
    (r" at 0x[0-9a-fA-F]+>", ">"),
    (r"(float|integer) (floor )?division( or modulo)? by zero", "division by zero"),
    # tau2 1.0.1 echoes 25 as 25.0
    (r"(?<=\d)\.0\b", ""),
)


class OutputDiffers(TrialError):
    def __init__(self, call: Any, stored: str, now: str, *, was_just_made: bool) -> None:
        super().__init__("harness", "unrepeatable" if was_just_made else "output_differs", "")
        problem = (
            f"{call.name}({json.dumps(call.arguments)}) no longer gives the stored output, so the "
            "conversation cannot be graded. Use the engine and the data that it was played with."
        )
        if was_just_made:
            problem = why_unrepeatable(call.name)
        # Whole, since the difference may be anywhere in it.
        self.message = scrub(f"{problem}\nstored: {stored}\nnow:    {now}")


def set_state(
    trial: TrialContext,
    original: Any,
    environment: Any,
    initialization_data: Any,
    initialization_actions: Any,
    message_history: list[Any],
    *rest: Any,
    **keywords: Any,
) -> Any:
    if trial.domain.folder == "telecom" and replays_reads(environment):
        # tau2 0.2 would crash on the random id of a new bill.
        message_history = _only_calls(
            message_history, lambda name: tool_type(environment, name) != "read"
        )
    if not replays_reads(environment) and any(
        tool_type(environment, name) is None for (_, name), _ in _outputs(message_history)
    ):
        # A made-up tool changes nothing. 1.0.1 skips it, and forks from before that would raise.
        message_history = _only_calls(
            message_history, lambda name: bool(tool_type(environment, name))
        )
    stored_outputs = _outputs(message_history)
    get_response = environment.get_response

    def as_stored(call: Any) -> Any:
        wanted = (call.id, call.name)
        stored = next((text for key, text in stored_outputs if key == wanted), None)
        response = get_response(call)
        if stored is None or stored == response.content:
            return response
        matters = not replays_reads(environment) or tool_type(environment, call.name) == "write"
        if matters and not is_same_output(stored, response.content):
            of_the_task = [each["result"] for each in initial_calls(trial.definition)]
            was_just_made = not trial.settings.replay and stored not in of_the_task
            raise OutputDiffers(call, stored, response.content, was_just_made=was_just_made)
        return response.model_copy(update={"content": stored})

    environment.get_response = as_stored
    try:
        initial = (initialization_data, initialization_actions)
        return original(environment, *initial, message_history, *rest, **keywords)
    finally:
        del environment.get_response


def is_same_output(stored: str, now: str) -> bool:
    return _may_be_masked_form(_essence(stored), _essence(now))


def _may_be_masked_form(stored: str, now: str) -> bool:
    """Tell whether `stored` is `now`, or would be with some parts of `now` masked."""
    first, *rest = stored.split(MASK)
    if not rest or not now.startswith(first):
        return stored == now
    position = len(first)
    for part in rest[:-1]:
        if (found := now.find(part, position)) < 0:
            return False
        position = found + len(part)
    return now[position:].endswith(rest[-1])


def _essence(output: str) -> str:
    try:
        output = json.dumps(json.loads(output), sort_keys=True)
    except (ValueError, RecursionError):
        output = output.strip()
    for pattern, replacement in _INCIDENTAL:
        output = re.sub(pattern, replacement, output)
    return output


def _outputs(messages: list[Any]) -> Iterator[tuple[tuple[str, str], str | None]]:
    """Yield each call's id and name with its output, in order, since ids may repeat."""
    for position, message in enumerate(messages):
        calls = getattr(message, "tool_calls", None) or []
        results = messages[position + 1 : position + 1 + len(calls)]
        for call, result in zip(calls, results, strict=False):
            yield (call.id, call.name), result.content


def _only_calls(messages: list[Any], is_wanted: Callable[[str], bool]) -> list[Any]:
    """Keep each call of a wanted tool, followed by its result."""
    kept: list[Any] = []
    for position, message in enumerate(messages):
        for offset, call in enumerate(getattr(message, "tool_calls", None) or (), 1):
            if is_wanted(call.name):
                kept.append(message.model_copy(update={"tool_calls": [call]}))
                kept += messages[position + offset : position + offset + 1]
    return kept
