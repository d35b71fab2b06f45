"""The console never says "verified" or "live" of what is not."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from handrail.web import Checkpoints
from tests.audit.ledgers import PUBLIC_KEY
from tests.audit.ledgers import sign as sign_checkpoint
from tests.web.browsing import button, show
from tests.web.serving import cut_last_line, edit, served

pytestmark = pytest.mark.browser


def tick(page):
    return page.get_by_text("Hash chain verified")


def remove_first_line(path):
    path.write_bytes(path.read_bytes().partition(b"\n")[2])


@pytest.mark.parametrize(
    ("spoil", "read_only", "said"),
    [
        (lambda path: edit(path, b"$50,000", b"$ 5,000"), True, "Entry 1"),
        (remove_first_line, True, "Entry 0"),
        (
            lambda path: path.write_bytes(path.read_bytes().partition(b"\n")[0] + b"\n"),
            False,
            "seen 2",
        ),
        (lambda path: path.unlink(), False, "no longer has this session"),
    ],
    ids=["edited", "missing", "cut", "lost"],
)
def test_an_open_tab_loses_its_tick_over_a_restart(
    page, start, ledger_file, spoil, read_only, said
):
    with served(keys=None, ledger=ledger_file) as server:
        show(page, server.story("edited"))
        expect(tick(page)).to_be_visible()
    expect(page.get_by_text("Not verified")).to_be_visible()
    spoil(ledger_file)
    start(keys=None, ledger=ledger_file, read_only=read_only, port=urlsplit(server.url).port)
    expect(page.get_by_role("alert")).to_contain_text(said)
    expect(tick(page)).to_have_count(0)
    expect(page.get_by_text("Read-only: the ledger file")).to_have_count(int(read_only))


def test_an_edit_marks_its_event_and_its_row_and_spares_other_sessions(page, start, ledger_file):
    server = start(keys=None, ledger=ledger_file)
    show(page, server.story("edited"))
    expect(tick(page)).to_be_visible()
    edit(ledger_file, b"$50,000", b"$5")
    expect(page.get_by_role("alert")).to_contain_text("ledger.jsonl line 2")
    expect(page.get_by_role("alert")).to_contain_text("Run handrail verify")
    expect(page.get_by_role("option").last).to_contain_text("Damaged")
    expect(button(page, "Reset…")).to_have_count(0)
    page.get_by_role("link", name="Sessions").click()
    expect(page.get_by_role("link", name="edited")).to_contain_text("Damaged")
    page.get_by_role("link", name="later").click()
    expect(tick(page)).to_be_visible()


def test_the_tick_says_what_it_cannot_show_and_checkpoints_show_it(page, start, ledger_file):
    folder = sign_checkpoint(ledger_file, ledger_file.with_name("checkpoints"))
    cut_last_line(ledger_file)
    with served(keys=None, ledger=ledger_file) as server:
        show(page, server.story("later"))
        expect(page.get_by_text("Not checked: a cut tail")).to_be_visible()
    signed = Checkpoints(checkpoints=folder, public_key=PUBLIC_KEY)
    server = start(keys=None, ledger=ledger_file, checkpoints=signed)
    show(page, server.story("later"))
    expect(page.get_by_role("alert")).to_contain_text("its tail has been cut")
    show(page, server.story("edited"))
    expect(page.get_by_text("A checkpoint covers 2 entries")).to_be_visible()


def test_one_view_that_fails_raises_the_bar_which_stays_in_sight(page, local):
    for _ in range(30):
        local.story().source()
    page.goto(f"{local.url}/#/sessions")
    page.locator("a.row").nth(29).scroll_into_view_if_needed()
    page.route("**/api/sessions?*", lambda route: route.fulfill(status=503))
    expect(page.get_by_text("Not live")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 100
    page.unroute("**/api/sessions?*")
    expect(page.get_by_text("Not live")).to_be_hidden()
