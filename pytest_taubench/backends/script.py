"""The calls to play on a backend: a task's, or a conversation's."""

from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
from pytest_taubench.backends.references import reference_in
from pytest_taubench.backends.session import Output
from pytest_taubench.backends.states.tables import leaves
from pytest_taubench.backends.states.words import words_in
from pytest_taubench.schema.conversation import ToolCall
from pytest_taubench.schema.definition import gold_actions, initial_calls, initial_state


@dataclass(frozen=True)
class Step:
    """A call of a task's, which may hold references, or one that a conversation has `recorded`."""

    name: str
    arguments: Json
    recorded: Output | None = None

    @classmethod
    def of(cls, call: ToolCall) -> "Step":
        return cls(call["name"], call["arguments"], Output(call["result"] or "", call["error"]))

    def __str__(self) -> str:
        return f"{self.name}({compact(self.arguments)})"


@dataclass(frozen=True)
class Script:
    setup: list[Step]
    steps: list[Step]

    @classmethod
    def of_gold(cls, definition: Json) -> "Script":
        actions = [Step(each["name"], each["arguments"]) for each in gold_actions(definition)]
        return cls(setup_of(definition), [*map(Step.of, initial_calls(definition)), *actions])

    @property
    def words(self) -> set[str]:
        """The words that its arguments spell out."""
        values = (value for step in self.steps for _, value in leaves(step.arguments))
        return words_in([value for value in values if not reference_in(value)])


def setup_of(definition: Json) -> list[Step]:
    calls = initial_state(definition).get("initialization_actions") or []
    return [Step(call["func_name"], call["arguments"]) for call in calls]
