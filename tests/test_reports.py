import csv
import shutil
import sys

import pytest

from tests.support.needs import needs
from tests.support.playback import RECORDINGS
from tests.support.protocols import Say
from tests.support.server import error

HOSTILE = "=cmd() </script><img src=x onerror=alert(1)> **bold** [a](http://b.example) | \x1b[2J \x00 \ud800\n::error::x"


def tamper(server, change):
    """Pass each gold call of the agent through `change`."""

    def reply(seen):
        gold = server.gold(seen)
        return Say(gold.text, [change(*call) for call in gold.calls])

    server.when("agent", reply)


def wrong_item(name, arguments):
    return name, arguments | (
        {"new_item_ids": ["6342039236", "7747408585"]} if "new_item_ids" in arguments else {}
    )


@pytest.mark.parametrize("limits", [{}, {"max_steps": 13}])
def test_a_wrong_write_shows_the_field_and_the_call(run, server, limits):
    tamper(server, wrong_item)
    outcome = run(task="0", **limits)
    found = outcome.record["explanation"]
    [field] = [
        each
        for each in found["differences"]
        if each["path"] == "orders.#W2378156.exchange_new_items.0"
    ]
    assert (field["expected"], field["actual"]) == ("7706410293", "6342039236")
    assert field["actual_by"] == {"name": "exchange_delivered_order_items", "turn": 10, "call": 4}
    assert [action["differing"] for action in found["actions"]] == [
        [],
        [],
        [],
        [],
        ["new_item_ids"],
    ]
    assert {check["kind"]: check["counts"] for check in found["checks"]} == {
        "DB": True,
        "ACTION": False,
    }
    assert found["cause"] == (
        "cut off at max_steps"
        if limits
        else "wrong arguments: exchange_delivered_order_items(new_item_ids)"
    )
    assert (
        'new_item_ids: expected ["7706410293", "7747408585"], got ["6342039236", "7747408585"]'
        in outcome.text
    )


def test_a_cut_off_conversation_costs_no_judge(run, server):
    assert run(task="19", max_steps=5).record["reward"] == 0
    assert not server.asked("judge")


def test_other_causes_are_named_and_grouped(run, server):
    cancel = ("cancel_pending_order", {"order_id": "#W4776164", "reason": "no longer needed"})
    tamper(
        server, lambda name, arguments: cancel if name.startswith("transfer") else (name, arguments)
    )
    assert run(task="10,12").ours["causes"] == [
        {
            "cause": "unexpected write: cancel_pending_order",
            "count": 2,
            "tests": ["retail-10", "retail-12"],
        }
    ]
    assert "unmet 4: never said" in run(model="idle", category="airline", task="3").text


def test_a_task_whose_gold_write_fails_is_called_suspect(run, server):
    server.when("agent", Say(""))
    flags = {
        name: record["explanation"]["flags"]
        for name, record in run(task="0,64,105").records.items()
    }
    assert [name for name, found in flags.items() if "suspect" in str(found)] == [
        "retail-64",
        "retail-105",
    ]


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
    server.when("judge", error(400, HOSTILE))
    server.when("user", lambda seen: Say(f"{HOSTILE} ###STOP###") if seen.own_turns else None)
    return run(
        "--junitxml=junit.xml", limit=6, trials=2, html="page.html", baseline=str(baseline.folder)
    )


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


def test_a_cell_cannot_start_a_formula(run, pytester):
    pytester.makeconftest(
        "import pytest\n@pytest.fixture(autouse=True)\ndef bad(): raise type('=cmd', (Exception,), {'__module__': 'builtins'})()"
    )
    with (run(task="0").folder / "results.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["fault_message"] == "'=cmd"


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


def test_stored_runs_need_no_engine(run, pytester):
    stored = run(model="idle", category="airline", task="0,1,3,4").folder
    blocked = "import sys; sys.modules.update(tau2=None, openai=None, anthropic=None, pytest=None)"
    program = f"{blocked}; from pytest_taubench.cli import main; sys.exit(main())"
    result = pytester.run(
        sys.executable, "-c", program, "report", stored, "--fail-under=75%", "--html=page.html"
    )
    assert (result.ret, result.outlines[-1][:8]) == (0, "gate met")


def test_doctor(run, server, taubench):
    def doctor(**config):
        return taubench("doctor", run.arguments(**config)[0][0])

    silent = doctor()
    assert (silent.status, "made no tool call" in silent.text) == (1, True)
    server.intercept = lambda seen: (
        Say(calls=[("get_order", {"order_id": "42"})]) if "tools" in seen.body else None
    )
    healthy = doctor()
    assert healthy.status == 0
    for phrase in (
        str(run.data.resolve()),
        "leaderboard",
        f"agent at {server.url} (openai-chat) answers, and calls tools",
    ):
        assert phrase in healthy.text
    assert "/v1 is missing" in doctor(judge_model={"id": "judge", "base_url": server.root}).text


def test_tasks_lists_and_shows(run, taubench):
    data = f"--data={run.data}"
    assert len(taubench("tasks", "--category=airline", data).text.splitlines()) == 50
    shown = taubench("tasks", "taubench::test_task[telecom-bf9cd8d0-trial2]", data).text
    assert "sample taubench_telecom_bf9cd8d0" in shown
    assert "gold actions:" in shown
    taubench("tasks", "retail-1140", data).refused("Did you mean 'retail-110'?")


@needs("recordings", "tau3-data")
@pytest.mark.parametrize(
    ("file", "task", "cause"),
    [
        ("airline--gpt-4o", "39", "unexpected write: cancel_reservation"),
        ("retail--gpt-4o", "5", "unexpected write: exchange_delivered_order_items"),
    ],
)
def test_the_first_wrong_call_is_blamed_even_among_parallel_ones(run, file, task, cause):
    [path] = [path for path in RECORDINGS if path.stem == file]
    outcome = run(replay=str(path), category=None, judge_model=None, task=task)
    assert cause in [record["explanation"]["cause"] for record in outcome.records.values()]


def test_doctor_checks_the_gates_too(run, taubench):
    shown = taubench(
        "doctor", "--category=retail", "--model=oracle", f"--data={run.data}", "--baseline=no"
    )
    assert (shown.status, "PROBLEM options" in shown.text) == (1, True)
