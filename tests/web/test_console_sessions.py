"""What the console shows of a session: its chains, its exports, and why each event was decided."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.web.browsing import button, download, show
from tests.web.serving import POLICY

pytestmark = pytest.mark.browser


def test_choosing_an_event_marks_filters_and_exports_its_chain(page, local):
    story = local.story("注文/१२ हिंदी")
    story.source(), story.handoff("left", "Noted first."), story.handoff("right", "Noted second.")
    story.handoff("last", "Noted last.", "right")
    show(page, story)
    expect(page.locator(".in-chain")).to_have_text(list(map(re.compile, ["5k", "second", "last"])))
    expect(button(page, "writer: Noted second.")).to_be_visible()
    expect(page.get_by_label("Compare with")).to_contain_text("Source: The budget is $5k.")
    page.get_by_label("Only this chain").check()
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(3)
    button(page, "Export chain…").click(), page.get_by_label("Redact").check()
    saved = download(page, "Download JSON")
    assert saved.suggested_filename == "注文_१२_हिंदी-last-chain-redacted.json"
    assert json.loads(saved.path().read_text())["nodeCount"] == 3


def test_the_dialog_says_that_a_pdf_is_being_made(page, local):
    show(page, local.story().frozen())
    page.route("**/api/export?*", lambda route: None)
    button(page, "Export…").click(), button(page, "Download PDF").click()
    expect(page.get_by_text("Making the PDF")).to_be_visible()
    expect(button(page, "Download PDF")).to_be_disabled()


def test_a_live_session_grows_by_its_new_events_alone(page, local):
    story = local.story().held()
    show(page, story)
    first = page.get_by_role("option").first
    first.evaluate("row => (row.dataset.kept = 'yes')")
    with page.expect_response(lambda r: "after=" in r.url and r.ok and '"b"' in r.text()) as update:
        story.handoff("b", "Noted.")
    assert [event["id"] for event in update.value.json()["events"]] == ["c", "b"]
    expect(page.get_by_role("option")).to_have_count(3)
    expect(first).to_have_attribute("data-kept", "yes")


def test_the_sessions_that_shadow_mode_would_have_stopped_are_listed(page, start):
    server = start(f"shadow = true\n{POLICY}", keys=None)
    server.story("fine").source()
    story = server.story("drifted")
    story.source(), story.handoff("b", "The budget is $50,000.")
    page.goto(f"{server.url}/#/sessions")
    expect(page.locator("a.row")).to_have_count(2)
    page.get_by_label("State").select_option(label="Shadow mode would have stopped")
    expect(page.locator("a.row")).to_have_text([re.compile("Would stop.*drifted")])


def test_repairs_refusing_rules_and_budgets_are_shown(page, start):
    policy = f"""{POLICY}
        [handoffs]
        retries = 1
        [tools.pay]
        access = "allow"
        side_effect = true
        [budgets.daily]
        tools = ["pay"]
        sum = "amount"
        limit = 200
        window_seconds = 86400
    """
    story = start(policy, keys=None).story()
    story.source(), story.handoff("b", "The budget is $50,000.")
    story.handoff("again", "The budget is $5,000.")
    for id in ("first", "second"):
        story.call(id, "pay", {"amount": 150}, "again", wait=60)
    show(page, story)
    rows, inspector = page.get_by_role("listbox").get_by_role("option"), page.locator(".inspector")
    expect(rows.nth(1)).to_contain_text("Sent back, repaired")
    rows.nth(1).click()
    expect(inspector).to_contain_text("Repaired bywriter: The budget is $5,000.")
    rows.nth(3).click()
    expect(inspector).to_contain_text("daily: this call took 150, of 200 in any 24 h")
    rows.nth(4).click()
    expect(inspector).to_contain_text("Rulebudgets.daily")


def test_a_value_found_only_in_a_strangers_words_does_not_look_confirmed(page, local):
    story = local.story()
    story.source("I paid $840.", trusted=False), story.call("c", "refund", {"amount": 840})
    show(page, story)
    expect(page.locator(".pane.warning")).to_contain_text("untrusted source")
    expect(page.locator(".pane.evidence")).to_have_count(0)


def test_the_recovery_plan_names_its_event_by_agent_and_words(page, local):
    show(page, local.story().frozen())
    expect(page.locator(".steps")).to_contain_text("Budget: The budget is $5k.")


def test_the_api_page_describes_fields_and_its_examples_suit_a_pipe(page, local):
    page.goto(f"{local.url}/docs")
    expect(page.locator("#submit_event pre").last).to_contain_text('"type":"handoff"')
    expect(page.locator("#follow_decisions pre")).to_contain_text("curl -sN")
    expect(page.locator("#ToolCall")).to_contain_text("exactly as the tool will get them")


def test_an_erasure_takes_the_texts_from_an_open_tab_the_lists_and_the_labels(page, local):
    story = local.story().frozen()
    show(page, story), button(page, "Drift").click()
    expect(page.get_by_role("button", name="Drift", pressed=True)).to_be_visible()
    story.erase()
    expect(page.get_by_text("Erased by ops")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("$5")
    for route in ("queue", "sessions", "labels", "labels/export", f"session?session_id={story.id}"):
        assert "$5" not in local.client().get(f"/api/{route}").raise_for_status().text
