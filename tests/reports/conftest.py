import shutil

import pytest

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def chromium():
    """Not for the session, since Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)


class Browser:
    """It notes every error, alert, log line and request, of which a page should have none."""

    def __init__(self, context):
        self.problems = []
        self._context = context
        context.on("weberror", lambda problem: self.problems.append(problem.error))
        context.on("dialog", lambda dialog: self.problems.append(dialog))
        context.on("console", lambda message: self.problems.append(message.text))
        context.on("request", self._note_request)

    def open(self, path, address=""):
        page = self._context.new_page()
        page.goto(path.absolute().as_uri() + address)
        return page

    def _note_request(self, request):
        if not request.url.startswith("file:"):
            self.problems.append(request.url)


@pytest.fixture
def browser(chromium):
    with chromium.new_context(offline=True) as context:
        browser = Browser(context)
        yield browser
    assert not browser.problems
