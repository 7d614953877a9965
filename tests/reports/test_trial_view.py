"""A failure in the page: where it opens, and how its evidence reads."""

import shutil

import pytest

from tests.reports.pages import expect, resize, shows
from tests.support.needs import needs
from tests.support.scenes import sound_review, tamper, wrong_item
from tests.support.shared import LABELLED

pytestmark = needs("chromium")


@pytest.fixture
def page(regression, browser):
    page = browser.open(regression.page, "#trial=retail-0-trial1")
    shows(page, "retail-0-trial1")
    return page


@pytest.mark.parametrize("size", [(1280, 720), (844, 390), (320, 640)])
def test_a_failure_opens_at_its_origin_and_the_instructions_stay_in_view(regression, browser, size):
    page = browser.open(regression.page)
    resize(page, *size)
    page.click("[title^='retail-0-trial1']")
    expect(page.locator(".blamed .label")).to_be_in_viewport()
    assert "Began here (the agent's doing)" in page.inner_text(".blamed .label")
    for end in (0, 10**6):
        page.evaluate("(top) => document.querySelector('dialog').scrollTo({ top })", end)
        expect(page.locator(".told dd").first).to_be_in_viewport()


@needs("labels")
@needs("reference")
def test_each_real_failure_opens_at_its_origin(run, browser, pytester):
    replayed = run(replay=str(LABELLED / "retail.json"), html="page.html", model=None)
    page = browser.open(pytester.path / "page.html")
    page.select_option("[name=party]", "simulator")
    expect(page.locator("#shown")).to_have_text("1 of 14 shown")
    for name, record in replayed.records.items():
        origin = record["explanation"]["origin"]
        page = browser.open(pytester.path / "page.html", f"#trial={name}")
        label = page.locator(f"#turn-{origin['turn']} .label")
        expect(label).to_be_in_viewport()
        assert origin["reason"] in label.inner_text()


def test_failures_are_filtered_by_party_and_by_how_they_began(regression, browser):
    page = browser.open(regression.page)
    page.select_option("[name=party]", "agent")
    agents = regression.after.ours["origins"]["by_party"]["agent"]
    expect(page.locator("#shown")).to_have_text(f"{agents} of 9 shown")
    page.click("#origins button:has-text('a wrong value')")
    expect(page.locator("#shown")).to_have_text("1 of 9 shown")


def test_a_review_stands_at_the_origin_as_that_models_opinion(
    regression, server, taubench, browser, tmp_path
):
    folder = shutil.copytree(regression.after.folder, tmp_path / "run")
    server.when("critic", sound_review)
    model = f'{{"id": "critic", "base_url": "{server.url}"}}'
    assert taubench("review", folder, f"--review-model={model}").status == 0
    taubench("report", folder, f"--html={tmp_path / 'page.html'}")
    page = browser.open(tmp_path / "page.html", "#trial=retail-0-trial1")
    review = page.locator(".blamed + .finding")
    expect(review).to_contain_text("Try harder.")
    assert "critic" in review.locator("h3").inner_text()
    assert "It gives up." in page.inner_text("#origins")


def test_an_id_is_whole_and_described_and_leads_to_where_it_first_appears(page):
    assert "7706410293 is Mechanical Keyboard (clicky" in page.inner_text(".blamed .glossary")
    resize(page, 320)
    ids = page.locator(".blamed .whole button")
    assert {each.evaluate("(id) => id.getClientRects().length") for each in ids.all()} == {1}
    assert max(each.bounding_box()["height"] for each in ids.all()) < 24
    ids.filter(has_text="7706410293").first.click()
    expect(page.locator("#turn-7 mark").first).to_be_in_viewport()
    assert page.inner_text("#turn-7 pre").startswith('{\n  "name": "Mechanical Keyboard",\n')


def test_a_result_is_indented_and_only_the_noise_of_its_numbers_is_rounded(page):
    result = '{"a":[10.840000000000003,12345678901234567890],"b":"1.10000000000000009","c":{}}'
    assert page.evaluate("(text) => readable(text)", result).split("\n") == [
        "{",
        '  "a": [',
        "    10.84,",
        "    12345678901234567890",
        "  ],",
        '  "b": "1.10000000000000009",',
        '  "c": {}',
        "}",
    ]


def test_reused_and_restored_turns_are_marked_up_to_where_it_went_live(
    run, server, browser, pytester
):
    pinned = run.models("openai-chat", version="1")
    tamper(server, wrong_item)
    run(task="0", out="first", **pinned)
    server.when("agent", server.gold)
    run(rewind="first", html="rewind.html", **pinned)
    page = browser.open(pytester.path / "rewind.html", "#trial=retail-0")
    expect(page.locator("#live + .turn")).to_have_id("turn-10")
    assert page.locator(".turn.earlier").count() == 10
    assert "restored" in page.inner_text("#turn-4")
    run(
        task="0",
        reuse="first",
        html="reuse.html",
        **pinned | {"model": run.model("agent", version="2")},
    )
    page = browser.open(pytester.path / "reuse.html", "#trial=retail-0")
    expect(page.locator("#live + .turn")).to_have_id("turn-2")
    assert "reused" in page.inner_text("#turn-1")
