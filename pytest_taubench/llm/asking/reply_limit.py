"""The room for a reply: our own `max_tokens`, which must never fail a model, and the user's."""

import re

from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import Reply

LIMIT_PARAMS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
SMALLEST = 16
# Not the most that a model allows, since Bedrock and Groq count it against their rate limits.
_DEFAULT = 16_384
_LARGEST = 262_144
_CLOSE_ENOUGH = 1.04

_SPEAKS_OF_THE_REPLY = re.compile(
    r"max\w*[_ ]tokens|completion|output|requested (about |a total of )?\d|model token limit",
    re.IGNORECASE,
)
_NAMES_THE_LIMIT = re.compile(r"max(imum)?[_ ]?(output[_ ]?)?tokens", re.IGNORECASE)
_CONTEXT = re.compile(r"(?:context length (?:is|of)|must be <=) (\d+)")
_PART_OF_THE_PROMPT = re.compile(
    r"(?<!at least )\b(\d+) (?:tokens )?(?:in the (?:messages|functions)|in your prompt"
    r"|from the input messages|of (?:text|tool) input|input tokens|`inputs` tokens)"
)


def room_after_prompt(overflow: RequestError) -> int | None:
    """The tokens that the prompt leaves for a reply. None if the error does not say."""
    message = overflow.message
    if "got -" in message or not _SPEAKS_OF_THE_REPLY.search(message):
        return 0
    if sum_given := re.search(r"(\d+) \+ \d+ > (\d+)", message):
        return int(sum_given[2]) - int(sum_given[1])
    context, parts = _CONTEXT.search(message), _PART_OF_THE_PROMPT.findall(message)
    if context and parts:
        return int(context[1]) - sum(map(int, parts))
    return None


class ReplyLimit:
    """Our `max_tokens` for one request, on a protocol that needs one."""

    def __init__(self, learnt: int | None, thinking: int) -> None:
        """`thinking` is the part of it that the user's params set aside."""
        self.value = learnt or thinking + _DEFAULT
        self._too_low = thinking + SMALLEST - 1
        self._too_high = _LARGEST + 1
        self._has_cut_a_reply = False

    def lower(self, error: RequestError) -> bool:
        """Whether the server refused so high a limit, and a lower one is left to try."""
        if error.kind == "context_overflow":
            most = room_after_prompt(error)
        elif self._is_rejected_by(error):
            most = self._cap_named_in(error)
        else:
            return False
        self._too_high = self.value if most is None else min(self.value, most + 1)
        if most is None:
            return self._try((self._too_low + self._too_high) // 2)
        if error.kind == "context_overflow" and not self._has_cut_a_reply:
            most = min(most, (self._too_low + self.value) // 2)  # the next prompt will be longer
        return self._try(min(most, self._too_high - 1))

    def raise_for(self, reply: Reply) -> bool:
        """Whether this limit cut the reply off, and a higher one is left to try."""
        written = reply.tokens.output if reply.tokens else self.value
        if not reply.truncated or written < 0.9 * self.value:
            return False
        self._too_low, self._has_cut_a_reply = self.value, True
        return self._try(min(2 * self.value, self._too_high - 1))

    def settle(self) -> None:
        """For the highest that the server took."""
        self.value = self._too_low

    def _is_rejected_by(self, error: RequestError) -> bool:
        if self._has_cut_a_reply:  # then nothing else is new in the request. A 402 is OpenRouter's.
            return error.kind == "bad_request" or error.status == 402
        return error.kind == "bad_request" and bool(_NAMES_THE_LIMIT.search(error.message[:300]))

    def _try(self, value: int) -> bool:
        least = self._too_low * _CLOSE_ENOUGH if self._has_cut_a_reply else self._too_low
        if value <= least:
            return False
        self.value = value
        return True

    def _cap_named_in(self, error: RequestError) -> int | None:
        text = error.message.rpartition(" [")[0] or error.message  # without the error's codes
        numbers = map(int, re.findall(r"(?<![\w.-])\d{4,7}(?![\w-])", text))
        return max((number for number in numbers if number < self.value), default=None)
