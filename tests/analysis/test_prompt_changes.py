import json

import pytest

from pytest_taubench.analysis.prompt_changes import prompt_changes
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates
from pytest_taubench.reports.markdown import markdown
from pytest_taubench.reports.terminal import summary_lines
from pytest_taubench.schema.prompts import MOST_OF_A_KIND, SentPrompts
from pytest_taubench.store.load import read_outcomes
from tests.support.protocols import Say
from tests.support.runs import DEFINITIONS, TASKS, new_run, passed


def stored(folder, *by_task):
    """For each task, the (system prompt, tools) of each of its requests."""
    run = new_run(folder)
    run.create(DEFINITIONS)
    for task, requests in zip(TASKS, by_task, strict=False):
        sent, record = SentPrompts(), passed(task)
        for request in requests:
            sent.add(*request)
        record.prompts = sent.names
        run.save_prompts(sent.texts)
        run.save_record(record)
    return run


@pytest.fixture
def changes(tmp_path):
    def between(before, now):
        stored(tmp_path / "before", *before)
        found = prompt_changes(read_outcomes(tmp_path / "before"), stored(tmp_path / "now", *now))
        return [(c.kind, c.tasks, [line for line in c.diff if line[0] != " "]) for c in found]

    return between


def tool(name, description="Does it."):
    return {"type": "function", "function": {"name": name, "description": description}}


def test_one_edit_to_several_prompts_is_one_change(changes, monkeypatch):
    monkeypatch.setattr("pytest_taubench.analysis.prompt_changes._MOST_CHANGES", 2)
    before, now = ([[(f"{rule}\npolicy {n}", None)] for n in range(4)] for rule in "AB")
    assert changes(before, now) == [("system", 4, ["@@ -1,2 +1,2 @@", "-A", "+B"])]


def test_a_hand_over_in_other_tasks_and_an_unseen_agent_are_no_change(changes):
    front, billing = ("front", None), ("billing", [tool("pay")])
    assert (
        changes([[front, billing], [front], []], [[front], [front, billing], [("new", None)]]) == []
    )


def test_a_tools_change_is_shown_under_its_name(changes):
    before, now = [tool("same"), tool("pay")], [tool("pay", "Pays, é."), tool("same")]
    assert changes([[("p", before)]], [[("p", now)]]) == [
        (
            "tools",
            1,
            ["@@ pay @@", '-    "description": "Does it."', '+    "description": "Pays, é."'],
        )
    ]


def test_a_prompt_that_is_new_at_each_turn_is_kept_only_so_often():
    sent = SentPrompts()
    for minute in range(100):
        sent.add(f"It is 10:{minute}. \ud800", [tool("pay")])
    assert len(sent.texts) == MOST_OF_A_KIND + 1
    assert json.loads(sent.texts[sent.names[1]]) == [tool("pay")]


def test_a_text_that_was_lost_or_edited_is_not_passed_off_as_sent(tmp_path):
    before = stored(tmp_path / "before", [("A", None)])
    [path] = (before.path / "prompts").iterdir()
    path.write_text("B")
    [change] = prompt_changes(read_outcomes(before.path), stored(tmp_path / "now", [("B", None)]))
    assert change.diff is None


def test_a_prompt_stays_text_in_the_reports(tmp_path):
    stored(tmp_path / "before", [("```\n::error::x\nA", None)])
    run = stored(tmp_path / "now", [("```\n::error::x\n\x1b[2J<img>", None)])
    report = build_report(run, Gates(baseline="before"), read_outcomes(tmp_path / "before"))
    assert "````diff\n@@ -1,3 +1,3 @@\n ```\n : :error::x\n-A\n+\\x1b[2J<img>\n````" in markdown(
        report
    )
    lines = [line.text for line in summary_lines(report)]
    assert {"   : :error::x", "  +\\x1b[2J<img>"} <= set(lines)


def test_a_long_diff_shows_its_end_in_the_terminal(tmp_path):
    stored(tmp_path / "before", [("\n".join(f"rule {n}" for n in range(100)), None)])
    run = stored(tmp_path / "now", [("rul", None)])
    report = build_report(run, Gates(baseline="before"), read_outcomes(tmp_path / "before"))
    lines = {line.text for line in summary_lines(report)}
    assert {"  -rule 0", "  (62 more lines are in summary.md)", "  +rul"} <= lines


def test_a_red_gate_and_show_point_to_a_changed_prompt(run, server, pytester, taubench):
    run(task="0", out="before")
    pytester.makefile(".md", prompt="Be brief. {policy}")
    changed = {"task": "0", "baseline": "before", "system_prompt": "prompt.md"}
    assert "look first" not in run(**changed).text
    server.when("agent", Say(""))
    assert "look first at the diff of the agent's system prompt" in run(out="now", **changed).text
    said = "the agent's system prompt differed in that run"
    assert said in taubench("show", "now", "retail-0", "--against=before").text
    assert said not in taubench("show", "before", "retail-0", "--against=before").text
