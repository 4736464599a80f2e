"""Real Chromium for page tests. Import the `browser` and `page` fixtures into the test's file."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program

TIMEOUT_MS = 60_000
# Playwright acts faster than a person, on a page whose scripts may not have run yet. It waits for what is hidden.
_HIDE_UNTIL_LOADED = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("body { visibility: hidden }");
    document.adoptedStyleSheets = [sheet];
    addEventListener("load", () => sheet.replaceSync(""));
}"""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@pytest.fixture(scope="module")
def browser():
    # Playwright holds an event loop while it runs, so it ends with the file, before other tests start theirs.
    path = program("chromium-headless-shell")  # the full browser's own windows cost a third more time
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path)
        yield chromium
        chromium.close()


@contextmanager
def open_page(browser, **options):
    """A page that fails the test if it asks for anything outside, throws, or breaks its content policy."""
    problems = []

    def is_outside(url):
        parts = urlsplit(url)
        return parts.scheme not in ("file", "data", "blob") and parts.hostname not in _LOOPBACK

    def block(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    def note_violation(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    # With no GPU, animations cost the tests time.
    defaults = {"viewport": {"width": 1280, "height": 900}, "reduced_motion": "reduce"}
    context = browser.new_context(**defaults | options)
    context.set_default_timeout(TIMEOUT_MS)
    context.add_init_script(_HIDE_UNTIL_LOADED)
    context.route(is_outside, block)
    context.on("console", note_violation)
    context.on("weberror", lambda error: problems.append(f"script error: {error.error}"))
    try:
        yield context.new_page()
    finally:
        context.close()
    assert not problems, problems


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


def wait_for_charts(page):
    expect(page.locator(".report-chart:not([data-drawn])")).to_have_count(0)
