"""What a user does on the hub's pages."""

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from npuscope.api.saving import finish_run
from tests.importers.logs import small_model

MODEL = small_model().data


@pytest.fixture
def save(hub, monkeypatch):
    """Saves a run as the command line does, in the hub's data folder."""
    monkeypatch.setenv("NPUSCOPE_HOME", str(hub.home))
    return lambda profile, name=None, graph=None: finish_run(profile, name=name, save=True, graph=graph)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("main").get_by_role("link", name=name, exact=True)


def browse(page, opener, name, data):
    with page.expect_file_chooser() as chooser:
        button(page, opener).click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})


def drop(page, files):
    script = """files => {
        const transfer = new DataTransfer();
        for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
        return transfer;
    }"""
    transfer = page.evaluate_handle(script, [[name, list(data)] for name, data in files.items()])
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})


def overflows(page):
    """Whether the page scrolls sideways on a laptop or on a phone. A table may scroll within it."""
    usual = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    try:
        # A chart follows its frame after a moment.
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth", timeout=10_000)
    except PlaywrightTimeout:
        return True
    finally:
        page.set_viewport_size(usual)
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
