"""The stock agent's prompt: replacing it, storing it, and what a change of it means."""

import json
import shutil
from pathlib import Path


def test_a_run_stores_what_was_sent_once(run, server):
    outcome = run("-n2", limit=4)
    [(system, tools)] = {tuple(record["prompts"]) for record in outcome.records.values()}
    folder, sent = outcome.folder / "prompts", server.asked("agent")[0]
    assert sorted(path.name for path in folder.iterdir()) == [system, tools]
    assert (folder / system).read_bytes().decode() == sent.messages[0]["content"]
    assert json.loads((folder / tools).read_text()) == sent.body["tools"]
    assert (outcome.ours["run"]["reused"], "reused" in outcome.text) == (None, False)


def test_a_changed_prompt_stops_a_resume_and_is_shown_against_a_baseline(run, server, taubench):
    prompt = Path("prompt.md")
    prompt.write_text("Be {brief}.\nNever guess.\n{policy}\n")
    config = {"task": "0,1", "system_prompt": "prompt.md"}
    first = run(out="first", **config)
    assert (
        server.asked("agent")[0].messages[0]["content"].startswith("Be {brief}.\nNever guess.\n#")
    )
    assert "the agent's prompt is not tau2's own" in first.ours["leaderboard"]["reasons"]

    prompt.rename("moved.md")
    again = run(out="first", resume=True, **config | {"system_prompt": "moved.md"})
    assert "2 of 2 passed (subset: tasks 0, 1); resumed, with 2 results reused" in again.text
    assert "with 2 results reused" in taubench("report", "first").text
    prompt.write_text("Be {brief}.\nAlways guess.\n{policy}\n")
    run(out="first", resume=True, **config).refused("system_prompt was")
    run(out="first", resume=True, task="0,1").refused('and is now "tau2\'s own"')

    shutil.rmtree("first")  # a JSON report is enough
    second = run(out="second", baseline=str(first.report_path), **config)
    [change] = second.ours["comparison"]["prompt_changes"]
    assert (second.status, change["kind"], change["tasks"]) == (0, "system", 2)
    assert [line for line in change["diff"] if line[0] in "+-"] == [
        "-Never guess.",
        "+Always guess.",
    ]
    first.report_path.unlink()
    shown = "system prompt changed since the baseline (2 tasks)\n  @@"
    for text in (second.text, taubench("report", "second").text):
        assert (shown in text, "\n  +Always guess.\n" in text) == (True, True)


def test_a_prompt_in_solo_mode_gets_the_ticket(run, server):
    server.domain = "telecom"
    Path("prompt.md").write_text("Work alone.")
    task = next(iter(run.definitions("telecom").values()))
    outcome = run(task=[task["id"]], task_split="full", solo_mode=True, system_prompt="prompt.md")
    sent = server.asked("agent")[0].messages[0]["content"]
    assert sent == f"Work alone.\n<ticket>\n{task['ticket']}\n</ticket>"
    assert "prompt.md has no {policy}" in outcome.text


def test_a_prompt_that_no_agent_would_read_is_refused(run, pytester):
    Path("prompt.md").write_text("{policy}")
    run(system_prompt="absent.md").refused("cannot read", "absent.md")
    run(system_prompt="prompt.md", agent_command="true").refused("is for the stock agent")
