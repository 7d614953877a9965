"""The pages of a ranking and a history, in a real browser."""

import shlex

import pytest

from pytest_taubench.reports.page import task_table
from tests.reports.pages import CUT_OFF, expect, overlap, resize, rows, shows
from tests.support.needs import needs
from tests.support.runs import store_run

pytestmark = needs("chromium")

LLAMAS = [
    f"meta-llama/Meta-Llama-3.1-{size}"
    for size in ("405B-Instruct", "70B-Instruct", "70B-Instruct-Turbo", "8B-Instruct")
]


@pytest.fixture
def page_of(taubench, browser, tmp_path):
    def page_of(*arguments):
        outcome = taubench(*arguments, f"--html={tmp_path / 'page.html'}")
        assert outcome.status == 0, outcome.text
        return browser.open(tmp_path / "page.html")

    return page_of


def cell(page, task, run):
    return page.locator(f"#tasks tr:has(th:text-is('{task}')) td").nth(run).locator("button")


@pytest.mark.parametrize("command", ["rank", "history"])
def test_a_cell_opens_a_trial_that_shows_the_difference_beside_the_other_run(
    regression, page_of, command
):
    page = page_of(command, regression.before.folder, regression.after.folder)
    _, before, after = page.locator("#tasks thead th").all_inner_texts()
    assert ("before" in before, "after" in after) == (True, True)
    assert rows(page.locator("#tasks")) == [["3/3", "0/3"], ["2/3", "1/3"], ["3/3", "–"]]
    cell(page, "retail-1", 1).click()
    shows(page, f"retail-1 of {after}: failed")
    expect(page.locator(".blamed")).to_be_in_viewport()
    assert page.inner_text(".pair.heads p") == f"In {before}: retail-1, passed"
    assert "exchange_delivered_order_items" in "".join(page.locator(".theirs").all_inner_texts())
    page.keyboard.press("Escape")
    expect(cell(page, "retail-1", 1)).to_be_focused()
    for key in ("ArrowLeft", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    shows(page, f"retail-0-trial1 of {before}: passed")
    page.reload()
    shows(page, f"retail-0-trial1 of {before}: passed")


def test_a_full_page_keeps_what_differs_most_and_gives_a_command_for_the_rest(
    regression, page_of, taubench, monkeypatch
):
    monkeypatch.setattr(task_table, "MOST_BYTES", 1)
    page = page_of("history", regression.before.folder, regression.after.folder)
    assert page.locator("#tasks button:not(.absent)").all_inner_texts() == ["0/3"]
    cell(page, "retail-0", 1).click()
    shows(page, "failed")
    shown = taubench(*shlex.split(page.inner_text("dialog .command"))[1:])
    assert shown.text.splitlines()[0] == "retail-0: failed"


def test_each_point_of_a_ranking_has_its_whole_name_by_touch_or_keyboard(page_of, tmp_path):
    outcomes = ["p " * 10, "p " * 9 + "f", "f " + "p " * 9, "f " * 8 + "p p"]
    for place, (model, cost) in enumerate(zip(LLAMAS, (0.2, 0.04, 0.04, 0.01), strict=True)):
        store_run(tmp_path / f"runs/{place}", outcomes[place], cost=cost, model={"id": model})
    page = page_of("rank", tmp_path / "runs")
    best, *_, worst = (each.bounding_box() for each in page.locator("circle").all())
    assert (best["y"] < worst["y"], best["x"] > worst["x"]) == (True, True)
    pins, keys = page.locator(".pins button"), page.locator(".key button")
    for width in (1000, 640, 390):
        resize(page, width)
        assert (overlap(pins), overlap(keys), page.evaluate(CUT_OFF)) == (False, False, [])
    assert [text.split()[:2] for text in keys.all_inner_texts()] == [
        list(each) for each in zip("ABCD", LLAMAS, strict=True)
    ]
    pins.nth(1).click()
    assert page.inner_text(".readout").startswith(f"B is {LLAMAS[1]}: 90.0%, $0.041.")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text(".readout").startswith(f"C is {LLAMAS[2]}:")
    page.click("p:has-text('differ on 2 tasks') a:text-is('shop-0')")
    shows(page, f"shop-0 of {LLAMAS[2]}: failed")


def test_a_history_labels_the_break_and_the_latest_and_marks_an_unfinished_run(page_of, tmp_path):
    outcomes = ["ppp " * 10] * 3 + ["fff " * 6 + "ppp " * 4] * 2 + ["fff " * 3 + "--- " * 6 + "ppp"]
    for step, each in enumerate(outcomes, 1):
        store_run(tmp_path / f"runs/{step}", each, tag={"step": f"checkpoint-{step}000"})
    page = page_of("history", tmp_path / "runs", "--by=step")
    ticks = page.locator(".ticks > span:visible")
    assert [text.split()[0] for text in ticks.all_inner_texts()] == [
        f"checkpoint-{step}000" for step in range(1, 7)
    ]
    resize(page, 320)
    assert (overlap(ticks), page.evaluate(CUT_OFF)) == (False, [])
    assert {"checkpoint-4000\nbreak", "checkpoint-6000\nlatest, unfinished"} < {
        *ticks.all_inner_texts()
    }
    assert page.text_content("circle.unfinished") == "step=checkpoint-6000: 25.0% so far"
    assert page.locator(".series > line:not(.whisker)").count() == 4
    page.click("circle.unfinished")
    expect(cell(page, "shop-0", 5)).to_be_focused()
    page.click("header a:text-is('shop-1')")
    shows(page, "shop-1 of step=checkpoint-4000: failed")
