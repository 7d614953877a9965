"""A conversation as its agent saw and said it, in the form that chat templates render."""

import json
from dataclasses import dataclass
from enum import Enum, auto

from pytest_taubench._util.documents import Json
from pytest_taubench.agents.adapter import STOP
from pytest_taubench.agents.command import customer_tools
from pytest_taubench.llm.exchange import GREETING, tool_name
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.prompts import PromptTexts, of_kind
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.store.run import Run

_DONE = "done"  # the tool with which tau2's agent ends a task in solo mode
_FOR_TALKING = (customer_tools.START, customer_tools.SEND, customer_tools.END)


class LeftOut(Enum):
    """Why a trial gives no training data."""

    HELD_OUT = auto()
    SPLIT_UNKNOWN = auto()
    NOT_MEASURED = auto()
    FAILED = auto()
    NO_CONVERSATION = auto()
    NO_PROMPT = auto()
    OTHER_MODEL = auto()
    OTHER_TOOLS = auto()
    NO_TURN = auto()
    NO_PASS = auto()
    NO_FAILURE = auto()
    NO_PARTING = auto()
    PARTED_BY_ANOTHER = auto()


@dataclass(frozen=True)
class Prompt:
    system: str
    tools: list[Json]  # as chat completions has them


@dataclass(frozen=True)
class Chat:
    record: TrialRecord
    messages: list[Json]
    tools: list[Json]


def chat_of(run: Run, record: TrialRecord) -> Chat | LeftOut:
    if "other_models" in record.note_kinds:
        return LeftOut.OTHER_MODEL
    if not (prompt := prompt_of(record, run.prompt_texts(record.prompts))):
        return LeftOut.NO_PROMPT
    conversation = run.conversation(record.key)
    if conversation is None:
        return LeftOut.NO_CONVERSATION
    is_own, is_solo = run.manifest.agent == "own", run.manifest.config.solo_mode
    messages = [{"role": "system", "content": prompt.system}]
    if is_own and is_solo:  # the stock agent has it in its prompt
        messages.append({"role": "user", "content": _ticket(run, record)})
    turns = _seen_by_own_agent(conversation) if is_own else conversation.turns
    names = _names_as_offered(turns, prompt.tools) if is_own else {}
    if names is None:
        return LeftOut.OTHER_TOOLS
    messages = _with_turns(messages, turns, names)
    if is_solo and messages[-1]["content"] == STOP:  # which tau2 puts in the place of that call
        messages[-1] = _calling("", [(_DONE, {})], len(messages) - 1)
    return Chat(record, messages, prompt.tools)


def has_a_turn_of_the_agents(chat: Chat) -> bool:
    return any(each["role"] == "assistant" and each != GREETING for each in chat.messages)


def prompt_of(record: TrialRecord, texts: PromptTexts) -> Prompt | None:
    """Find the system prompt that served the customer, and the tools that went with it.

    That is the one with the most tools, since a router or a guard has few. A list that shares a
    tool with that one is the same agent's, at another turn.
    """
    if texts.keys() != set(record.prompts):
        return None
    lists = {
        name: {tool_name(tool): tool for tool in _as_functions(json.loads(texts[name]))}
        for name in of_kind("tools", record.prompts)
    }
    largest = max(lists.values(), key=len, default={})
    alike = [name for name, tools in lists.items() if tools.keys() & largest.keys()]
    earlier = of_kind("system", record.prompts[: record.prompts.index(alike[0])]) if alike else []
    tools = {
        name: tool
        for each in alike
        for name, tool in lists[each].items()
        if not name.endswith(_FOR_TALKING)
    }
    return Prompt(texts[earlier[-1]], list(tools.values())) if earlier else None


def with_arguments_as_text(message: Json) -> Json:
    if "tool_calls" not in message:
        return message
    calls = [
        call | {"function": called | {"arguments": json.dumps(called["arguments"])}}
        for call, called in ((call, call["function"]) for call in message["tool_calls"])
    ]
    return message | {"tool_calls": calls}


def _as_functions(tools: object) -> list[Json]:
    """Put tools of any protocol into one form. A server's own have no parameters to learn."""
    functions = []
    for tool in filter(
        lambda each: isinstance(each, dict), tools if isinstance(tools, list) else ()
    ):
        described = tool.get("function") or tool
        functions += _as_functions(tool.get("tools"))
        if (parameters := described.get("parameters", described.get("input_schema"))) is not None:
            description = described.get("description") or ""
            function = {"name": tool_name(tool), "description": description}
            functions.append(
                {"type": "function", "function": function | {"parameters": parameters}}
            )
    return functions


def _ticket(run: Run, record: TrialRecord) -> str:
    return run.definition(record.key.task).get("ticket") or ""


def _seen_by_own_agent(conversation: Conversation) -> list[Turn]:
    """Leave out the greeting and the closing word, which tau2 and we say in its name."""
    turns = conversation.turns
    said_for_it = {(0, GREETING["content"]), (len(turns) - 1, STOP)}
    return [t for t in turns if t.party != "agent" or (t.number, t.text) not in said_for_it]


def _names_as_offered(turns: list[Turn], tools: list[Json]) -> dict[str, str] | None:
    """Find the model's name for each called tool, which an MCP client may have prefixed."""
    offered = sorted(map(tool_name, tools), key=len)
    names = {}
    for call in (call for turn in turns if turn.party == "agent" for call in turn.calls):
        if not (name := next((each for each in offered if each.endswith(call.name)), None)):
            return None
        names[call.name] = name
    return names


def _with_turns(opening: list[Json], turns: list[Turn], names: dict[str, str]) -> list[Json]:
    messages = list(opening)
    unanswered: list[Json] = []
    for turn in turns:
        if turn.party == "customer":
            if not (turn.calls or turn.result_of):
                messages.append({"role": "user", "content": turn.text})
        elif turn.result_of and unanswered:
            call = unanswered.pop(0)
            answered = {"tool_call_id": call["id"], "name": call["function"]["name"]}
            messages.append({"role": "tool", "content": turn.text, **answered})
        elif turn.calls:
            calls = [(names.get(call.name, call.name), call.arguments) for call in turn.calls]
            messages.append(_calling(turn.text, calls, len(messages)))
            unanswered = list(messages[-1]["tool_calls"])
        elif not turn.result_of:
            messages.append({"role": "assistant", "content": turn.text})
    # The agent was never given the customer's last words, or the result of a call that was cut off.
    while messages[-1]["role"] == "user" or "tool_calls" in messages[-1]:
        messages.pop()
    return messages


def _calling(text: str, calls: list[tuple[str, Json]], place: int) -> Json:
    """Number the calls by their place, so that equal conversations have equal messages."""
    made = [
        {
            "id": f"c{place:05}{number:03}",  # nine letters and digits, as Mistral's template wants
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        for number, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": text, "tool_calls": made}
