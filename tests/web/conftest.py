import shutil
from contextlib import ExitStack, contextmanager

import pytest

from tests.web.serving import OPS, served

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


@pytest.fixture
def local(start):
    return start(keys=None)


@pytest.fixture
def key_file(tmp_path):
    OPS.save(tmp_path / "ops.key")
    return tmp_path / "ops.key"


@pytest.fixture
def ledger_file(tmp_path):
    """Two frozen sessions, of two entries each. Only "edited" says $50,000."""
    with served(ledger=tmp_path / "ledger.jsonl") as server:
        server.story("edited").frozen()
        server.story("later").source(), server.story("later").handoff("b", "The budget is $9k.")
    return tmp_path / "ledger.jsonl"


# Playwright keeps an event loop running in this thread, so it must not outlast its module.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@contextmanager
def new_page(browser):
    """A page in a new profile. An error in a script, or a breach of its CSP, fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda said: "Content Security" in said.text and errors.append(said))
        yield page
    assert not errors


@pytest.fixture
def page(browser):
    with new_page(browser) as page:
        yield page


@pytest.fixture
def other_page(browser):
    with new_page(browser) as page:
        yield page
