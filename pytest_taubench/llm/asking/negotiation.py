"""Finding the form in which a server takes one request."""

from dataclasses import replace

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.asking.reply_limit import LIMIT_PARAMS, SMALLEST, ReplyLimit
from pytest_taubench.llm.dialects import DIALECTS, anthropic_messages
from pytest_taubench.llm.errors.adaptations import ADAPTATIONS
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import Reply, Request, without_nones
from pytest_taubench.schema.servers import Adaptations

ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
# What a server may call a default of ours, when it refuses what that asks for.
_OTHER_NAMES = {"include": "encrypted content", "cache_control": "prompt caching"}


class Negotiation:
    """It starts from what the run has learnt. Only a reply shows that a change was right."""

    def __init__(self, endpoint: Endpoint, request: Request, learnt: Adaptations) -> None:
        self._endpoint, self._request, self._learnt = endpoint, request, learnt
        self._dialect = DIALECTS[endpoint.protocol]
        self._defaults = self._dialect.defaults(request, endpoint.params)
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
        """Whether the error asks for a change that is ours to make. If so, it is made."""
        if self._limit and self._limit.lower(error):
            # The room that a long conversation leaves says nothing about the others.
            self._is_limit_lasting = error.kind != "context_overflow" or self._request.is_first
            return True
        if error.kind != "bad_request":
            return False
        # The conversation first, since an error about it may mention a default in passing.
        return self._change_conversation(error) or self._drop_default(error)

    def makes_room_for(self, reply: Reply) -> bool:
        """Whether our own limit cut the reply off, and is now higher."""
        if self._limit and self._limit.raise_for(reply):
            self._is_limit_lasting = True
            return True
        return False

    def settle_for_last_limit(self) -> None:
        if self._limit:
            self._limit.settle()

    def rejected_param(self, error: RequestError) -> str | None:
        """The one of the user's params that the server objects to."""
        name = error.named(self._parameters()) if error.kind == "bad_request" else None
        return name if name in self._endpoint.params else None

    def adaptations(self) -> Adaptations:
        """Those that the request has in its present form."""
        max_tokens = None
        if self._limit:
            max_tokens = self._limit.value if self._is_limit_lasting else self._learnt.max_tokens
        return Adaptations(
            dropped=sorted(self._dropped & self._defaults.keys()),
            conversation=sorted(self._conversation),
            max_tokens=max_tokens,
        )

    def _parameters(self) -> Json:
        """A null among the user's params removes our default."""
        ours = {name: each for name, each in self._defaults.items() if name not in self._dropped}
        parameters = without_nones(ours | self._endpoint.params)
        if not self._request.tools:
            for name in ONLY_WITH_TOOLS:
                parameters.pop(name, None)
        return parameters

    def _change_conversation(self, error: RequestError) -> bool:
        refused = self.body()
        for adaptation in ADAPTATIONS:
            if adaptation.name not in self._conversation and adaptation.is_asked_by(error.message):
                self._conversation.add(adaptation.name)
                if self.body() != refused:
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
