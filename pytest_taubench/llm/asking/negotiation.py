"""Finding the form in which a server takes one request: its parameters, turns and token limit."""

import re
from dataclasses import replace

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.dialects import DIALECTS, anthropic_messages
from pytest_taubench.llm.errors.adaptations import ADAPTATIONS
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import Reply, Request, without_nones
from pytest_taubench.schema.servers import Adaptations

ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
# What a server may call a default of ours, when it rejects what that asks for.
_OTHER_NAMES = {"include": "encrypted content", "cache_control": "prompt caching"}
LIMIT_PARAMS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
SMALLEST = 16  # this and the next two are limits on a reply's tokens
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
    """Return the tokens that the prompt leaves for a reply, or None if the error does not say."""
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
        """Start from the learnt limit. `thinking` is the part that the user's params set aside."""
        self.value = learnt or thinking + _DEFAULT
        self._too_low = thinking + SMALLEST - 1
        self._too_high = _LARGEST + 1
        self._has_cut_a_reply = False

    def lower(self, error: RequestError) -> bool:
        """Lower the limit if the server rejected it and a lower one is left. Return True if so."""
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
        """Raise the limit if it cut the reply off and a higher one is left. Return True if so."""
        written = reply.tokens.output if reply.tokens else self.value
        if not reply.truncated or written < 0.9 * self.value:
            return False
        self._too_low, self._has_cut_a_reply = self.value, True
        return self._try(min(2 * self.value, self._too_high - 1))

    def settle(self) -> None:
        """Go back to the highest limit that the server took."""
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


class Negotiation:
    """One request, changed as its server asks, starting from what the run has learnt."""

    def __init__(self, endpoint: Endpoint, request: Request, learnt: Adaptations) -> None:
        self._endpoint, self._request, self._learnt = endpoint, request, learnt
        self._dialect = DIALECTS[endpoint.protocol]
        self._defaults = self._dialect.defaults(request, endpoint)
        self._dropped, self._conversation = set(learnt.dropped), set(learnt.conversation)
        self._thinking = anthropic_messages.thinking_budget(endpoint.params)
        self._limit: ReplyLimit | None = None
        if endpoint.protocol == "anthropic" and not self._parameters().get("max_tokens"):
            self._limit = ReplyLimit(learnt.max_tokens, self._thinking)
        self._is_limit_lasting = False  # whether its present value suits later requests too

    @property
    def users_limit(self) -> str | None:
        """The name of the user's own limit on a reply's tokens, if there is one."""
        return next((name for name in LIMIT_PARAMS if self._endpoint.params.get(name)), None)

    def body(self) -> Json:
        messages = self._request.messages
        for adaptation in ADAPTATIONS:
            if adaptation.name in self._conversation:
                messages = adaptation.apply(messages)
        parameters = self._parameters()
        if self._limit:
            parameters["max_tokens"] = self._limit.value
        request = replace(self._request, messages=messages)
        return {"model": self._endpoint.id, **self._dialect.body(request, parameters)}

    def body_with_least_room(self, limit_name: str) -> Json:
        return self.body() | {limit_name: self._thinking + SMALLEST}

    def adapt_to(self, error: RequestError) -> bool:
        """Make the change that the error asks for, if it is ours to make. Tell whether it was."""
        if self._limit and self._limit.lower(error):
            # The room that a long conversation leaves says nothing about the others.
            self._is_limit_lasting = error.kind != "context_overflow" or self._request.is_first
            return True
        if error.kind != "bad_request":
            return False
        # The conversation first, since an error about it may mention a default in passing.
        return self._change_conversation(error) or self._drop_default(error)

    def makes_room_for(self, reply: Reply) -> bool:
        """Raise our own limit if it cut the reply off, and tell whether it is now higher."""
        if self._limit and self._limit.raise_for(reply):
            self._is_limit_lasting = True
            return True
        return False

    def settle_for_last_limit(self) -> None:
        if self._limit:
            self._limit.settle()

    def rejected_param(self, error: RequestError) -> str | None:
        """Name the one of the user's params that the server objects to."""
        name = error.named(self._parameters()) if error.kind == "bad_request" else None
        return name if name in self._endpoint.params else None

    def adaptations(self) -> Adaptations:
        """Return the request's present adaptations. Only a reply shows that they were right."""
        max_tokens = None
        if self._limit:
            max_tokens = self._limit.value if self._is_limit_lasting else self._learnt.max_tokens
        return Adaptations(
            dropped=sorted(self._dropped & self._defaults.keys()),
            conversation=sorted(self._conversation),
            max_tokens=max_tokens,
        )

    def _parameters(self) -> Json:
        """Merge our defaults with the user's params, where a null removes a default."""
        ours = {name: each for name, each in self._defaults.items() if name not in self._dropped}
        parameters = without_nones(ours | self._endpoint.params)
        if not self._request.tools:
            for name in ONLY_WITH_TOOLS:
                parameters.pop(name, None)
        return parameters

    def _change_conversation(self, error: RequestError) -> bool:
        rejected = self.body()
        for adaptation in ADAPTATIONS:
            if adaptation.name not in self._conversation and adaptation.is_asked_by(error.message):
                self._conversation.add(adaptation.name)
                if self.body() != rejected:
                    return True
                self._conversation.remove(adaptation.name)
        return False

    def _drop_default(self, error: RequestError) -> bool:
        ours = [name for name in self._parameters() if name not in self._endpoint.params]
        if self._endpoint.protocol == "anthropic":
            ours = [name for name in ours if name != "max_tokens"]  # which it requires
        by_other_name = (n for n, other in _OTHER_NAMES.items() if other in error.message.lower())
        name = error.named(ours) or next(by_other_name, None)
        if name is None or name not in ours:
            return False
        self._dropped.add(name)
        return True
