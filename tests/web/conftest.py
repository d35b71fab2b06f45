import shutil
from contextlib import ExitStack

import pytest

from tests.web.serving import served

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def server():
    with served() as running:
        yield running


@pytest.fixture
def story(server):
    return server.story()


@pytest.fixture
def start():
    with ExitStack() as resources:
        yield lambda *policy, **options: resources.enter_context(served(*policy, **options))


# Playwright keeps an event loop running in this thread, so it must not outlast its module.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def page(browser):
    """A page in a new profile. An error in a script, or a breach of its CSP, fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda said: "Content Security" in said.text and errors.append(said))
        yield page
    assert not errors
