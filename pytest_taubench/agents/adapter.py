"""What tau2's orchestrator is given in the place of its own agent."""

from typing import Any

from pytest_taubench._util.documents import to_json_safe
from pytest_taubench._util.text import compact
from pytest_taubench.agents.blame import gave_up_on
from pytest_taubench.agents.conversation import LiveConversation
from pytest_taubench.agents.inbox import ToolRequest
from pytest_taubench.engine.playing import generate
from pytest_taubench.engine.playing.play import admit_to_solo_mode
from pytest_taubench.engine.playing.roles import BadAgentReply, check_agent_reply
from pytest_taubench.llm.exchange import Reply, Tokens
from pytest_taubench.schema.usage import RoleUsage, agents_usage, sum_usage

STOP = "###STOP###"


class Adapter:
    """An own agent as the orchestrator sees it. Subclasses add `generate_next_message`."""

    def __init__(self, conversation: LiveConversation) -> None:
        self._conversation, self._trial = conversation, conversation.trial
        self._model, self._blame = conversation.model, conversation.model.blame
        self._solo = self._trial.settings.solo_mode
        self._pending: ToolRequest | None = None  # which the next message answers
        self._has_stopped = False
        self._usage_in_messages = self._usage()
        if self._solo:
            admit_to_solo_mode(self)

    def get_init_state(self, message_history: list[Any] | None = None) -> Any:
        return None

    def set_seed(self, seed: int) -> None:
        pass

    def stop(self, message: Any = None, state: Any = None) -> None:
        pass

    def is_stop(self, message: Any) -> bool:
        return self._has_stopped

    def _answers_pending(self, message: Any) -> bool:
        """Give the agent this message if it is waiting for one, and tell whether it was."""
        request, self._pending = self._pending, None
        if request:
            self._answer(request, message.content or "", is_error=getattr(message, "error", False))
        return request is not None

    def _answer(self, request: ToolRequest, text: str, *, is_error: bool = False) -> None:
        if self._has_given_up_on(request):
            raise gave_up_on(f"the answer to {compact(request.call.name, 80)}")
        request.answer(text, is_error=is_error)

    def _has_given_up_on(self, request: ToolRequest) -> bool:
        return request.output.cancelled()

    def _text_of(self, message: Any) -> Any:
        """Return the text that the agent is to answer.

        Solo mode has no customer, and the earlier turns may end with a tool's result.
        """
        if self._solo:
            return self._trial.definition.get("ticket")
        if getattr(message, "role", "tool") == "tool":
            return self._conversation.history.customers_last_text
        return message.content

    def _calling(self, request: ToolRequest) -> Any:
        self._pending = request
        self._model.agent_called()
        return self._metered(Reply(calls=[request.call]))

    def _saying(self, text: str | None) -> Any:
        """Make the agent's reply a message. Raise if it is empty, or covers up a failed request."""
        try:
            message = self._metered(Reply(text))
        except BadAgentReply as fault:
            raise self._blame.cause_of(fault) from None
        self._conversation.agent_replied()
        return message

    def _stopping(self) -> Any:
        self._has_stopped = True
        return self._saying(STOP)

    def _message(self, reply: Reply) -> Any:
        reply.text = to_json_safe(reply.text)
        return generate.tau2_message(self._trial, check_agent_reply(reply, calls_only=False))

    def _metered(self, reply: Reply) -> Any:
        """Make a message with what was spent since the last, from which tau2 sums its costs."""
        before, now = self._usage_in_messages, self._usage()
        self._usage_in_messages = now
        if self._trial.saw_agents_usage:
            reply.tokens = Tokens(
                now.input_tokens - before.input_tokens, now.output_tokens - before.output_tokens
            )
            if now.cost is not None and before.cost is not None:
                reply.cost = now.cost - before.cost
        return self._message(reply)

    def _usage(self) -> RoleUsage:
        meter = self._trial.meter
        return agents_usage(sum_usage([meter.usage, meter.saved]))
