"""What tau2's orchestrator is given in the place of its own agent."""

from typing import Any

from pytest_taubench._util.documents import to_json_safe
from pytest_taubench.agents.conversation import Conversation
from pytest_taubench.agents.inbox import ToolRequest
from pytest_taubench.engine import generate, participants
from pytest_taubench.engine.roles import BadAgentReply, check_agent_reply
from pytest_taubench.llm.exchange import Reply, Tokens
from pytest_taubench.schema.usage import RoleUsage

STOP = "###STOP###"


class Adapter:
    """The methods that the orchestrator calls, apart from `generate_next_message`."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation, self._trial = conversation, conversation.trial
        self._blame = conversation.model.blame
        self._solo = self._trial.settings.solo_mode
        self._pending: ToolRequest | None = None  # which the next message answers
        self._has_stopped = False
        self._usage_in_messages = self._usage()
        if self._solo:
            participants.admit_to_solo_mode(self)

    def get_init_state(self, message_history: list[Any] | None = None) -> Any:
        return None

    def set_seed(self, seed: int) -> None:
        pass

    def stop(self, message: Any = None, state: Any = None) -> None:
        pass

    def is_stop(self, message: Any) -> bool:
        return self._has_stopped

    def _answers_pending(self, message: Any) -> bool:
        """If the agent has been waiting for this message, it is given it."""
        request, self._pending = self._pending, None
        if request:
            request.answer(message.content or "", is_error=getattr(message, "error", False))
        return request is not None

    def _text_of(self, message: Any) -> Any:
        """Solo mode opens with no message."""
        return self._trial.definition.get("ticket") if message is None else message.content

    def _calling(self, request: ToolRequest) -> Any:
        self._pending = request
        self._blame.agent_called()
        return self._metered(Reply(calls=[request.call]))

    def _saying(self, text: str | None) -> Any:
        """Raises if the reply is empty, or only covers up a request that failed."""
        try:
            message = self._metered(Reply(text))
        except BadAgentReply as fault:
            raise self._blame.cause_of(fault) from None
        self._blame.agent_replied()
        return message

    def _stopping(self) -> Any:
        self._has_stopped = True
        return self._saying(STOP)

    def _message(self, reply: Reply) -> Any:
        reply.text = to_json_safe(reply.text)
        return generate.tau2_message(self._trial, check_agent_reply(reply, calls_only=False))

    def _metered(self, reply: Reply) -> Any:
        """With what was spent since the last message, from which tau2 sums its own costs."""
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
        return self._trial.meter.usage.get("agent", RoleUsage())
