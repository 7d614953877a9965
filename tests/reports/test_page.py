"""The pages, in a real browser."""

import re
import shlex
import shutil

import pytest

from tests.reports.pages import CUT_OFF, expect, resize, rows, shows
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runs import store_run
from tests.support.shared import RELEASED_RUN

pytestmark = needs("chromium")


@pytest.fixture
def page(regression, browser):
    return browser.open(regression.page)


@pytest.fixture
def every_view(regression, browser, taubench, tmp_path):
    """Each kind of page and of trial, with all that is folded away opened."""

    def visit():
        folders = (regression.before.folder, regression.after.folder)
        for command in ("rank", "history"):
            assert taubench(command, *folders, f"--html={tmp_path / command}.html").status == 0
            yield (page := browser.open(tmp_path / f"{command}.html"))
        page.click("#tasks .failed")
        shows(page, "failed")
        yield page
        page = browser.open(regression.page)
        for trial in (None, "retail-0-trial1", "retail-1", "retail-19"):
            if trial:
                page.goto(f"{page.url.partition('#')[0]}#trial={trial}&search=order")
                shows(page, f"{trial}:")
            page.evaluate(
                "document.querySelectorAll('details').forEach((each) => each.open = true)"
            )
            yield page

    return visit()


def test_the_overview_has_the_verdict_and_the_charts(page):
    assert "gate NOT met: 1 of 9 passed" in page.inner_text("h1")
    assert page.inner_text(".answer").endswith("38.9 points under the threshold of 50%.")
    marks = "#scores :is(.floor, .whisker, .threshold, .baseline), #reliability circle"
    assert page.locator(marks).count() == 4 + 3
    labels = page.locator("#scores svg:first-of-type text").all_text_contents()
    assert sorted(labels) == ["baseline 88.9%", "floor 0.0%", "threshold 50.0%"]
    page.click("#scores button:text-is('1/9')")
    expect(page.locator("#shown")).to_have_text("1 of 9 shown")


def test_the_largest_regression_comes_first_and_each_opens_a_trial_that_shows_it(page):
    assert page.locator("#baseline h3").all_inner_texts() == [
        "Broke: 1",
        "Not measured: 1",
        "May only be flaky: 1",
    ]
    assert [row[:2] for row in rows(page.locator("#baseline"))] == [
        ["retail-1", "3/3 → 0/3"],
        ["retail-19", "3/3 → 0/3"],
        ["retail-0", "2/3 → 1/3"],
    ]
    page.click("#baseline a:text-is('retail-0')")
    shows(page, "retail-0-trial1: failed")  # its first trial failed in the baseline too
    assert page.inner_text("#position") == "1 of 3"
    page.click("#close")
    expect(page.locator("#shown")).to_have_text("9 of 9 shown")


def test_the_baselines_conversation_is_aligned_at_the_first_call_that_differs(page):
    page.click("#baseline a:text-is('retail-0')")
    page.click("text=Go to where they part")
    expect(page.locator("#parting")).to_be_in_viewport()
    assert rows(page.locator("#parting")) == [
        ["new_item_ids", '["7706410293", "7747408585"]', '["6342039236", "7747408585"]']
    ]
    assert page.locator("#parting del, #parting ins").all_inner_texts() == [
        "7706410293",
        "6342039236",
    ]
    ours, theirs = (page.locator(name) for name in ("#turn-10", "#baseline-turn-10"))
    assert "7706410293" in theirs.inner_text()
    left, right = theirs.bounding_box(), ours.bounding_box()
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)
    page.uncheck("#beside")
    assert (ours.count(), theirs.count()) == (1, 0)


def test_a_baseline_without_conversations_says_so(regression, browser, taubench, tmp_path):
    report = tmp_path / "baseline.json"
    report.write_text(regression.before.report_path.read_text().replace("/before", "/gone"))
    taubench("compare", report, regression.after.folder, f"--html={tmp_path / 'page.html'}")
    page = browser.open(tmp_path / "page.html", "#trial=retail-1")
    expect(page.locator("dialog")).to_contain_text("holds no conversations")
    assert "In the baseline, retail-1 passed" in page.inner_text("dialog")
    assert "holds no conversations" in page.inner_text("#baseline")


def test_a_jump_leads_to_the_deciding_turn_with_expected_beside_actual(page):
    page.click("[title^='retail-0-trial1']")
    page.click("text=Go to turn 10")
    marked = page.locator(".blamed")
    expect(marked).to_be_focused()
    expect(marked).to_be_in_viewport()
    assert "Began here (the agent's doing): The agent called exchange" in marked.inner_text()
    assert rows(marked) == [
        ["new_item_ids", '["7706410293", "7747408585"]', '["6342039236", "7747408585"]']
    ]
    assert "orders.#W2378156.exchange_new_items.0" in page.inner_text("dialog")


def test_what_was_never_done_is_marked_where_it_was_dropped_and_at_the_end(page):
    page.click("#baseline a:text-is('retail-1')")
    page.click("text=Go to the end")
    expect(page.locator("#turn-end")).to_be_in_viewport()
    [[_, expected, actual]] = rows(page.locator("#turn-end"))
    assert (expected.partition("(")[0], actual) == ("exchange_delivered_order_items", "never made")
    assert "I cannot do that." in page.inner_text(".blamed")
    assert "--taubench-rewind=" in page.inner_text("dialog .command")
    assert "this run made no further call, and the baseline called exchange" in page.inner_text(
        "dialog"
    )


def test_an_error_says_whose_fault_it_is_and_gives_the_command(page, regression):
    page.click("#grid button.error")
    shown = page.inner_text("dialog[open] .errored")
    for phrase in ("fault lies with the judge", "This deployment is retired.", "Next step: Resume"):
        assert phrase in shown
    command = page.inner_text(".command")
    assert regression.after.text.strip().endswith(command)
    assert shlex.split(command)[-2:] == [
        f"--taubench-out={regression.after.folder}",
        "--taubench-resume",
    ]


def test_the_address_keeps_the_trial_and_the_filters(page, browser, regression):
    page.select_option("[name=status]", "failed")
    page.fill("[name=search]", "cannot do")
    expect(page.locator("#shown")).to_have_text("4 of 9 shown")
    page.click("[title^='retail-1 ']")
    shows(page, "retail-1:")
    page.click("#next")
    shows(page, "retail-1-trial1:")
    address = "#" + page.url.partition("#")[2]

    def is_restored():
        shows(page, "retail-1-trial1:")
        return (page.inner_text("#position"), page.input_value("[name=search]")) == (
            "3 of 4",
            "cannot do",
        )

    page.reload()
    assert is_restored()
    page.go_back()
    shows(page, "retail-1:")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert page.input_value("[name=status]") == "failed"
    browser.open(regression.page, address)
    assert is_restored()
    lost = browser.open(regression.page, "#trial=retail-77&status=constructor")
    expect(lost.locator("#no-such-trial")).to_be_visible()


def test_calls_arguments_and_results_are_searched(page):
    for text, found in {
        "RETURN_delivered_order_items": 3,
        'new_item_ids: ["6342039236': 1,
        "763 Broadway": 6,
        "write never made": 4,
        "no such thing": 0,
    }.items():
        page.fill("[name=search]", text)
        expect(page.locator("#shown")).to_have_text(f"{found} of 9 shown")
    page.fill("[name=search]", "763 broadway")
    page.click("#grid button:visible")
    expect(page.locator("dialog .result mark").first).to_be_visible()


def test_a_filter_is_stepped_through_with_a_count_and_cleared_at_once(page):
    page.click("#causes button:has-text('write never made')")
    page.select_option("[name=domain]", "retail")
    expect(page.locator("#shown")).to_have_text("4 of 9 shown")
    page.click("#grid button:visible")
    for position in range(1, 5):
        expect(page.locator("#position")).to_have_text(f"{position} of 4")
        page.keyboard.press("Enter")
    expect(page.locator("#next")).to_be_disabled()
    page.click("#close")
    page.click("#clear")
    expect(page.locator("#shown")).to_have_text("9 of 9 shown")
    assert page.url.partition("#")[2] == ""


def test_the_keyboard_reaches_everything(page):
    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    search = page.locator("[name=search]")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(search).to_be_focused()
    tab_to("#grid button")
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    shows(page, "retail-0-trial1")
    tab_to("#turn-5 summary")
    page.keyboard.press("Enter")
    expect(page.locator("#turn-5 pre")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("[title^='retail-0-trial1']")).to_be_focused()
    page.keyboard.press("Enter")
    shows(page, "retail-0-trial1")
    page.keyboard.press("/")
    expect(search).to_be_focused()
    page.keyboard.type("a/b")
    assert search.input_value() == "a/b"
    search.fill('"new_item_ids": ["6342')
    page.keyboard.press("Enter")
    expect(page.locator("[title^='retail-0-trial1']")).to_be_focused()


def test_nothing_is_cut_off_on_a_phone(every_view):
    for page in every_view:
        for width in (390, 320):
            resize(page, width)
            assert page.evaluate(CUT_OFF) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.slow
def test_both_themes_pass_an_accessibility_check(every_view):
    from axe_playwright_python.sync_playwright import Axe

    backgrounds = set()
    for page in every_view:
        # Only colours differ between the themes.
        for scheme, rules in (("light", {}), ("dark", {"runOnly": ["color-contrast"]})):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            results = Axe().run(
                page, options={"resultTypes": ["violations"], "preload": False, **rules}
            )
            assert results.violations_count == 0, results.generate_report()
            assert "color-contrast" in [rule["id"] for rule in results.response["passes"]]
    assert len(backgrounds) == 2


def test_in_telecom_a_result_is_beside_its_caller_and_instructions_are_prose(
    run, server, pytester, browser
):
    server.domain = "telecom"
    script = [Say(calls=[("toggle_wifi_calling", {})]), Say("Help."), Say("###STOP###")]
    server.when("user", lambda seen: script[seen.own_turns])
    server.when(
        "agent",
        lambda seen: (
            Say("Try again.")
            if seen.own_turns > 1
            else Say(calls=[("get_details_by_id", {"id": "C1001"})])
        ),
    )
    assert run(task="bf9cd8d0", html="page.html").record["explanation"]["differences"]
    page = browser.open(pytester.path / "page.html", "#trial=telecom-bf9cd8d0")
    shows(page, "telecom-bf9cd8d0")
    lefts = [page.locator(f"#turn-{number}").bounding_box()["x"] for number in (1, 2, 4, 5)]
    assert lefts[0] == lefts[1] > lefts[2] == lefts[3]
    assert "result of the customer's toggle_wifi_calling" in page.inner_text("#turn-2")
    assert page.locator("dt").all_inner_texts()[-3:] == [
        "reason for call",
        "known info",
        "task instructions",
    ]
    assert not re.search(r"[{}]|\\n", page.inner_text("dl"))
    assert "Try again." in page.inner_text(".blamed")  # the customer's write did not decide


def test_an_open_gate_is_not_red_and_its_limit_is_drawn(browser, taubench, tmp_path):
    store_run(tmp_path / "before", "ppp " * 6 + "pff " * 4)
    store_run(tmp_path / "now", "ppf " * 2 + "ppp " * 8)
    html = tmp_path / "page.html"
    taubench("compare", tmp_path / "before", tmp_path / "now", "--max-drop=3%", f"--html={html}")
    page = browser.open(html)
    assert (page.get_attribute("#verdict", "class"), page.locator(".bad").count()) == ("warn", 0)
    assert page.inner_text(".answer").startswith("Up 20.0 points, but it could be down")
    assert "limit 70.3%" in page.locator("#scores text").all_text_contents()
    page.click("#verdict button:text('Copy')")
    assert page.evaluate("getSelection().toString()") == page.inner_text("#verdict .command")


def test_next_skips_the_trials_that_an_early_stop_did_not_need(run, browser, pytester):
    stopped = run(model="oracle", fail_under=0.1, stop_early=True, limit=40, html="page.html")
    played = stopped.summary["passed"]
    page = browser.open(pytester.path / "page.html")
    page.click("#grid button.passed")
    for position in range(1, played + 1):
        expect(page.locator("#position")).to_have_text(f"{position} of {played}")
        shows(page, "passed")
        page.keyboard.press("Enter")
    expect(page.locator("#next")).to_be_disabled()
    page.click("#close")
    page.click("#grid button.not_needed")
    expect(page.locator("dialog")).to_contain_text(f"stopped early, after {played} of 40 trials")
    assert page.inner_text("dialog .command").endswith("--taubench-resume")


def test_the_page_of_a_released_run_opens(browser, taubench, tmp_path):
    shutil.copytree(RELEASED_RUN, tmp_path / "run")
    taubench("report", tmp_path / "run", f"--html={tmp_path / 'page.html'}")
    page = browser.open(tmp_path / "page.html", "#trial=smart_lock-dead_battery")
    expect(page.locator("#turn-end")).to_contain_text("write never made: replace_battery")
