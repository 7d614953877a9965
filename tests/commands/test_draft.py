import json
from pathlib import Path

import pytest
import yaml

from pytest_taubench import Backend, Refusal
from pytest_taubench.backends.references import Returned, resolved
from pytest_taubench.backends.session import Output
from pytest_taubench.drafts.actions import as_actions, writes_by_name, writes_in_play
from pytest_taubench.drafts.customer import looked_up, worded_by_model
from pytest_taubench.drafts.transcripts import Called, Transcript, read_transcripts
from pytest_taubench.engine import environments
from pytest_taubench.engine.domains.gold import _as_text
from pytest_taubench.runner.planning.scripted_trials import trial_without_models
from pytest_taubench.schema.definition import gold_actions
from pytest_taubench.store.load import read_run
from tests.support.backends import copy_gym, domain_of, edit
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.shared import RECORDED
from tests.support.trials import load_engine

ASKED = "I am bo@example.com. Book yoga on 5 January 2027, with Eva."
BOOKING = "0b7e7e0e-52a1-4a6c-9c0d-0d4f3a1b2c3d"
BOOK = {"member_id": "m2", "name": "yoga", "day": "2027-01-05"}
CALLS = [
    ("find_member", {"email": "bo@example.com"}, '{"id": "m2"}'),
    ("book_class", BOOK | {"day": "soon"}, "Error: no such day"),
    ("book_class", BOOK, json.dumps({"id": BOOKING})),
    ("add_guest", {"booking_id": BOOKING, "name": "Eva"}, "Done."),
]
ACTIONS = [{"book_class": BOOK}, {"add_guest": {"booking_id": "$book_class.id", "name": "Eva"}}]
CHAT = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": ASKED}]
ANTHROPIC = [{"role": "user", "content": [{"type": "text", "text": ASKED}]}]
for name, arguments, result in CALLS:
    function = {"name": name, "arguments": json.dumps(arguments)}
    CHAT.append(
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": function}]}
    )
    CHAT.append({"role": "tool", "tool_call_id": "c", "content": result})
    ANTHROPIC.append(
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": name, "input": arguments}],
        }
    )
    answer = {
        "type": "tool_result",
        "tool_use_id": "c",
        "content": [{"type": "text", "text": result}],
    }
    ANTHROPIC.append({"role": "user", "content": [answer]})


def _lines(documents):
    return "".join(f"{json.dumps(each)}\n" for each in documents)


@pytest.mark.parametrize("messages", [CHAT, ANTHROPIC], ids=["chat", "anthropic"])
@pytest.mark.parametrize(
    ("written", "conversations"),
    [
        (json.dumps, 1),
        (lambda messages: json.dumps({"model": "m", "messages": messages}, indent=1), 1),
        (_lines, 1),
        (lambda messages: _lines([{"messages": messages}, messages]), 2),
        (lambda messages: json.dumps([{"messages": messages}] * 3), 3),
    ],
)
def test_each_form_gives_the_writes_that_succeeded(tmp_path, messages, written, conversations):
    (path := tmp_path / "log").write_text(written(messages), "utf-8-sig")
    transcripts = read_transcripts(path)
    assert [each.customers_texts for each in transcripts] == [[ASKED]] * conversations
    assert as_actions(transcripts[0], writes_by_name(transcripts[0], {}).calls) == ACTIONS


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("[]", "no conversation"),
        ('{"a": 1}', "no conversation"),
        ("[3]", "no conversation"),
        ("{}\n{}\n{", "line 3"),
    ],
)
def test_what_is_no_transcript_is_refused(tmp_path, text, phrase):
    (path := tmp_path / "log").write_text(text)
    with pytest.raises(Refusal, match=phrase):
        read_transcripts(path)


def test_a_model_may_not_give_away_what_was_looked_up(tmp_path):
    (path := tmp_path / "log").write_text(json.dumps(CHAT))
    [transcript] = read_transcripts(path)
    writes = writes_by_name(transcript, {}).calls
    assert looked_up(transcript, writes) == ["m2", BOOKING]
    replies = iter(["You are member M2.", "You are Bo.", "You are m2.", "Still m2."])
    assert [worded_by_model(transcript, writes, lambda _: next(replies)) for _ in "12"] == [
        "You are Bo.",
        None,
    ]


def test_a_write_about_someone_whom_the_test_data_lack_is_kept(tmp_path):
    def cancel(order_id: str):
        """Updates no row."""

    transcript = Transcript("log", [Called("cancel", {"order_id": "A9"})])
    writes = writes_in_play(transcript, domain_of(lambda: Backend([cancel], dict), "", tmp_path))
    assert (writes.calls, "cancel failed or changed nothing" in writes.doubts[0]) == (
        transcript.calls,
        True,
    )


def test_an_incident_becomes_a_task_that_runs(run, server, pytester, taubench):
    copy_gym(pytester.path)
    Path("incident.json").write_text(json.dumps(CHAT))
    assert taubench("draft", "incident.json", f"--data={run.data}", "--out=own.yaml").status == 0
    [task] = yaml.safe_load(Path("own.yaml").read_text())
    assert (ASKED in task["customer"], "bo@example.com" in task["draft"], server.seen) == (
        True,
        True,
        [],
    )
    taubench("draft", "incident.json", "--out=own.yaml").refused("never overwritten")
    server.when("writer", Say("You are bo@example.com, and want yoga."))
    model = json.dumps(run.model("writer"))
    taubench("draft", "incident.json", f"--data={run.data}", f"--model={model}", "--out=new.yaml")
    assert "and want yoga" in Path("new.yaml").read_text()
    edit("conftest.py", "tasks.yaml", "new.yaml")
    played = run(category="gym", model="oracle")
    assert (played.counts(), "marked as drafts: gym-book_class" in played.text) == ((1, 0, 0), True)
    taubench("draft", played.folder, f"--data={run.data}", "--out=again.yaml")
    assert yaml.safe_load(Path("again.yaml").read_text())[0]["actions"] == ACTIONS


@needs("recordings", "tau3-data")
@pytest.mark.parametrize("domain", ["airline", "retail"])
def test_drafts_of_passing_conversations_lead_to_their_tasks_end_states(
    server, pytester, taubench, domain
):
    server.domain = domain
    engine, reached = load_engine(server), []

    def end_state(key, definition, calls):
        with trial_without_models(engine, key, definition).entered() as trial:
            environment, returned = environments.at_the_start(trial, solo=False), []
            for name, written in calls:
                arguments = resolved(written, lambda reference: reference.value_in(returned))
                result = environments.make_call(
                    environment, {"name": name, "arguments": arguments}, sync=True
                )
                returned.append(Returned(name, arguments, Output(_as_text(result)).data))
            return environment.get_db_hash()

    for path in sorted(RECORDED.glob(f"{domain}--*.json")):
        assert (
            taubench("draft", path, f"--data={server.data}", f"--out={path.stem}.yaml").status == 0
        )
        stored, drafts = (
            read_run(path),
            yaml.safe_load(Path(f"{path.stem}.yaml").read_text("utf-8")),
        )
        for trial in filter(stored.outcome, stored.plan):
            [draft] = [each for each in drafts if f"({trial.name})" in each["draft"]]
            definition = stored.definitions()[trial.task]
            gold = [(action["name"], action["arguments"]) for action in gold_actions(definition)]
            drafted = [call for action in draft["actions"] for call in action.items()]
            reached.append(
                end_state(trial.task, definition, drafted)
                == end_state(trial.task, definition, gold)
            )
    print(f"{sum(reached)} of {len(reached)}")
    assert reached
    assert all(reached)
