"""A request and its reply, in a form that no protocol owns."""

import json
import os
import threading
from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.schema.faults import FaultKind

OPENING = "Please begin."  # the user's first turn, for a server that insists on one
EMBEDDINGS = "/embeddings"
CACHED = {"type": "ephemeral"}  # Anthropic's mark on the end of what is to be cached
GREETING = {"role": "assistant", "content": "Hi! How can I help you today?"}  # tau2's first turn


@dataclass(frozen=True)
class Defaults:
    """What we ask for where the user's params say nothing. Each dialect has its own spelling."""

    temperature: float | None = None
    seed: int | None = None
    tool_choice: str | None = None
    reasoning_effort: str | None = None
    json_schema: Json | None = None
    max_tokens: int | None = None
    cache: bool = False


@dataclass(frozen=True)
class Request:
    """A request to a model, with `messages` and `tools` as chat completions has them.

    An assistant message may also hold `native`, that of the Reply which it came from, and
    `needs_reasoning`, for a server that takes no turn without.
    """

    messages: list[Json]
    tools: list[Json] = field(default_factory=list)
    defaults: Defaults = Defaults()
    is_the_agents: bool = False  # its objects, which it may alter afterwards

    @property
    def is_first(self) -> bool:
        """Whether it opens its conversation: it holds at most a greeting and the user's answer."""
        roles = [message["role"] for message in self.messages if message["role"] != "system"]
        return len(roles) <= 2 and "tool" not in roles


@dataclass(frozen=True)
class HttpRequest:
    path: str
    body: Json
    headers: dict[str, str] = field(default_factory=dict)  # an own agent's, in lower case
    is_get: bool = False  # and so has no body
    accepted: threading.Event | None = None  # is set once a server has begun a good reply

    @property
    def embedder(self) -> str | None:
        return self.body["model"] if self.path == EMBEDDINGS else None


@dataclass(frozen=True)
class HttpResponse:
    status: int
    text: str


@dataclass(frozen=True)
class RawCall:
    id: str
    name: str
    raw_arguments: str

    def arguments(self) -> Json:
        """Parse the arguments, with no repair. Raise ValueError unless they are a JSON object."""
        try:
            parsed = to_json_safe(json.loads(self.raw_arguments.strip() or "{}"))
        except RecursionError:
            raise ValueError("nested too deeply") from None
        if not isinstance(parsed, dict):
            raise ValueError("not an object")
        return parsed


@dataclass(frozen=True)
class Tokens:
    input: int  # cached ones included
    output: int
    cached: int = 0
    cache_written: int = 0
    written_for_an_hour: int | None = None  # of those; None if the reply does not say
    service_tier: str | None = None  # and these two as the reply reports them
    speed: str | None = None


@dataclass
class Reply:
    text: str | None = None
    calls: list[RawCall] = field(default_factory=list)
    has_other_calls: bool = False  # of tools that are no functions, which only own agents have
    native: Any = None  # reasoning and signatures, to return unchanged to their author
    truncated: bool = False
    fault: FaultKind | None = None  # which the server found in it
    why: str = ""  # in the server's words
    tokens: Tokens | None = None
    cost: float | None = None
    seconds: float = 0.0
    raw: Json | None = None
    response: HttpResponse | None = None  # as it came, for the gateway to pass on

    @property
    def is_empty(self) -> bool:
        return not self.calls and not (self.text or "").strip()


class NotAReply(Exception):
    """A 200 whose body is no completion."""


class Dialect(Protocol):
    """What a protocol's module provides. Register a new one in `dialects.DIALECTS`."""

    PATH: str

    def defaults(self, request: Request, endpoint: Endpoint) -> Json:
        """Return the parameters that we add. Any of them is dropped if the server rejects it."""

    def body(self, request: Request, parameters: Json) -> Json: ...

    def system_prompt(self, body: Json) -> str:
        """Read the system prompt from a body that an own agent wrote, which may have any shape."""

    def assemble(self, events: list[Json]) -> Json:
        """Add a stream's events up to one reply."""

    def parse(self, payload: Json) -> Reply: ...


def parse_call(call_id: Any, name: Any, arguments: Any, taken: list[RawCall]) -> RawCall:
    """Read a tool call. Some servers omit ids, repeat them, or send the arguments parsed."""
    if not call_id or not isinstance(call_id, str) or any(call_id == call.id for call in taken):
        call_id = f"call{os.urandom(8).hex()}"
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments)
    return RawCall(call_id, str(name or ""), arguments)


def chat_call(call_id: str, name: str, arguments: Json) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def text_of(content: Any) -> str:
    """Return the text of a content, which every protocol gives as a string or a list of parts."""
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "\n\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def system_texts(messages: Any) -> list[str]:
    if not isinstance(messages, list):
        return []
    return [
        text_of(message.get("content"))
        for message in messages
        if isinstance(message, dict) and message.get("role") in ("system", "developer")
    ]


def tool_name(schema: Any) -> str:
    """Read a tool's name, in any protocol's form. A server's own tool may have only a type."""
    if not isinstance(schema, dict):
        return ""
    return tool_name(schema.get("function")) or str(schema.get("name") or schema.get("type") or "")


def tool_names(tools: Any) -> list[str]:
    """Name the tools of a request, with those inside a namespace."""
    names = []
    for tool in tools if isinstance(tools, list) else []:
        inner = tool_names(tool.get("tools")) if isinstance(tool, dict) else []
        names += inner or [tool_name(tool)]
    return names


def parse_tokens(payload: Json, read: str, written: str) -> Tokens | None:
    usage = payload.get("usage")
    if not isinstance(usage, dict) or not isinstance(usage.get(read), int):
        return None
    details = usage.get(f"{read}_details")
    # Gemini and xAI count thinking only in the total.
    unlisted = int_or_zero(usage, "total_tokens") - usage[read] if written else 0
    return Tokens(
        usage[read],
        max(int_or_zero(usage, written), unlisted),
        int_or_zero(details, "cached_tokens") or int_or_zero(usage, "prompt_cache_hit_tokens"),
        int_or_zero(details, "cache_write_tokens"),
        service_tier=payload.get("service_tier"),
    )


def int_or_zero(counts: Any, key: str) -> int:
    value = counts.get(key) if isinstance(counts, dict) else None
    return value if isinstance(value, int) else 0


def without_nones(parameters: Json) -> Json:
    return {name: value for name, value in parameters.items() if value is not None}
