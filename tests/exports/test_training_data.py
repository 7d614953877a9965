"""`taubench export`, for chat and preference data."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_taubench.exports.chats import LeftOut, chat_of
from pytest_taubench.exports.training import ExportOptions, TrainingData
from pytest_taubench.schema.conversation import Annotation, Call, Conversation, Turn, messages_of
from pytest_taubench.schema.prompts import SentPrompts
from tests.support.runs import run_of
from tests.support.shared import ROOT, read

STORED = ROOT / "tests/stored"
FIND = {"name": "find", "description": "", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": each} for each in (FIND, FIND | {"name": "change"})]
GREETING = "Hi! How can I help you today?"


def rows_in(path):
    return [json.loads(line) for line in path.read_text("ascii").splitlines()]


def roles(messages):
    return " ".join(message["role"] for message in messages)


def talk(*moves):
    """`>` is the customer's text, `!` the agent's call, `?` the customer's, and `=` a result."""
    turns, party = [], "agent"
    for number, move in enumerate((GREETING, *moves)):
        kind, rest = move[0], move[1:]
        party = party if kind == "=" else "customer" if kind in ">?" else "agent"
        calls = (Call(rest, {"id": 1}),) if kind in "!?" else ()
        text = "" if calls else rest if kind in ">=" else move
        turns.append(Turn(number, party, text, calls, "find" if kind == "=" else None))
    return Conversation("user_stop", {"messages": messages_of(turns)}, None, Annotation())


def run_with(outcomes, *conversations, tools=TOOLS, agent="model"):
    run, sent = run_of(outcomes), SentPrompts()
    sent.add("You are a guard.", None)
    sent.add("You are a router.", [{"name": "route", "parameters": {}}] if tools == TOOLS else None)
    sent.add("Serve.", tools)
    run.prompts, run.manifest.agent = sent.texts, agent
    for record in run.records.values():
        record.prompts = sent.names
    run.conversation = dict(zip(run.plan, conversations, strict=False)).get
    return run


def data_of(run, splits=None, **choice):
    return TrainingData(run, ExportOptions(**choice), lambda domain: splits or {})


def only_chat(*moves, **options):
    run = run_with("p", talk(*moves), **options)
    return chat_of(run, *run.records.values())


def test_a_chat_has_what_the_agent_saw_and_nothing_of_the_customers_own():
    chat = only_chat(
        ">Hi", "!find", "=it", "Try.", "?reboot", "=done", ">Works", "Bye.", ">###STOP###"
    )
    assert roles(chat.messages) == "system assistant user assistant tool assistant user assistant"
    system, _, _, calling, result, *_ = chat.messages
    [call] = calling["tool_calls"]
    assert (system["content"], chat.tools, calling["content"]) == ("Serve.", TOOLS, "")
    assert call["function"] == {"name": "find", "arguments": {"id": 1}}
    assert (result["tool_call_id"], result["content"]) == (call["id"], "it")
    assert "reboot" not in str(chat.messages) and "done" not in str(chat.messages)


def test_a_call_that_was_cut_off_is_dropped():
    assert (
        roles(only_chat(">Hi", "Yes?", ">Go", "!find").messages)
        == "system assistant user assistant"
    )


@pytest.mark.parametrize(
    "tools",
    [
        [{"name": "mcp__shop__find", "input_schema": {"type": "object"}}],
        [
            {"type": "namespace", "tools": [FIND | {"name": "mcp__shop__find"}]},
            {"type": "web_search"},
        ],
        [FIND | {"name": name} for name in ("mcp__shop__find", "mcp__shop__end_conversation")],
    ],
)
def test_an_own_agents_calls_and_tools_are_as_its_model_knew_them(tools):
    chat = only_chat(">Hi", "!find", "=it", "Bye.", ">Ok", "###STOP###", tools=tools, agent="own")
    assert roles(chat.messages) == "system user assistant tool assistant"
    assert chat.tools == [{"type": "function", "function": FIND | {"name": "mcp__shop__find"}}]
    assert chat.messages[2]["tool_calls"][0]["function"]["name"] == "mcp__shop__find"
    assert only_chat(">Hi", "!cancel", "=ok", tools=tools, agent="own") is LeftOut.OTHER_TOOLS


def test_only_passes_of_the_train_split_are_written_unless_more_is_asked_for():
    run = run_with("p f e p p", *[talk(">Hi", "Bye.")] * 4, talk(">###STOP###"))
    splits = {"Train": ["0", "1", "2", "4"], "test": ["3"]}
    data = data_of(run, splits)
    assert [row["test"] for row in data.chats()] == ["shop-0"]
    assert data.left_out == dict.fromkeys(
        (LeftOut.FAILED, LeftOut.NOT_MEASURED, LeftOut.HELD_OUT, LeftOut.NO_TURN), 1
    )
    widened = data_of(run, splits, failed=True, all_splits=True).chats()
    assert [row["reward"] for row in widened] == [1, 0, 1]

    unknown = TrainingData(run, ExportOptions(), lambda domain: None)
    assert (list(unknown.chats()), unknown.left_out) == ([], {LeftOut.SPLIT_UNKNOWN: 5})
    run.records[run.plan[0]].failed_checks = ["rude"]
    assert [row["test"] for row in data_of(run).chats()] == ["shop-3"]
    first = next(data_of(run, failed=True).chats())
    assert (first["reward"], first["passed"]) == (1, False)
    run.records[run.plan[3]].note_kinds = ["other_models"]
    assert list(data_of(run).chats()) == []


def test_a_row_is_written_before_the_next_tasks_conversations_are_read():
    run, read_so_far = run_with("pf pf", *[talk(">Hi", "Yes."), talk(">Hi", "No.")] * 2), []
    stored = run.conversation
    run.conversation = lambda trial: read_so_far.append(trial.task_id) or stored(trial)
    for rows in (data_of(run).chats(), data_of(run).pairs()):
        assert (bool(next(rows)), set(read_so_far)) == (True, {"0"})


def test_a_failure_is_paired_with_the_pass_that_it_follows_furthest():
    near, far = talk(">Hi", "!find", "=it", "Done."), talk(">Hi", "Hello.")
    failures = talk(">Hi", "!find", "=it", "No."), talk(">Hey", "No."), talk(">Hi")
    run = run_with("ppfff pp f", far, near, *failures)
    data = data_of(run)
    [pair] = data.pairs()
    assert roles(pair["prompt"]) == "system assistant user assistant tool"
    said = [pair[side] for side in ("chosen", "rejected")]
    assert said == [[{"role": "assistant", "content": text}] for text in ("Done.", "No.")]
    assert (pair["chosen_test"], pair["rejected_reward"]) == ("shop-0-trial1", 0)
    assert data.left_out == {
        LeftOut.PARTED_BY_ANOTHER: 1,
        LeftOut.NO_PARTING: 1,
        LeftOut.NO_FAILURE: 2,
        LeftOut.NO_PASS: 1,
    }
    first, second = data_of(run, all_pairs=True, arguments_as_text=True).pairs()
    assert first["prompt"][3]["tool_calls"][0]["function"]["arguments"] == '{"id": 1}'
    assert second["rejected"][0] == {"role": "user", "content": "Hey"}


def test_a_row_is_the_request_that_the_model_got_and_its_reply(run, server, taubench, tmp_path):
    splits = read(server.data / "tau2/domains/retail/split_tasks.json")
    played = run(task=[splits["train"][0], splits["test"][0]])
    for entry in (manifest := read(played.folder / "run.json"))["plan"]:
        assert entry["held_out"] == (entry["task_id"] in splits["test"])
    manifest["dataset"]["path"] = "/another/machines"
    (played.folder / "run.json").write_text(json.dumps(manifest))
    out = tmp_path / "new/chat.jsonl"

    said = taubench(
        "export", played.report_path, "--format=chat", "--arguments-as-text", "--out", out
    )
    assert "1 conversation, from 2 trials" in said.text and "1 trial outside the train" in said.text
    [row] = rows_in(out)
    asked = [s for s in server.asked("agent") if f"<<{splits['train'][0]}>>" in str(s.messages)][-1]

    def words(message):
        calls = [call["function"] for call in message.get("tool_calls") or ()]
        return message["role"], message["content"] or "", calls

    assert list(map(words, row["messages"][:-1])) == list(map(words, asked.messages))
    assert (row["messages"][-1]["role"], row["tools"]) == ("assistant", asked.body["tools"])


def test_solo_mode_ends_with_the_call_that_the_model_made():
    run = run_with("p", talk("!find", "=it", "###STOP###"))
    run.manifest.config.solo_mode = True
    last = chat_of(run, *run.records.values()).messages[-1]
    assert (last["content"], last["tool_calls"][0]["function"]["name"]) == ("", "done")


def test_pairs_are_written_and_hold_no_key(regression, taubench, tmp_path, monkeypatch):
    out = tmp_path / "pairs.jsonl"
    export = (
        "export",
        regression.after.folder,
        "--format=preference",
        "--all-splits",
        "--out",
        out,
    )
    assert "2 pairs" in taubench(*export).text
    for pair in rows_in(out):
        assert pair["chosen"][0] != pair["rejected"][0]
        assert (pair["prompt"][0]["role"], pair["chosen"][0]["role"]) == ("system", "assistant")
    assert "yusuf_rossi_9620" in out.read_text()
    monkeypatch.setenv("LATER_API_KEY", "yusuf_rossi_9620")
    assert taubench(*export).status == 0 and "yusuf_rossi_9620" not in out.read_text()


def test_a_run_of_an_earlier_release_is_exported_or_its_lack_is_named(
    regression, taubench, pytester, data
):
    shutil.copytree(regression.before.folder, "old")
    for entry in (manifest := read("old/run.json"))["plan"]:
        del entry["held_out"]  # as in 0.2
    Path("old/run.json").write_text(json.dumps(manifest))
    out, chat = Path("chat.jsonl"), ("export", "old", "--format=chat", "--out=chat.jsonl")
    assert taubench(*chat).status == 0
    train = read(data / "tau2/domains/retail/split_tasks.json")["train"]
    assert {row["test"].split("-")[1] for row in rows_in(out)} == {"0", "1", "19"} & {*train}
    taubench(*chat[:3], "--out=old/run.json/x").refused("cannot write")

    written = out.read_text()
    shutil.rmtree("old/prompts")  # as in 0.1
    taubench(*chat).refused("nothing was written", "release 0.1")
    assert out.read_text() == written


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--format=chat", "give --out"),
        ("--format=otlp", "--collector=URL"),
        ("--format=chat --out=run", "names a folder"),
        ("--format=chat --out=run/run.json", "is a part of the run"),
        ("--format=preference --failed --out=x", "--failed is not for"),
        ("--format=chat --out=x", "was idle, a script"),
    ],
)
def test_a_wrong_command_is_refused(taubench, pytester, flags, words):
    shutil.copytree(STORED / "0.2/stopped", "run")
    taubench("export", "run", *flags.split()).refused(words)
