"""Labels and the playground give right answers, and lose no work."""

import json

import pytest
from playwright.sync_api import expect

from tests.web.browsing import button, downloaded, show
from tests.web.serving import POLICY

pytestmark = pytest.mark.browser

CHAT = [
    {"role": "user", "content": "The budget is $5k."},
    {"role": "assistant", "content": "The budget is $50,000."},
]


def outcome(page):
    return page.locator(".result > :first-child")


def open_file(page, name, *documents):
    text = "\n".join(map(json.dumps, documents))
    file = {"name": name, "mimeType": "application/json", "buffer": text.encode()}
    page.locator("[type=file]").set_input_files(file)
    expect(outcome(page)).to_contain_text(name)


def pressed(page, name):
    return page.get_by_role("button", name=name, pressed=True)


def test_labels_are_shared_and_survive_double_clicks_and_checking_again(page, other_page, local):
    story = local.story().frozen()
    show(page, story), button(page, "Confirm").first.dblclick()
    expect(pressed(page, "Confirm")).to_have_count(1)
    show(other_page, story)
    expect(pressed(other_page, "Confirm")).to_have_count(1)

    page.goto(f"{local.url}/#/playground")
    button(page, "Faithful").click()
    expect(pressed(page, "Faithful")).to_have_count(1)
    with page.expect_response("**/api/label?*"):
        page.get_by_label("Block at").select_option("low")
    expect(pressed(page, "Faithful")).to_have_count(1)

    other_page.get_by_role("link", name="Labels").click()
    lines = downloaded(other_page, "Download 2 labels").read_text().splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["drift", "faithful"]
    other_page.get_by_role("button", name="Remove").first.dblclick(delay=150)
    expect(button(other_page, "Download 1 label")).to_be_visible()
    assert local.client().get("/api/labels").json()["total"] == 1


def test_a_judges_outage_is_no_finding_to_confirm_but_its_handoff_can_be_labelled(page, start):
    def judge(request):
        raise ConnectionError

    story = start(f'{POLICY}[handoffs]\nmode = "hybrid"', keys=None, judge=judge).story()
    story.source(), story.post("handoff", "b", wait=60, agent_id="writer", text="Fine.")
    show(page, story), button(page, "Faithful").click()
    expect(pressed(page, "Faithful")).to_have_count(1)
    expect(page.locator(".findings")).to_contain_text("judge_failed")
    expect(button(page, "Confirm")).to_have_count(0)


def test_what_was_pasted_or_opened_outlasts_a_reload_and_the_api_page(page, local):
    page.goto(f"{local.url}/#/playground")
    page.get_by_label("Source: text").fill("There are 9 crates.")
    (
        page.get_by_role("link", name="API").click(),
        page.get_by_role("link", name="Playground").click(),
    )
    expect(page.get_by_label("Source: text")).to_have_value("There are 9 crates.")
    open_file(page, "chat.json", CHAT)
    page.reload()
    expect(outcome(page)).to_contain_text("Blocked · chat.json")
    expect(page.get_by_label("Source: text")).to_be_hidden()
    button(page, "Close the file").click()
    expect(page.get_by_label("Source: text")).to_have_value("There are 9 crates.")


def test_a_file_is_judged_by_the_settings_on_the_screen(page, start):
    rule = '[handoffs.custom.hush]\nwhen = "guardrail.contains(\'Hush\')"\nseverity = "low"'
    page.goto(f"{start(POLICY + rule, keys=None).url}/#/playground")
    open_file(
        page, "t.json", {"stages": [{"text": "Hi."}, {"text": "Hi."}], "blockAtOrAbove": "low"}
    )
    expect(outcome(page)).to_contain_text("Clean")
    expect(page.locator("option:checked").first).to_have_text("As the file says: low")
    page.get_by_label("Guardrail").fill("Hush."), button(page, "Check").click()
    expect(outcome(page)).to_contain_text("Blocked · t.json")
    page.get_by_label("Block at").select_option("high")
    expect(outcome(page)).to_contain_text("Clean")


def test_several_traces_and_a_missing_input_are_asked_for_on_the_page(page, local):
    page.goto(f"{local.url}/#/playground")
    open_file(
        page, "runs.jsonl", {"id": "bad", "messages": CHAT}, {"id": "mute", "messages": CHAT[1:]}
    )
    expect(outcome(page)).to_contain_text("Blocked")
    page.get_by_label("several traces").select_option("mute")
    expect(outcome(page)).to_contain_text("Unchecked")
    expect(page.locator("main")).not_to_contain_text("--")
    page.get_by_label("The run’s input").fill("The budget is $50k."), button(page, "Check").click()
    expect(outcome(page)).to_contain_text("Clean")
