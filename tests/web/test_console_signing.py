"""The console signs only for whoever is there, and reports what really happened."""

import re

import pytest
from playwright.sync_api import expect

from handrail import Scope
from tests.web.browsing import button, load_key, show, sign, sign_in
from tests.web.serving import FINANCE, KEYS, POLICY, until

pytestmark = pytest.mark.browser

PEOPLE = KEYS + "".join(
    f'[keys.{name}]\nrole = "reviewer"\nsecret = "{name}-0123456789abcdef"\n'
    for name in ("ops", "finance")
)


def identity(page):
    return page.locator("#identity")


def sign_out(page):
    identity(page).click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def reviewing(page, story, key_file, action="Approve…"):
    show(page, story)
    load_key(page, key_file)
    button(page, action).click()
    return page.get_by_role("dialog")


def test_signing_out_ends_every_tab_and_leaves_no_key_for_the_next(page, start, key_file):
    server, other_tab = start(keys=PEOPLE), page.context.new_page()
    sign_in(other_tab, server, "reviewer"), sign_in(page, server, "reviewer")
    expect(identity(other_tab)).to_have_text("Load signing key")
    load_key(page, key_file, remember=True)
    expect(identity(other_tab)).to_have_text("ops")
    sign_out(page)
    expect(other_tab.get_by_label("API key")).to_be_visible()
    sign_in(page, server, "reviewer")
    expect(identity(page)).to_have_text("Load signing key")


def test_a_key_made_in_the_browser_waits_for_its_own_sign_in_alone(page, start):
    server = start(keys=PEOPLE)
    sign_in(page, server, "ops")
    identity(page).click(), button(page, "Or create a key in this browser").click()
    made = page.locator("dialog dd code").inner_text()
    button(page, "Done").click(), sign_out(page), sign_in(page, server, "finance")
    expect(identity(page)).to_have_text("Load signing key")
    sign_out(page), sign_in(page, server, "ops")
    expect(identity(page)).to_have_text("Unlisted key")
    identity(page).click()
    expect(page.get_by_role("dialog")).to_contain_text(made)


def test_a_second_tab_never_replaces_a_key_and_forgetting_reaches_it(page, local):
    other_tab = page.context.new_page()
    # As if it slept through the first tab's news.
    page.add_init_script("BroadcastChannel.prototype.postMessage = () => {}")
    for tab in (page, other_tab):
        tab.goto(local.url), identity(tab).click()
    button(page, "Or create a key in this browser").click()
    made = page.locator("dialog dd code").inner_text()
    button(other_tab, "Or create a key in this browser").click()
    expect(other_tab.locator("dialog dd code")).to_have_text(made)
    other_tab.on("dialog", lambda question: question.accept())
    button(other_tab, "Forget this key").click()
    expect(identity(page)).to_have_text("Load signing key")


def test_what_an_earlier_release_stored_is_kept_and_given_to_nobody_unasked(page, start):
    server = start(keys=PEOPLE)
    page.goto(server.url)
    page.evaluate("""async () => {
        const { storedKeys, storedLabels } = await import("./console/storage.js");
        const { privateKey } = await crypto.subtle.generateKey("Ed25519", false, ["sign"]);
        await storedKeys.add("reviewer", { privateKey, publicKey: "ab".repeat(32) });
        await storedLabels.add("hash", { session_id: "s", event_id: "b", source: "5", handoff: "50",
            rules: ["number_changed"], marks: ["confirmed"] });
    }""")
    sign_in(page, server, "ops")
    button(page, "Load signing key").click(), button(page, "It is mine").click()
    expect(page.get_by_role("dialog")).to_contain_text("ab" * 32)
    page.goto(f"{server.url}/#/labels")
    with page.expect_download() as started:
        button(page, "Download them as pairs").click()
    assert '"handoff":"50","label":"drift"' in started.value.path().read_text()


def test_an_order_on_its_way_cannot_be_cancelled_and_its_failure_is_shown(page, local, key_file):
    story, slow = local.story().held(), []
    dialog = reviewing(page, story, key_file)
    page.route("**/api/events?*", lambda route: slow.append(route))
    with page.expect_request("**/api/events?*"):
        sign(page, "Sign and approve")
    expect(button(page, "Cancel")).to_be_disabled()
    page.keyboard.press("Escape"), page.keyboard.press("Escape")
    expect(dialog).to_contain_text("can no longer be cancelled")
    page.evaluate("location.hash = '#/sessions'")
    expect(dialog).to_have_count(0)
    slow[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("may still have arrived")


def test_an_order_whose_answer_was_lost_is_reported_from_the_ledger(page, local, key_file):
    dialog = reviewing(page, local.story().held(), key_file)
    page.route("**/api/events?*", lambda route: (route.fetch(), route.abort()))
    sign(page, "Sign and approve")
    expect(page.locator("#toast")).to_contain_text("ops approves")
    expect(dialog).to_have_count(0)


@pytest.mark.parametrize("fate", ["decided", "given up", "expired"])
def test_an_open_dialog_notices_what_became_of_its_call(page, start, key_file, fate):
    seconds = 8 if fate == "expired" else 900
    server = start(f"{POLICY}[timeouts]\napproval_seconds = {seconds}", keys=None)
    page.goto(server.url), load_key(page, key_file)
    show(page, story := server.story().held())
    button(page, "Reject…").click()
    if fate == "decided":
        story.approve("refund", {"amount": 840}, FINANCE)
    elif fate == "given up":
        story.send("tool_start", "start", call_id="c")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was signed")
    expect(button(page, "Sign and reject")).to_be_disabled()


def test_a_rejection_is_drawn_as_one_and_its_note_is_never_cut(page, local, key_file):
    dialog = reviewing(page, local.story().held(), key_file, "Reject…")
    note = page.get_by_label("the agent may read it")
    note.fill("🧾" * 601)
    expect(dialog).to_contain_text("1 character over the limit")
    expect(button(page, "Sign and reject")).to_be_disabled()
    note.fill("🧾" * 600), sign(page, "Sign and reject")
    expect(page.get_by_role("option").nth(1)).to_contain_text("Rejected")
    page.get_by_role("option", name="rejection").click()
    expect(page.locator(".inspector .badge.danger")).to_have_text("Rejects")
    expect(page.locator(".inspector")).not_to_contain_text(re.compile("allow", re.IGNORECASE))
    expect(page.get_by_role("region", name="Reviewer’s note")).to_have_text("🧾" * 600)


@pytest.mark.parametrize(
    ("choice", "ending"), [("It ran", "succeeded"), ("It did not run", "not_run")]
)
def test_a_call_in_doubt_says_so_and_is_settled(page, local, key_file, choice, ending):
    story = local.story().leased()
    page.goto(local.url), load_key(page, key_file)
    expect(page.get_by_role("link", name=re.compile(r"Queue\s*1"))).to_be_visible()
    page.get_by_role("link", name="deploy").click()
    expect(page.get_by_role("option").last).to_contain_text("In doubt")
    button(page, "Settle…").click()
    expect(button(page, "Sign and settle")).to_be_disabled()
    page.get_by_label(choice).check(), sign(page, "Sign and settle")
    expect(page.get_by_role("option").last).to_contain_text("Settled")
    expect(page.get_by_text("In doubt", exact=True)).to_have_count(0)
    assert story.read().json()["events"][1]["ending"] == ending


def test_a_second_freeze_hides_nothing_and_stops_a_reset_that_has_not_seen_it(
    page, local, key_file
):
    story = local.story().frozen()
    dialog = reviewing(page, story, key_file, "Reset…")
    story.order("freeze", FINANCE.freeze(story.id))
    expect(dialog).to_contain_text("frozen again")
    button(page, "Close").click(), button(page, "Reset…").click()
    for place in (dialog, page.locator(".page > div > .callout")):
        expect(place).to_contain_text(re.compile(r"\$50,000.*finance froze"))


def test_n_goes_on_from_the_call_just_decided(page, local, key_file):
    stories = [local.story().held() for _ in range(3)]
    page.goto(local.url), load_key(page, key_file)
    page.get_by_role("link", name=stories[1].id).click()
    button(page, "Approve…").click(), sign(page, "Sign and approve")
    expect(page.get_by_role("link", name=re.compile(r"Queue\s*2"))).to_be_visible()
    for story in (stories[2], stories[0]):
        page.keyboard.press("n")
        expect(page.get_by_role("heading", level=1)).to_have_text(story.id)


def test_rows_keep_their_place_under_the_pointer_and_the_keyboard(page, local):
    first, second, third = (local.story().held() for _ in range(3))
    page.goto(local.url)
    row = page.get_by_role("link", name=second.id)
    row.hover()
    place = row.bounding_box()
    first.approve("refund", {"amount": 840}), (frozen := local.story().frozen())
    expect(page.get_by_role("link", name=first.id)).to_contain_text("No longer waiting")
    expect(page.get_by_role("link", name=frozen.id)).to_be_visible()
    assert row.bounding_box() == place
    page.mouse.move(0, 0)
    expect(page.get_by_role("link", name=first.id)).to_have_count(0)

    row.focus(), second.approve("refund", {"amount": 840})
    expect(row).to_contain_text("No longer waiting")
    page.keyboard.press("j")
    expect(row).to_have_count(0)
    expect(page.get_by_role("link", name=third.id)).to_be_focused()


@pytest.mark.stream
def test_two_reviewers_work_one_queue_over_kafka(page, other_page, start_stack, start, key_file):
    stack = start_stack(f'{POLICY}[tools.payroll]\nside_effect = true\napprovers = ["finance"]\n')
    server, ops, finance = start(keys=PEOPLE, brokers=stack.connection), page, other_page
    FINANCE.save(key_file.with_name("finance.key"))
    for tab, name in ((ops, "ops"), (finance, "finance")):
        sign_in(tab, server, name), load_key(tab, key_file.with_name(f"{name}.key"))
        # The ledger is still empty, so only the workers' published policy can name the key.
        expect(identity(tab)).to_have_text(name)
    wire, refund, payroll = (server.story().held(tool) for tool in ("wire", "refund", "payroll"))
    expect(finance.locator("a.row")).to_have_count(3)
    expect(ops.get_by_text("1 item that only others may decide")).to_be_visible()
    expect(ops.locator("a.row")).to_have_count(2)

    ops.get_by_role("link", name=wire.id).click()
    button(ops, "Approve…").click(), sign(ops, "Sign and approve")
    expect(ops.get_by_text("You signed")).to_be_visible()
    expect(button(ops, "Approve…")).to_have_count(0)
    row = finance.get_by_role("link", name=wire.id)
    expect(row).to_contain_text("1 of 2")
    expect(row).not_to_contain_text("You signed")
    ops.keyboard.press("q")
    expect(ops.get_by_role("link", name=wire.id)).to_contain_text("You signed")
    row.click(), button(finance, "Approve…").click(), sign(finance, "Sign and approve")
    expect(finance.get_by_role("option").nth(1)).to_contain_text("Approved")

    # Both sign at once, and the later one's page has heard nothing of the first.
    for tab, action in ((ops, "Approve…"), (finance, "Reject…")):
        show(tab, refund), button(tab, action).click()
    finance.route("**/api/session?*", lambda route: route.abort())
    sign(ops, "Sign and approve")
    expect(ops.get_by_role("option").nth(1)).to_contain_text("Approved")
    sign(finance, "Sign and reject")
    expect(finance.get_by_role("alert")).to_contain_text(re.compile("Refused.*ops"))
    expect(ops.get_by_role("option", name="rejection")).to_contain_text("Refused")

    show(ops, payroll)
    expect(ops.get_by_text("Only finance may decide it")).to_be_visible()
    expect(button(ops, "Approve…")).to_have_count(0)
    payroll.order("approval", FINANCE.reject(Scope(payroll.id, "payroll", {"amount": 840})))
    assert until(lambda: not server.client("auditor").get("/api/queue").json()["held_calls"])
    calls = [story.read().json()["events"][1] for story in (wire, refund, payroll)]
    assert [call["decision"]["reason"] for call in calls] == ["approved", "approved", "rejected"]
    assert sorted(calls[0]["reviewers"]) == ["finance", "ops"]
