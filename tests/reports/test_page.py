import csv
import shutil

import pytest

from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.scenes import tamper, wrong_item
from tests.support.server import error

HOSTILE = "=cmd() </script><img src=x onerror=alert(1)> **bold** [a](http://b.example) | \x1b[2J \x00 \ud800\n::error::x"


@pytest.fixture
def hostile_run(run, server, pytester, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.path / "step.md"))
    (pytester.path / "step.md").write_text("earlier step\n")
    baseline = run(limit=6, trials=2)
    tamper(
        server,
        lambda name, arguments: (
            (name, arguments | {HOSTILE: 1}) if name.startswith("exchange") else (name, arguments)
        ),
    )
    rejections = iter([error(400, HOSTILE)] * 4)  # of two tasks, since a third would stop the run
    server.when("judge", lambda seen: next(rejections, None))
    server.when("user", lambda seen: Say(f"{HOSTILE} ###STOP###") if seen.own_turns else None)
    (pytester.path / "prompt.md").write_text("<img src=y onerror=alert(2)>\n{policy}")
    config = {"html": "page.html", "baseline": str(baseline.folder), "system_prompt": "prompt.md"}
    return run("--junitxml=junit.xml", limit=6, trials=2, **config)


def test_model_text_stays_text(hostile_run, pytester):
    assert not {"\x1b", "\x00"} & set(hostile_run.text)
    assert not [line for line in hostile_run.text.splitlines() if line.lstrip().startswith("::")]
    step = (pytester.path / "step.md").read_text()
    assert step.startswith("earlier step\n")
    assert r"\</script\>\<img" in step
    assert "**bold**" not in step
    with (hostile_run.folder / "results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == [
        record["status"] for record in hostile_run.records.values()
    ]
    assert "<img" not in (pytester.path / "page.html").read_text()


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page(
            offline=True
        )
        problems = []
        page.on("pageerror", lambda problem: problems.append(problem))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith("file:") or problems.append(request.url),
        )
        yield page
        assert not problems


@needs("chromium")
def test_the_page_by_keyboard_in_light_and_dark(hostile_run, pytester, browser):
    browser.goto((pytester.path / "page.html").as_uri())
    assert "gate inconclusive" in browser.inner_text("h1")
    assert "to settle the gate: mend the cause of the errors" in browser.inner_text("header")
    assert "not measured" in browser.inner_text("#baseline")
    assert browser.locator("#scores .floor, #scores .whisker, #reliability circle").count() == 4
    assert "retail-0" in browser.inner_text("#baseline")
    assert "+<img src=y onerror=alert(2)>" in browser.inner_text("#baseline pre")
    browser.select_option("[name=status]", "failed")
    assert browser.inner_text("#shown") == f"{hostile_run.summary['failed']} of 12 shown"
    browser.focus("[name=cause]")
    for key in ("Tab", "ArrowRight", "Enter"):
        browser.keyboard.press(key)
    browser.wait_for_selector("dialog[open]")
    shown = browser.inner_text("dialog")
    for phrase in (
        "retail-0-trial1: failed",
        "orders.#W2378156.status",
        "</script><img src=x onerror=alert(1)>",
    ):
        assert phrase in shown
    assert browser.locator("img").count() == 0
    browser.keyboard.press("Escape")
    assert browser.evaluate("document.activeElement.title").startswith("retail-0-trial1")
    colours = set()
    for scheme in ("light", "dark"):
        browser.emulate_media(color_scheme=scheme)
        colours.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


@needs("chromium")
@pytest.mark.parametrize(
    ("domain", "task", "marked"), [("retail", "0", 1), ("telecom", "bf9cd8d0", 0)]
)
def test_the_page_marks_only_the_turns_that_decided(
    run, server, pytester, browser, domain, task, marked
):
    server.domain = domain
    tamper(server, wrong_item)
    if domain == "telecom":
        script = [Say(calls=[("toggle_wifi_calling", {})]), Say("Help."), Say("###STOP###")]
        server.when("user", lambda seen: script[seen.own_turns])
    assert run(task=task, html="page.html").record["explanation"]["differences"]
    browser.goto((pytester.path / "page.html").as_uri())
    browser.click("#grid button")
    browser.wait_for_selector("dialog[open]")
    assert browser.locator(".blamed").count() == marked
