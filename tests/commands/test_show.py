import re
import shlex
import shutil

import pytest

from tests.support.scenes import tamper, wrong_item
from tests.support.shared import RELEASED_RUN, read, write


@pytest.fixture
def copied(regression, tmp_path):
    for outcome in (regression.before, regression.after):
        shutil.copytree(outcome.folder, tmp_path / outcome.folder.name)
    return tmp_path


def test_the_terminal_alone_leads_from_a_red_gate_to_the_cause(regression, taubench):
    [command] = re.findall(
        "To read the largest regression:\\n  taubench (.*)", regression.after.text
    )
    shown = taubench(*shlex.split(command))
    assert (shown.status, shown.text.splitlines()[0]) == (0, "retail-1: failed")
    ours, theirs = shown.text.split("against retail-1 of")
    assert ">>> Decided at the end: write never made: exchange_delivered_order_items" in ours
    assert "reason for call:\n    You received your order #W2378156" in ours
    assert "this run made no further call, and the other run called exchange" in theirs
    assert "10 agent     calls exchange_delivered_order_items(" in theirs
    assert "find_user_id_by_name_zip" not in theirs


def test_a_failure_ends_with_the_command_that_shows_it(run, server, taubench):
    tamper(server, wrong_item)
    outcome = run(task="0", out="my run")
    program, *arguments = shlex.split(outcome.json["tests"][0]["call"]["longrepr"].splitlines()[-3])
    assert [program, *arguments] == ["taubench", "show", str(outcome.folder), "retail-0"]
    lines = taubench(*arguments).text.splitlines()
    [mark] = [number for number, line in enumerate(lines) if line.startswith("  >>> ")]
    assert lines[mark - 1].startswith(" 10 agent     calls exchange_delivered_order_items")
    assert [line.strip() for line in lines[mark + 1 : mark + 4]] == [
        "new_item_ids",
        'expected ["7706410293", "7747408585"]',
        'actual   ["6342039236", "7747408585"]',
    ]


@pytest.mark.parametrize("form", ["folder", "report", "tau2"])
def test_the_other_run_gives_a_trial_that_passed_and_the_arguments_diff(regression, taubench, form):
    before = regression.before
    other = {
        "folder": before.folder,
        "report": before.report_path,
        "tau2": before.folder / "tau2-results/retail.json",
    }[form]
    show = ("show", regression.after.folder)
    text = taubench(*show, "taubench::test_task[retail-0-trial1]", f"--against={other}").text
    assert 'this run, turn 10: ["6342039236", "7747408585"]' in text
    assert 'the other, turn 10: ["7706410293", "7747408585"]' in text
    assert "against retail-0-trial1 of" in taubench(*show, "0", f"--against={other}").text
    assert "said and called the same" in taubench(*show, "retail-19", f"--against={other}").text


def test_an_error_says_whose_fault_it_is_and_how_to_go_on(regression, taubench, copied):
    text = taubench("show", copied / "after", "retail-19").text
    assert "The fault lies with the judge" in text
    assert f" --taubench-out={copied / 'after'} --taubench-resume\n" in text
    assert "The fault lies with the judge" in regression.after.text


def test_long_results_are_cut_unless_asked_for(regression, taubench):
    result = read(regression.after.records["retail-1"]["simulation"])["messages"][5]["content"]
    show = ("show", regression.after.report_path, "retail-1")
    assert (result in taubench(*show).text, result in taubench(*show, "--full").text) == (
        False,
        True,
    )


def test_a_report_finds_its_folder_beside_it_or_says_that_it_has_none(regression, taubench, copied):
    report = copied / "report.json"
    report.write_text(
        regression.before.report_path.read_text().replace(str(regression.page.parent), "/ci")
    )
    show = ("show", copied / "after", "retail-1", f"--against={report}")
    assert "the other run's conversation" in taubench(*show).text
    shutil.rmtree(copied / "before")
    assert (taubench(*show).status, "holds no conversations" in taubench(*show).text) == (0, True)
    taubench("show", report, "retail-1").refused("no longer at /ci/before")


def test_a_missing_or_damaged_run_is_refused(taubench, copied):
    after, before = copied / "after", copied / "before"
    taubench("show", copied / "nowhere", "retail-1").refused("nowhere", "Check the path")
    taubench("show", after, "retail-191").refused("Did you mean 'retail-19'?")
    taubench("show", after, "retail-1", f"--against={copied / 'nowhere'}").refused("nowhere")
    (before / "simulations/retail/1.json").write_text("{")
    taubench("show", after, "retail-1", f"--against={before}").refused("1.json", "not valid JSON")
    assert taubench("compare", before, after, f"--html={copied / 'page.html'}").status == 1
    simulation = read(after / "simulations/retail/1.json")
    del simulation["messages"][2]["tool_calls"][0]["name"]
    write(after / "simulations/retail/1.json", simulation)
    taubench("show", after, "retail-1").refused("lacks 'name'", "--taubench-resume")
    (after / "simulations/retail/1.json").unlink()
    assert "its conversation is missing" in taubench("show", after, "retail-1").text
    shutil.rmtree(after / "simulations")
    taubench("show", after, "retail-1").refused("simulations is missing")


def test_a_released_run_is_shown(taubench):
    shown = taubench("show", RELEASED_RUN, "dead_battery", f"--against={RELEASED_RUN}")
    assert shown.status == 0
    assert "the customer's call\n        expected replace_battery({})" in shown.text
