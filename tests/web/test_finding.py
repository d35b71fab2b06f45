"""Searching the whole ledger, and starting from the index."""

import pytest
from playwright.sync_api import expect

from handrail.web import stored_ledger
from tests.web.browsing import button
from tests.web.serving import POLICY, until


def listed(server, key="auditor", **query):
    answer = server.client(key).get("/api/sessions", params=query)
    return answer.is_success and sorted(each["session_id"] for each in answer.json()["sessions"])


def test_filters_find_only_the_sessions_that_a_key_may_see(start):
    server = start()
    server.story("acme/1").held(), server.story("other").held(), server.story("acme/2").frozen()
    assert listed(server, tool="refund", text="a-17") == ["acme/1", "other"]
    assert listed(server, "acme-auditor", tool="refund", after="1h") == ["acme/1"]
    assert listed(server, verdict="freeze", agent="writer") == ["acme/2"]
    refusal = server.client("auditor").get("/api/sessions", params={"after": "yesterday"})
    assert (refusal.status_code, "is not a time" in refusal.text) == (400, True)


@pytest.mark.stream
def test_a_server_starts_with_what_waits_and_the_latest_and_fetches_the_rest(
    start_stack, start, monkeypatch
):
    stack = start_stack(POLICY)
    first = start(brokers=stack.connection)
    first.story("held").held(), first.story("frozen").frozen()
    for name in ("old", "idle", "latest"):
        first.story(name).source(f"The {name} budget is $5k.")
    monkeypatch.setattr(stored_ledger, "RECENT_SESSIONS", 1)
    server = start(brokers=stack.connection)
    assert until(lambda: listed(server)) == ["frozen", "held", "latest"]
    queue = server.client("reviewer").get("/api/queue").json()
    assert (queue["held_calls"][0]["preview"], queue["freezes_total"]) == ('{"amount":840}', 1)
    assert listed(server, text="OLD budget") == ["old"]

    server.story("idle").handoff("b", "The budget is $50,000.")
    until(lambda: server.client("reviewer").get("/api/queue").json()["freezes_total"] == 2)
    assert "idle budget" in str(server.story("idle").view(2))
    assert "old budget" in str(server.story("old").view(1))
    server.story("old").erase()
    until(lambda: "old budget" not in server.story("old").read().text)
    assert listed(server, text="old budget") == listed(server, only="damaged") == []


@pytest.mark.browser
def test_the_console_finds_sessions_and_keeps_the_search_in_its_address(page, local):
    local.story("refunding").held(), local.story("drifting").frozen()
    page.goto(f"{local.url}/#/sessions")
    rows = page.locator(".listed .what")
    expect(rows).to_have_count(2)
    page.get_by_text("Find in the whole ledger").click()
    page.get_by_label("Text anywhere").fill("a-17"), page.get_by_label("Tool").fill("refund")
    button(page, "Find").click()
    expect(rows).to_have_text(["refunding"])
    page.reload()
    expect(rows).to_have_text(["refunding"])
    page.get_by_label("Verdict").select_option("freeze"), button(page, "Find").click()
    expect(page.get_by_text("No session matches")).to_be_visible()
    button(page, "Clear").click()
    expect(rows).to_have_count(2)
