"""A process for each conversation, in the place of the model under test."""

import contextlib
import errno
import time
from concurrent.futures import Future
from typing import Any

from pytest_taubench._util.text import as_json
from pytest_taubench.agents.adapter import Adapter
from pytest_taubench.agents.command import customer_tools
from pytest_taubench.agents.command.customer_tools import END, SEND, START
from pytest_taubench.agents.command.environment import environment_for
from pytest_taubench.agents.command.process import AgentProcess
from pytest_taubench.agents.conversation import LiveConversation, LiveConversations
from pytest_taubench.agents.inbox import Event, ToolOutput, ToolRequest
from pytest_taubench.agents.servers.toolbox import Toolbox
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.playing.roles import BadAgentReply, bind_models
from pytest_taubench.llm.exchange import Reply, tool_name
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.faults import FaultKind
from pytest_taubench.schema.roles import ModelRole

SILENT_SECONDS = 600.0
_SECONDS_TO_LEAVE = 2.0


class CommandAgent:
    def __init__(self, command: str, host: str) -> None:
        self._command = command
        self._conversations = LiveConversations(host)

    def responders(self, trial: TrialContext) -> dict[ModelRole, Responder]:
        return bind_models(trial, calls_only=False)

    def build(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> Any:
        conversation = self._conversations.open(trial, tools)
        adapter = _CommandAdapter(conversation)
        adapter.launch(self._command, environment_for(conversation, policy, seed))
        return adapter

    def close(self) -> None:
        self._conversations.close()


class _CommandAdapter(Adapter):
    """Turns the calls of a process, which leads with one for each turn, into tau2's messages."""

    _process: AgentProcess

    def __init__(self, conversation: LiveConversation) -> None:
        super().__init__(conversation)
        self._opening: str | None = None
        self._has_started = self._has_acted = False
        self._misuses = 0
        self._ended_in_order = False
        own = customer_tools.schemas(solo=self._solo)
        self._own_tools = [tool_name(schema) for schema in own]
        of_domain = conversation.toolbox.schemas
        if shared := [name for name in map(tool_name, of_domain) if name in self._own_tools]:
            problem = f"an agent command needs the name {shared[0]}. Rename the domain's tool."
            raise TrialError("harness", "bad_parameter", problem)
        conversation.toolbox = Toolbox(
            [*of_domain, *own], self._submit, conversation.toolbox.own_annotations
        )

    def launch(self, command: str, environment: dict[str, str]) -> None:
        try:
            self._process = AgentProcess(command, environment)
        except OSError as error:
            kind: FaultKind = "bad_parameter" if error.errno == errno.E2BIG else "out_of_resources"
            problem = f"the agent command cannot be started: {error.strerror}."
            raise TrialError("harness", kind, problem) from None
        self._trial.asked_own_agent = True
        self._conversation.cleanup.callback(self._end_process)
        self._process.exit_status.add_done_callback(self._conversation.inbox.report)

    def generate_next_message(self, message: Any, state: Any) -> tuple[Any, Any]:
        if not self._answers_pending(message):
            self._opening = self._text_of(message)
        reply = None
        while reply is None:
            event = self._next_event()
            if isinstance(event, Future):
                reply = self._exited(event.result())
            else:
                reply = self._reply_for(event)
        self._has_acted = True
        return reply, state

    def stop(self, message: Any = None, state: Any = None) -> None:
        """Give the agent the customer's last words, but no model to spend on an answer."""
        self._conversation.model.close()
        if message is not None:
            self._ended_in_order = True
            self._answers_pending(message)

    def _has_given_up_on(self, request: ToolRequest) -> bool:
        has_left = self._process.exit_status.done()
        return super()._has_given_up_on(request) or has_left

    def _submit(self, request: ToolRequest) -> Future[ToolOutput]:
        """Queue a call, on the MCP server's thread. Ending is allowed even once it is over."""
        if request.call.name != END:
            return self._conversation.inbox.submit(request)
        self._conversation.inbox.submit(ToolRequest(request.call))
        request.answer("The conversation has ended.")
        return request.output

    def _next_event(self) -> Event:
        model, since = self._conversation.model, time.monotonic()
        while (event := self._poll()) is None:
            silent_for = time.monotonic() - max(since, model.last_used)
            if silent_for >= SILENT_SECONDS and not model.is_in_use:
                problem = f"the agent command made no request or call for {SILENT_SECONDS:g} s."
                raise TrialError("agent", "timeout", f"{problem} {self._process.last_lines}")
        return event

    def _poll(self) -> Event | None:
        try:
            return self._conversation.inbox.poll()
        except TrialError as error:
            if error.kind != "timeout":
                raise
            message = f"{error.message}. {self._process.last_lines}"
            raise TrialError(error.role, error.kind, message) from None

    def _reply_for(self, request: ToolRequest) -> Any:
        """Turn a call into the agent's message, or None if the orchestrator need not hear of it."""
        name = request.call.name
        if name not in self._own_tools:
            return self._calling(request)
        if name == END:
            return self._stopping()
        if name == START and not self._has_started:
            self._has_started = True
            self._answer(request, self._opening_with_history())
            return None
        if name == START:
            return self._misused(request, f"The conversation has begun. Go on with {SEND}.")
        if not self._has_started:
            return self._misused(request, f"Call {START} first.")
        with contextlib.suppress(ValueError):
            if isinstance(text := request.call.arguments().get("message"), str):
                self._pending = request
                return self._saying(text)
        return self._misused(request, "Give the text to send in the argument `message`.")

    def _opening_with_history(self) -> str:
        if history := self._conversation.history:
            return as_json({"history": history.read(), "message": self._opening or ""})
        return self._opening or ""

    def _misused(self, request: ToolRequest, fix: str) -> None:
        """Answer a misused call with its fix, up to a limit, since such a call takes no step."""
        self._misuses += 1
        if self._misuses >= max(self._trial.settings.max_errors, 1):
            problem = f"the agent misused its tools for the customer {self._misuses} times. {fix}"
            raise BadAgentReply("malformed_arguments", problem, Reply(calls=[request.call]))
        request.answer(fix, is_error=True)

    def _exited(self, status: int) -> Any:
        if status:
            problem = f"exit status {status}: the agent command failed. {self._process.last_lines}"
            if "agent" not in self._trial.models:
                problem += "\nWithout --taubench-model it has no gateway, nor any role's key."
            raise self._blame.cause_of(TrialError("agent", "exception", problem))
        if self._has_started and not self._has_acted and not self._trial.saw_agents_usage:
            raise self._never_began(f"left after {START}, having done nothing.")
        return self._stopping()

    def _stopping(self) -> Any:
        if not self._has_started:
            raise self._never_began(
                f"ended without calling {START}. Check that it connects to TAUBENCH_MCP_URL."
            )
        self._ended_in_order = True
        return super()._stopping()

    def _never_began(self, how: str) -> TrialError:
        said = self._process.last_lines
        problem = f"the conversation never began: the agent command {how} {said}"
        return self._blame.cause_of(TrialError("agent", "exception", problem))

    def _end_process(self) -> None:
        self._process.end(_SECONDS_TO_LEAVE if self._ended_in_order else 0)
        self._trial.agent_output = self._process.output
