"""The system prompts and tool schemas that the model under test was sent.

Each text is stored once, under a name made from its content. Records hold only the names.
"""

import copy
import json
from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import without_surrogates
from pytest_taubench.schema.base import Count, StoredModel

PromptKind = Literal["system", "tools"]
PromptName = Annotated[str, Field(pattern=r"^\w+-[0-9a-f]{16}\.\w+$")]
PromptTexts = dict[str, str]  # by name

ChangeKind = Literal["policy", PromptKind]  # a team's own policy, which the prompt may hold

KIND_IN_WORDS: dict[PromptKind, str] = {"system": "system prompt", "tools": "tool schemas"}
MOST_OF_A_KIND = 8  # in one conversation, since a prompt that holds the time is new at each turn
_ENDINGS: dict[PromptKind, str] = {"system": "txt", "tools": "json"}


class PromptChange(StoredModel):
    kind: ChangeKind
    tasks: Count
    diff: list[str] | None = Field(description="Its lines. Null if either text is not available.")

    @property
    def subject(self) -> str:
        return "policy" if self.kind == "policy" else KIND_IN_WORDS[self.kind]


class SentPrompts:
    """The prompts of one conversation, in the order of their first use."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.texts: PromptTexts = {}
        self._last_system = ""
        self._last_tools: Any = None

    def add(self, system: str, tools: Any) -> None:
        if system and system != self._last_system:
            self._keep("system", without_surrogates(system))
        if tools and tools != self._last_tools:
            self._keep("tools", json.dumps(tools, default=str))
        self._last_system, self._last_tools = system, copy.copy(tools)

    def _keep(self, kind: PromptKind, text: str) -> None:
        text = scrub(text)  # a conversation's own token would make it unlike any other
        name = f"{kind}-{short_digest(text)}.{_ENDINGS[kind]}"
        if name not in self.texts and len(of_kind(kind, self.names)) < MOST_OF_A_KIND:
            self.texts[name] = text
            self.names.append(name)


def is_named(name: str, text: str) -> bool:
    return short_digest(text) in name


def of_kind(kind: PromptKind, names: list[str]) -> list[str]:
    return [name for name in names if name.startswith(f"{kind}-")]
