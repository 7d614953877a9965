"""The changes to a conversation that a server may ask for. None is made unasked.

Sources are written as in `server_errors.py`. A server may also reject any default of ours by its
name, or ask for another `max_tokens`: see `asking/negotiation.py`.
"""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench.llm.exchange import OPENING
from pytest_taubench.schema.servers import AdaptationName, Adaptations

# The plain words count only when marked out as a field, since models are named after them.
_REASONING_FIELD = (
    r"(reasoning_(content|details)|thinking_blocks|provider_specific_fields"
    r"|(['\"`.]|(field|property|type):? )(reasoning|thinking))(?![\w-])"
)
_UNWANTED = r"(extra|unsupported|unknown|unrecognized|unexpected|not (permitted|allowed|supported))"


@dataclass(frozen=True)
class Adaptation:
    name: AdaptationName
    note: str
    source: str
    wording: str
    apply: Callable[[list[Json]], list[Json]]

    def is_asked_by(self, message: str) -> bool:
        return bool(re.search(self.wording, message, re.IGNORECASE))


def _with_user_first(messages: list[Json]) -> list[Json]:
    system = list(itertools.takewhile(lambda message: message["role"] == "system", messages))
    turns = messages[len(system) :]
    if turns and turns[0]["role"] == "user":
        return messages
    return [*system, {"role": "user", "content": OPENING}, *turns]


def _with_a_user_turn(messages: list[Json]) -> list[Json]:
    has_one = any(message["role"] == "user" for message in messages)
    return messages if has_one else _with_user_first(messages)


def _with_assistant_after_tools(messages: list[Json]) -> list[Json]:
    adapted = messages[:1]
    for before, message in itertools.pairwise(messages):
        if (before["role"], message["role"]) == ("tool", "user"):
            adapted.append({"role": "assistant", "content": "OK."})
        adapted.append(message)
    return adapted


def _with_reasoning(messages: list[Json]) -> list[Json]:
    return [
        message | {"needs_reasoning": True} if message["role"] == "assistant" else message
        for message in messages
    ]


def _without_reasoning(messages: list[Json]) -> list[Json]:
    return [{key: value for key, value in each.items() if key != "native"} for each in messages]


ADAPTATIONS = (
    Adaptation(
        "user_turn_needed",
        f"the server needs a user turn, so {OPENING!r} opens a conversation that has none",
        "Gemini: googleapis/js-genai#912; Qwen's chat template",
        r"no user (query|message)|contents is not specified|at least one (contents|message|user)"
        r"|at least one non-system|must (contain|include|have) .{0,20}user (message|turn|role)"
        r"|contents.{0,12}(must not|cannot) be empty"
        r"|expected last role user or tool.{0,60}got system",
        _with_a_user_turn,
    ),
    Adaptation(
        "user_turn_first",
        f"the server wants the user to speak first, so {OPENING!r} opens the conversation",
        "Bedrock: langgenius/dify#12340; Gemma's and Mistral's chat templates",
        r"first (non-system )?(message|turn|content).{0,60}user|(start|begin) with .{0,12}user"
        r"|(must|should) alternate|comes immediately after a user turn"
        r"|role 'assistant' after role 'system'",
        _with_user_first,
    ),
    Adaptation(
        "no_user_turn_after_tool",
        "the server refuses a user turn after a tool's result, so an 'OK.' stands between them",
        "Mistral: BerriAI/litellm#17761; Bedrock",
        r"role .?user.? after role .?tool|user (message|turn).{0,30}(after|follow).{0,12}tool"
        r"|after (a )?tool.{0,60}assistant|tool result blocks cannot be provided in the same turn"
        r"|(must|should) alternate",
        _with_assistant_after_tools,
    ),
    Adaptation(
        "reasoning_on_every_turn",
        "the server wants reasoning with each of the model's turns, so a blank stands in for none",
        "DeepSeek: continuedev/continue#11285; Moonshot",
        r"missing .?reasoning_content|reasoning_content.{0,20}(missing|required)"
        r"|thinking mode must be passed back",
        _with_reasoning,
    ),
    Adaptation(
        "no_reasoning_back",
        "the server refuses its own reasoning, so that is not sent back",
        "Mistral's, Groq's and Cerebras's strict schemas; OpenAI's guide to stateless reasoning",
        rf"{_REASONING_FIELD}.{{0,60}}{_UNWANTED}|{_UNWANTED}.{{0,100}}{_REASONING_FIELD}"
        r"|items are not persisted|input tag .(thinking|reasoning)|encrypted content.{0,80}not be",
        _without_reasoning,
    ),
)


def describe(adaptations: Adaptations) -> list[str]:
    notes = [f"the server refused our default {n}, so it is not sent" for n in adaptations.dropped]
    notes += [each.note for each in ADAPTATIONS if each.name in adaptations.conversation]
    if adaptations.max_tokens:
        notes.append(f"our max_tokens is {adaptations.max_tokens:,}, to suit the model")
    return notes
