import csv

import pytest

from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.scenes import tamper
from tests.support.server import error

HOSTILE = "=cmd() </script><img src=x onerror=alert(1)> **bold** [a](http://b.example) | \x1b[2J \x00 \ud800\n::error::x"


@pytest.fixture
def hostile_run(run, server, pytester, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.path / "step.md"))
    (pytester.path / "step.md").write_text("earlier step\n")
    baseline = run(task="0,1,19")
    tamper(
        server,
        lambda name, arguments: (
            (name, arguments | {HOSTILE: 1}) if name.startswith("exchange") else (name, arguments)
        ),
    )
    server.when("judge", error(400, HOSTILE))
    server.when("user", lambda seen: Say(f"{HOSTILE} ###STOP###") if seen.own_turns else None)
    (pytester.path / "prompt.md").write_text("<img src=y onerror=alert(2)>\n{policy}")
    config = {"html": "page.html", "baseline": str(baseline.folder), "system_prompt": "prompt.md"}
    tag = "--taubench-tag=note=<img src=z onerror=alert(3)>"
    return run("--junitxml=junit.xml", "--taubench-watch", tag, task="0,1,19", **config)


def assert_inert(text):
    assert not {"\x1b", "\x00"} & set(text)
    assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]


def test_model_text_stays_text(hostile_run, pytester, taubench):
    assert_inert(hostile_run.text)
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
    baseline = hostile_run.ours["comparison"]["source"]
    shown = taubench("show", hostile_run.folder, "retail-0", f"--against={baseline}", "--full")
    assert "<img src=x onerror=alert(1)>" in shown.text
    assert_inert(shown.text)


@needs("chromium")
def test_it_stays_text_in_the_pages(hostile_run, pytester, taubench, browser):
    page = browser.open(pytester.path / "page.html")
    assert "broke: retail-0, retail-1" in page.inner_text("header")
    assert "Not measured" in page.inner_text("#baseline")
    assert "+<img src=y onerror=alert(2)>" in page.text_content("#baseline pre")
    page.fill("[name=search]", "</script><img src=x onerror=alert(1)>")
    for status in ("failed", "error"):
        page.click(f"#grid button.{status}:visible")
        assert "</script><img src=x onerror=alert(1)>" in page.inner_text("dialog[open]")
        assert page.locator("img").count() == 0
        page.click("#close")
    taubench("history", hostile_run.folder, "--html=history.html")
    page = browser.open(pytester.path / "history.html")
    assert "note=<img src=z onerror=alert(3)>" in page.inner_text("main")
    page.click("#tasks button")
    assert "</script><img src=x onerror=alert(1)>" in page.inner_text("dialog[open]")
    assert page.locator("img").count() == 0
