import itertools
import shutil

import pytest

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="package")
def chromium():
    """Not for the session, since Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)


class Browser:
    """It notes every error, alert, log line and request, of which a page should have none."""

    def __init__(self, context):
        self.problems = []
        context.on("weberror", lambda problem: self.problems.append(problem.error))
        context.on("dialog", lambda dialog: self.problems.append(dialog))
        context.on("console", lambda message: self.problems.append(message.text))
        context.on("request", self._note_request)
        self._tab, self._visits = context.new_page(), itertools.count()
        self._size = self._tab.viewport_size

    def open(self, path, address=""):
        """In the one tab, since another costs a process. The query makes it load afresh."""
        self._tab.set_viewport_size(self._size)
        self._tab.emulate_media(color_scheme="light")
        self._tab.goto(f"{path.absolute().as_uri()}?{next(self._visits)}{address}")
        return self._tab

    def _note_request(self, request):
        if not request.url.startswith("file:"):
            self.problems.append(request.url)


@pytest.fixture(scope="package")
def _shared_browser(chromium):
    with chromium.new_context(offline=True) as context:
        yield Browser(context)


@pytest.fixture
def browser(_shared_browser):
    _shared_browser.problems.clear()
    yield _shared_browser
    assert not _shared_browser.problems
