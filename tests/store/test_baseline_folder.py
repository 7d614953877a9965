"""`taubench baseline`, and the folder that it writes."""

import dataclasses
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import remember
from pytest_taubench.schema.conversation import Annotation
from pytest_taubench.schema.exchanges import Exchanges, delta, sealed, with_delta
from pytest_taubench.schema.prompts import SentPrompts
from pytest_taubench.store import layout
from pytest_taubench.store.formats import baseline_folder
from pytest_taubench.store.hiding import solutions_hidden
from pytest_taubench.store.load import read_run
from tests.support.backends import edit
from tests.support.runs import TASKS, conversation, store_run
from tests.support.shared import RELEASED_RUN

SAID = "I would like to return the é lamp."


def stored(folder, outcomes="p f", said=SAID, digest="d1", **options):
    run, prompts = store_run(folder, outcomes, **options), SentPrompts()
    prompts.add("Be kind.\nBe brief.\n", [{"name": "a", "description": "b"}])
    run.save_prompts(prompts.texts)
    for record in run.measured:
        text = said if record.key == TASKS[0] else SAID
        name = digest if record.key == TASKS[0] else "d1"
        exchange = {"role": "user", "parts": [["0"]], "answer": {"text": text}}
        played = conversation(record.key, messages=[{"role": "user", "content": text}])
        kept = Annotation(exchanges=sealed({"conversation_digest": name, "exchanges": [exchange]}))
        run.save_conversation(record.key, dataclasses.replace(played, annotation=kept))
        record.conversation_digest, record.prompts = name, prompts.names
        run.save_record(record)
    return run


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.json")}


def reply_in(folder):
    kept = read_run(folder).conversation(TASKS[0]).annotation.exchanges
    return Exchanges.of(kept).exchanges[0].answer["text"]


@pytest.fixture
def folder(tmp_path, taubench):
    taubench("baseline", stored(tmp_path / "first").path, tmp_path / "baseline")
    return tmp_path / "baseline"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_it_reads_as_its_run_however_it_was_checked_out(folder, taubench, encoding, newline):
    assert layout.baseline_trial_path(folder, TASKS[0]).read_text("utf-8").count(SAID) == 1
    for path in files_in(folder):
        path.write_text(path.read_text("utf-8"), encoding, newline=newline)
    run, baseline, before = read_run(folder.with_name("first")), read_run(folder), files_in(folder)
    assert [baseline.outcome(trial) for trial in baseline.plan] == [True, False]
    assert (baseline.conditions, baseline.agent_conditions) == (
        run.conditions,
        run.agent_conditions,
    )
    assert (baseline.turns(TASKS[0]), reply_in(folder)) == (run.turns(TASKS[0]), SAID)
    assert baseline.used_prompts() == run.used_prompts() != {}
    taubench("baseline", run.path, folder)
    assert files_in(folder) == before


def test_only_what_has_changed_is_written_again(folder, taubench, tmp_path):
    def changed_by(name, *outcomes, **options):
        before, later = files_in(folder), "2027-01-01T00:00:00+00:00"
        taubench(
            "baseline", stored(tmp_path / name, *outcomes, created=later, **options).path, folder
        )
        return {path.name for path, _ in before.items() ^ files_in(folder).items()}

    assert changed_by("a", said="The same, but for a new id.", model={"id": "first"}) == set()
    assert changed_by("b", said="Another.", digest="d2") == {"0.json", layout.BASELINE_INDEX}
    assert changed_by("c", "p", said="Another.", digest="d2") == {"1.json", layout.BASELINE_INDEX}
    edit(layout.baseline_trial_path(folder, TASKS[0]), '"reward": 1', '"reward": 0')
    (folder / layout.BASELINE_INDEX).unlink()
    assert "0.json" in changed_by("d", "p", said="Another.", digest="d2")


def test_paths_and_addresses_in_settings_are_masked_and_still_compared(tmp_path, taubench):
    def run(name, host):
        model = {"id": "/home/al/q.gguf", "params": {"cache": f"http://{host}:8000/v1"}}
        return stored(tmp_path / name, model=model, user_model=model).path

    taubench("baseline", run("first", "gpu7.corp"), folder := tmp_path / "baseline")
    assert not re.search(b"home|gpu7", b"".join(files_in(folder).values()))
    assert (
        "[met] Against the baseline" in taubench("compare", folder, run("same", "gpu7.corp")).text
    )
    taubench("compare", folder, run("other", "gpu8.corp")).refused("user_model.params")


def test_a_reply_that_held_a_key_is_masked_and_so_is_never_reused(tmp_path, taubench):
    run = stored(tmp_path / "run", said="It is sk-0123456789abcdefgh.")
    remember("sk-0123456789abcdefgh")
    taubench("baseline", run.path, folder := tmp_path / "baseline")
    assert b"sk-0123" not in b"".join(files_in(folder).values())
    with pytest.raises(ValueError, match="not as it was written"):
        reply_in(folder)


def test_it_overwrites_nothing_but_a_baseline_and_takes_no_unfit_run(folder, taubench, tmp_path):
    first, before = tmp_path / "first", files_in(tmp_path)
    taubench("baseline", first, first).refused("holds other files")
    taubench("baseline", first, first / "run.json").refused("cannot write")
    taubench("report", first, f"--baseline={folder}", f"--json={folder / 'prompts.json'}").refused(
        "overwrite"
    )
    assert files_in(tmp_path) == before
    taubench("baseline", stored(tmp_path / "a", shard="1/2").path, folder).refused("taubench merge")
    taubench("baseline", stored(tmp_path / "b", "e").path, folder).refused("measured nothing")
    with pytest.raises(Refusal, match="is a baseline"):
        layout.require_no_foreign_files(folder)


def test_a_released_run_becomes_a_baseline_that_cannot_be_reused(tmp_path, taubench):
    assert "keeps no requests" in taubench("baseline", RELEASED_RUN, tmp_path / "b").text
    assert "[met] Against the baseline" in taubench("compare", tmp_path / "b", RELEASED_RUN).text


def test_a_damaged_or_newer_index_names_the_fix(folder):
    index = folder / layout.BASELINE_INDEX
    for text, fix in (("[]", "write it again"), ('{"format_version": 2}', "Upgrade")):
        index.write_text(text)
        with pytest.raises(Refusal, match=fix):
            read_run(folder)


def test_an_agent_command_cannot_find_its_conversations(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path.with_name(f"{tmp_path.name}-state")))
    before = files_in(folder)
    with solutions_hidden(tmp_path, Path("elsewhere")):
        assert b"lamp" not in b"".join(files_in(folder).values())
        assert reply_in(folder) == SAID
    assert files_in(folder) == before


SCALARS = st.none() | st.integers() | st.text(max_size=4)


@given(
    st.recursive(
        SCALARS, lambda each: st.lists(each) | st.dictionaries(st.text(), each), max_leaves=8
    )
)
def test_any_document_is_written_as_json(value):
    assert json.loads(baseline_folder._lined(value)) == value


ALIKE = st.recursive(
    st.sampled_from([None, 1, 1.0, True, "a"]),
    lambda each: st.lists(each, max_size=2) | st.dictionaries(st.sampled_from("01"), each),
    max_leaves=6,
)


@given(ALIKE, ALIKE)
def test_a_reply_is_restored_exactly_from_its_difference_to_the_one_before(before, now):
    assert json.dumps(with_delta(before, delta(before, now))) == json.dumps(now)
