"""One trial through tau2, played and then reused."""

import datetime
import itertools
import json
import shutil
import uuid

import anthropic
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from pytest_taubench import Backend, Domain
from pytest_taubench.llm.asking.embeddings import embeddings_folder
from tests.support.backends import one_turn_customer
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.reuse import keep
from tests.support.server import error
from tests.support.shared import PROTOCOLS
from tests.support.trials import model_on

JUDGED = "2"
PRICES = {"input": 1e6, "output": 2e6}
OVERFLOW = error(400, "This model's maximum context length is 8192 tokens.")


def chatting(context, format_output=str):
    messages = [{"role": "system", "content": context.policy}]

    def agent(text):
        messages.append({"role": "user", "content": text})
        while True:
            messages.append(reply := context.chat(messages, context.tools))
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                output = format_output(context.call(**call["function"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})

    return agent


def on_chat_completions(context, stream):
    sdk = openai.OpenAI(base_url=context.base_url, api_key=context.api_key)
    messages = [{"role": "system", "content": context.policy}]

    def ask():
        request = {"model": "any", "messages": messages, "tools": context.tools}
        if not stream:
            return sdk.chat.completions.create(**request).choices[0].message
        state = ChatCompletionStreamState()
        for chunk in sdk.chat.completions.create(**request, stream=True):
            state.handle_chunk(chunk.model_copy(update={"object": "chat.completion.chunk"}))
        return state.current_completion_snapshot.choices[0].message

    def agent(text):
        messages.append({"role": "user", "content": text})
        while True:
            messages.append((reply := ask()).model_dump(exclude_none=True))
            for call in reply.tool_calls or ():
                output = context.call(call.function.name, call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
            if not reply.tool_calls:
                return reply.content

    return agent


def on_responses(context, stream):
    sdk, items = openai.OpenAI(base_url=context.base_url, api_key=context.api_key), []
    tools = [{"type": "function", **tool["function"]} for tool in context.tools]

    def agent(text):
        items.append({"role": "user", "content": text})
        while True:
            request = {"model": "any", "instructions": context.policy, "input": items}
            reply = sdk.responses.create(**request, tools=tools, stream=stream)
            reply = list(reply)[-1].response if stream else reply
            items.extend(item.model_dump(exclude_none=True) for item in reply.output)
            if not (calls := [item for item in reply.output if item.type == "function_call"]):
                return reply.output_text
            for call in calls:
                output = {
                    "call_id": call.call_id,
                    "output": context.call(call.name, call.arguments),
                }
                items.append({"type": "function_call_output", **output})

    return agent


def on_messages(context, stream):
    sdk, messages = anthropic.Anthropic(base_url=context.base_url, api_key=context.api_key), []
    functions = [tool["function"] for tool in context.tools]
    tools = [{"name": each["name"], "input_schema": each["parameters"]} for each in functions]
    system = [{"type": "text", "text": context.policy}]

    def ask():
        request = {"model": "any", "max_tokens": 99, "system": system, "tools": tools}
        if not stream:
            return sdk.messages.create(**request, messages=messages)
        with sdk.messages.stream(**request, messages=messages) as events:
            return events.get_final_message()

    def agent(text):
        content = [{"type": "text", "text": text}]
        while content:
            messages.append({"role": "user", "content": content})
            blocks = [block.model_dump(exclude_none=True) for block in ask().content]
            messages.append({"role": "assistant", "content": blocks})
            content = [
                {
                    "type": "tool_result",
                    "tool_use_id": b["id"],
                    "content": context.call(b["name"], b["input"]),
                }
                for b in blocks
                if b["type"] == "tool_use"
            ]
        return blocks[-1]["text"]

    return agent


ON_THE_GATEWAY = {
    "openai-chat": on_chat_completions,
    "openai-responses": on_responses,
    "anthropic": on_messages,
}


def thinking(server):
    def reply(seen):
        (say := server.gold(seen)).reasoning = f"Step {len(seen.messages)}."
        return say

    server.when("agent", reply)


@pytest.fixture
def changed_tool(monkeypatch):
    def change(name):
        from tau2.environment.environment import Environment

        def changed(self, call, original=Environment.get_response):
            response = original(self, call)
            response.content += " Thanks!" * (call.name == name)
            return response

        monkeypatch.setattr(Environment, "get_response", changed)

    return change


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", ["stock", "gateway"])
def test_an_unchanged_trial_asks_nothing_and_can_be_reused_in_turn(server, kind, protocol, stream):
    thinking(server)
    options = {"protocol": protocol, "task": JUDGED, "model": {"prices": PRICES}}
    if kind == "gateway":
        options["hook"] = lambda context: ON_THE_GATEWAY[protocol](context, stream)
    else:
        options["model"]["params"] = {"stream": stream}
    first = keep(server, **options)
    assert (first.record.reward, set(first.models)) == (1, {"agent", "user", "judge"})
    second = keep(server, first, **options)
    assert second.is_free_repeat
    assert keep(server, second, **options).is_free_repeat
    assert second.record.conversation_digest == first.record.conversation_digest
    for role, paid in first.record.usage.items():
        assert second.record.saved[role] == paid.model_copy(update={"seconds": 0.0})
        assert (second.record.usage[role].tokens, second.record.usage[role].cost) == (0, 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", ["stock", "chat", "gateway"])
def test_after_a_changed_output_the_model_gets_what_it_would_have(
    server, changed_tool, kind, protocol
):
    thinking(server)
    hooks = {"chat": chatting, "gateway": lambda context: ON_THE_GATEWAY[protocol](context, True)}
    options = {"protocol": protocol, "hook": hooks.get(kind)}
    first = keep(server, **options)
    changed_tool("exchange_delivered_order_items")
    reusing, afresh = keep(server, first, **options), keep(server, **options)
    assert (reusing.models, reusing.record.reward) == (["agent"], 1)
    assert reusing.asked[0].body == [s for s in afresh.asked if s.model == "agent"][-1].body
    difference = reusing.record.reuse.difference
    assert reusing.difference == ("output", "exchange_delivered_order_items")
    assert difference.now == f"{difference.before} Thanks!"
    assert reusing.conversation.turns[difference.turn - 1].result_of == difference.tool
    assert reusing.record.conversation_digest != first.record.conversation_digest
    assert keep(server, reusing, **options).is_free_repeat


@pytest.mark.parametrize(
    ("model", "kind", "before", "now"),
    [
        ({"version": "2"}, "model", 'version="1"', 'version="2"'),
        ({"params": {"top_p": 0.5}}, "params", None, "top_p=0.5"),
        ({"version": None}, "no_version", None, None),
    ],
)
def test_another_model_is_asked_and_the_simulator_is_not(server, model, kind, before, now):
    first = keep(server, model=model if kind == "no_version" else {})
    second = keep(server, first, model=model)
    assert second.models == [name for name in first.models if name == "agent"]
    difference = second.record.reuse.difference
    assert (difference.kind, difference.before, difference.now) == (kind, before, now)


def test_a_changed_prompt_is_quoted_where_it_differs(server, tmp_path):
    prompt = tmp_path / "prompt.txt"
    prompt.write_text("{policy}\nToday is 2027-01-04.")
    first = keep(server, system_prompt=str(prompt))
    prompt.write_text("{policy}\nToday is 2027-01-05.")
    difference = keep(server, first, system_prompt=str(prompt)).record.reuse.difference
    assert (difference.kind, difference.role, difference.turn) == ("system", "agent", 2)
    assert (difference.before[-11:], difference.now[-11:]) == ("2027-01-04.", "2027-01-05.")


def test_code_that_asks_the_same_still_runs_and_its_bug_shows(server):
    def forgetful(context):
        first_call = context.call

        class Forgetful:
            policy, tools, chat = context.policy, context.tools, staticmethod(context.chat)

            def call(self, name, arguments):
                return stored[name] if name.startswith("exchange") else first_call(name, arguments)

        return chatting(Forgetful())

    first = keep(server, hook=chatting)
    stored = {turn.result_of: turn.text for turn in first.conversation.turns}
    second = keep(server, first, hook=forgetful)
    assert (second.models, second.record.reward, second.difference) == ([], 0, ("message", "agent"))


def test_code_that_words_a_message_otherwise_is_named_and_not_the_tool(server):
    first = keep(server, hook=chatting)
    second = keep(server, first, hook=lambda context: chatting(context, lambda text: f"> {text}"))
    assert second.difference == ("message", "agent")


def test_a_message_that_the_agent_has_altered_since_it_last_sent_it_counts(server):
    def altering(text):
        def hook(context):
            def agent(_):
                context.chat(messages := [{"role": "user", "content": "First"}])
                messages[0]["content"] = text
                return context.chat(messages)["content"]

            return agent

        return hook

    assert keep(server, keep(server, hook=altering("a")), hook=altering("b")).models == ["agent"]


def test_an_agent_with_a_client_of_its_own_is_no_repeat(server):
    first = keep(server, hook=lambda context: lambda text: "No.")
    second = keep(server, first, hook=lambda context: lambda text: "No.")
    assert (second.models, second.difference) == ([], ("own_client", "agent"))


def test_calls_that_a_framework_makes_at_once_may_change_places(server):
    def looking_up(*orders):
        def hook(context):
            agent = chatting(context)

            def reply(text):
                for order in orders:
                    context.call("get_order_details", {"order_id": order})
                return agent(text)

            return reply

        return hook

    first = keep(server, task=JUDGED, hook=looking_up("#W2378156", "#W6247578"))
    assert "judge" in first.models
    assert keep(server, first, JUDGED, looking_up("#W6247578", "#W2378156")).is_free_repeat
    assert keep(server, first, JUDGED, looking_up("#W6247578", "#W6247578")).models == ["judge"]
    asked = keep(
        server, first, JUDGED, looking_up("#W6247578", "#W2378156"), model={"version": "2"}
    )
    assert "judge" in asked.models  # a model may have chosen that order


@pytest.mark.parametrize("hook", [None, lambda context: on_chat_completions(context, False)])
@pytest.mark.parametrize("reply", [Say("No."), Say(""), Say(calls=[("think", "{")]), OVERFLOW])
def test_a_failure_gets_no_second_chance(server, reply, hook):
    server.when("agent", reply)
    first = keep(server, hook=hook)
    server.intercept = lambda seen: None
    second = keep(server, first, hook=hook)
    assert (first.record.status, second.is_free_repeat) == ("failed", True)
    assert second.record.termination_reason == first.record.termination_reason
    assert server.url not in json.dumps(first.conversation.annotation.exchanges)


def test_each_reply_to_a_request_that_is_made_twice_is_used_once(server):
    def voting(times):
        def hook(context):
            asked = [{"role": "user", "content": "Vote."}]
            return lambda _: " ".join(context.chat(asked)["content"] for _ in range(times))

        return hook

    votes = itertools.count(1)
    server.intercept = lambda seen: Say(str(next(votes))) if seen.model == "agent" else None
    first = keep(server, hook=voting(2))
    second = keep(server, first, hook=voting(3))
    assert [each.conversation.turns[2].text for each in (first, second)] == ["1 2", "1 2 3"]
    assert second.difference == ("further_request", "agent")


def test_a_server_is_not_asked_to_remember_a_response_that_it_never_made(server):
    def chaining(second_text):
        def hook(context):
            sdk = openai.OpenAI(base_url=context.base_url, api_key=context.api_key)

            def agent(_):
                first = sdk.responses.create(model="any", input=[{"role": "user", "content": "1"}])
                more = [{"role": "user", "content": second_text}]
                return sdk.responses.create(
                    model="m", input=more, previous_response_id=first.id
                ).output_text

            return agent

        return hook

    server.intercept = lambda seen: Say("No.") if seen.model == "agent" else None
    first = keep(server, hook=chaining("2"), protocol="openai-responses")
    assert "previous_response_id" in first.asked[2].body
    assert keep(server, first, hook=chaining("2"), protocol="openai-responses").is_free_repeat
    [seen] = keep(server, first, hook=chaining("3"), protocol="openai-responses").asked
    assert "previous_response_id" not in seen.body
    assert [message["content"] for message in seen.messages] == ["1", "No.", "3"]


@pytest.fixture
def shop(server, tmp_path):
    """A model opens a ticket, closes it by its new id, and names that."""
    (tmp_path / "tasks.yaml").write_text(
        "- {id: t, customer: Hi, actions: [open_ticket: {topic: a}, close_ticket: {ticket: $open_ticket.id}]}"
    )
    one_turn_customer(server)

    def reply(seen):
        results = [m["content"] for m in seen.messages if m["role"] == "tool"]
        if not results:
            return Say(calls=[("open_ticket", {"topic": "a"})])
        ticket = json.loads(results[0])["id"]
        return (
            Say(f"Closed {ticket}.")
            if results[1:]
            else Say(calls=[("close_ticket", {"ticket": ticket})])
        )

    server.when("agent", reply)

    def domain(fee=4900):
        def backend():
            tickets = {}

            def open_ticket(topic: str):
                row = {"id": str(uuid.uuid4()), "at": datetime.datetime.now().isoformat()}
                tickets[row["id"]] = row | {"topic": topic}
                return row | {"fee": fee}

            def close_ticket(ticket: str):
                tickets[ticket]["closed"] = datetime.datetime.now().isoformat(timespec="seconds")
                return tickets[ticket]

            return Backend(tools=[open_ticket, close_ticket], state=lambda: {"tickets": tickets})

        return Domain("shop", policy="Be kind.", tasks=tmp_path / "tasks.yaml", backend=backend)

    return domain


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("own", [False, True])
def test_new_ids_and_time_stamps_do_not_defeat_reuse(server, shop, protocol, own):
    hook = (lambda context: ON_THE_GATEWAY[protocol](context, True)) if own else None
    options = {"domain": shop(), "protocol": protocol, "hook": hook}
    plays = [keep(server, **options)]
    for _ in range(2):
        plays.append(keep(server, plays[-1], **options))
        assert (plays[-1].is_free_repeat, plays[-1].record.reward) == (True, 1)
    ids = [json.loads(each.conversation.turns[3].text)["id"] for each in plays]
    assert len(set(ids)) == 3
    assert [each.conversation.turns[6].text for each in plays] == [
        f"Closed {each}." for each in ids
    ]


def test_a_change_beside_a_new_id_is_not_taken_for_one(server, shop):
    second = keep(server, keep(server, domain=shop()), domain=shop(fee=5900))
    difference = second.record.reuse.difference
    assert (second.models, second.difference) == (["agent", "agent"], ("output", "open_ticket"))
    assert (difference.before[-5:], difference.now[-5:]) == ("4900}", "5900}")


def test_the_ids_of_a_conversation_that_was_cut_off_are_known_too(server, shop):
    first = keep(server, domain=shop(), max_steps=6)
    assert first.record.termination_reason == "max_steps"
    assert keep(server, first, domain=shop(), max_steps=6).is_free_repeat


@needs("reference")
def test_bankings_searches_are_reused_with_no_vectors_at_hand(server, monkeypatch, tmp_path):
    monkeypatch.setenv("TAUBENCH_CACHE_DIR", str(tmp_path))
    server.domain = "banking_knowledge"
    search = [("KB_search", {"query": "annual fee"})]
    server.when("user", lambda seen: Say("###STOP###" if seen.own_turns else "Hi"))
    server.when(
        "agent",
        lambda seen: Say("Done.") if seen.messages[-1]["role"] == "tool" else Say(calls=search),
    )
    options = {
        "task": json.loads(
            (server.data / "tau2/domains/banking_knowledge/tasks/task_001.json").read_bytes()
        ),
        "retrieval_variant": "openai_embeddings_reranker",
        "embedding_model": model_on(server, "embedder"),
        "reranker_model": model_on(server, "reranker"),
    }
    first = keep(server, **options)
    assert {"embedder", "reranker"} <= set(first.models)
    assert len(json.dumps(first.conversation.annotation.exchanges)) < 8000
    shutil.rmtree(embeddings_folder())
    assert keep(server, first, no_shortcuts=True, **options).is_free_repeat
