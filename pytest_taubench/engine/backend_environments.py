"""A team's `Backend` as the environments that tau2 plays in and grades with.

Import this only once the engine is loaded.
"""

import contextlib
import dataclasses
import functools
import inspect
import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from tau2.data_model.message import ToolMessage
from tau2.environment.environment import Environment
from tau2.environment.tool import Tool as Tau2Tool

from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.backends.interface import BackendError
from pytest_taubench.backends.plays import StepFailed
from pytest_taubench.backends.renaming import Renaming
from pytest_taubench.backends.script import Script, Step, setup_of
from pytest_taubench.backends.tools import Tool, signature_of
from pytest_taubench.engine.context import LiveBackend, TrialContext
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.conversation import Turn, calls_in, messages_of


@contextlib.contextmanager
def _as_trial_error() -> Iterator[None]:
    """End the trial as an error, which tau2 would otherwise take for a tool's."""
    try:
        yield
    except BackendError as error:
        raise TrialError("harness", "backend", str(error)) from None


class LiveEnvironment(Environment):  # type: ignore[misc]
    """The backend of a conversation, open until that is saved."""

    def __init__(self, trial: TrialContext, backend: BackendDomain) -> None:
        super().__init__(backend.name, backend.policy)
        self._setup, self._is_restored = setup_of(trial.definition), False
        with _as_trial_error():
            if sharing := backend.fresh_state(player := trial.player(backend)).sharing:
                raise sharing
            self._live = trial.live = LiveBackend(player.open())

        @trial.agent_cleanup.callback
        def close() -> None:
            try:
                self._live.play.session.close()
            except BackendError as error:  # the conversation is over, and paid for
                trial.meter.note("cleanup_failed", str(error))

    def get_tools(self) -> list[Any]:
        return [self._as_tau2s(tool) for tool in self._live.play.session.tools.values()]

    def restore(self, turns: list[Turn]) -> Renaming:
        """Make these turns' calls, and say what the ids that they made then are called now."""
        play, self._is_restored = self._live.play, True
        with _as_trial_error():
            for step in self._setup:
                play.take(step)
            try:
                for call in calls_in(messages_of(turns)):
                    play.take(Step.of(call))
            except StepFailed as error:
                raise TrialError("harness", "unrepeatable", str(error)) from None
        renaming, play.from_recorded = play.from_recorded, Renaming()
        return renaming

    def set_state(self, **initial: Any) -> None:
        script = Script([], []) if self._is_restored else _script(**initial)
        with _as_trial_error():
            for step in (*script.setup, *script.steps):
                self._live.play.take(step)

    def get_response(self, message: Any) -> Any:
        with _as_trial_error():
            output = self._live.play.call(message.name, message.arguments)
        self._live.outputs[message.id] = output
        return ToolMessage(
            id=message.id,
            role="tool",
            content=output.text,
            requestor=message.requestor,
            error=output.is_error,
        )

    def _as_tau2s(self, tool: Tool) -> Any:
        def refuse(*_: object, **__: object) -> None:
            raise TypeError(f"{tool.name} must be called through the conversation.")

        built = Tau2Tool.model_construct(
            name=tool.name,
            short_desc=tool.description,
            params=_with_schema(json.dumps(tool.parameters)),
            returns=_with_schema("{}"),
        )
        vars(built).update(
            _func=refuse,
            _predefined={},
            _use_short_desc=False,
            __name__=tool.name,
            __doc__=inspect.getdoc(tool.function),
            __signature__=signature_of(tool.function),
        )
        return built


@functools.lru_cache(maxsize=256)
def _with_schema(schema: str) -> type[BaseModel]:
    """Make a model with this schema. tau2 would derive one from hints, which MCP tools lack."""

    class Parameters(BaseModel, defer_build=True):
        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
            return dict(json.loads(schema))

    return Parameters


class GradingEnvironment(Environment):  # type: ignore[misc]
    """Puts the playing off until the evaluator compares two ends.

    The evaluator holds both of its environments at once, and a backend may allow only one.
    """

    def __init__(self, trial: TrialContext, backend: BackendDomain, **_: object) -> None:
        super().__init__(backend.name, backend.policy)
        self._end = _End(trial, backend)

    def set_state(self, **initial: Any) -> None:
        self._end.played, self._end.turns = _script(**initial), len(initial["message_history"])

    def make_tool_call(self, /, **_: Any) -> None:
        """Do nothing, since only gold actions come this way."""

    def get_db_hash(self) -> "_End":
        return self._end


@dataclasses.dataclass(eq=False)
class _End:
    """Stands for a hash, which could not say that two states differ only in their new ids."""

    trial: TrialContext
    backend: BackendDomain
    played: Script = dataclasses.field(init=False)
    turns: int = 0  # the gold side is given only the task's history

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _End)
        conversations = max(self, other, key=lambda end: end.turns)
        player, gold = self.trial.player(self.backend), Script.of_gold(self.trial.definition)
        with _as_trial_error():
            fresh = self.backend.fresh_state(player)
            contest = player.contest(gold, conversations.played)
            # A write that no gold action makes can have leaked unseen, into the gold play too.
            if contest.expected.opening != fresh.twins[0]:
                fresh.require_unchanged(player)
        self.trial.second_play = [output.text for output in contest.actual.outputs]
        return not contest.comparison.changes


def _script(
    initialization_actions: list[Any] | None, message_history: list[Any], **_: Any
) -> Script:
    setup = [Step(call.func_name, call.arguments) for call in initialization_actions or ()]
    spoken = {"role", "content", "tool_calls", "error"}
    calls = calls_in([message.model_dump(include=spoken) for message in message_history])
    return Script(setup, [Step.of(call) for call in calls if call["result"] is not None])
