import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from handrail import Reviewer, Scope, audit
from tests.web.browsing import button, downloaded, show, sign, sign_in
from tests.web.serving import OPS, served

pytestmark = pytest.mark.browser


def tab_to(page, name):
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == name:
            return
    pytest.fail(f"Tab never reached {name}")


def test_a_reviewer_resets_a_freeze_and_approves_a_call_that_then_runs(page, start, key_file):
    server, paid, sent = start(), [], []
    page.on("request", lambda request: sent.append(f"{request.url} {request.post_data}"))
    sign_in(page, server, "reviewer")
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()

    session = server.guard.session("budget")
    session.source("🧾 The budget is $5k.", label="Budget")
    session.handoff("writer", "🧾🧾 The budget is $50,000.")
    page.get_by_role("link", name="Sessions").click()
    page.get_by_role("link", name=re.compile("Frozen budget")).click()
    expect(page.locator("mark")).to_have_text(["$5k", "$50,000"])
    expect(page.get_by_text("Hash chain verified")).to_be_visible()
    button(page, "Reset…").click()
    sign(page, "Sign and reset", key_file)
    expect(page.get_by_text("set aside", exact=True)).to_be_visible()

    call = session.propose("support", "refund", {"amount": 5000})
    page.get_by_role("link", name="Queue").click()
    page.get_by_role("link", name="refund").click()
    button(page, "Approve…").click()
    assert call.held
    sign(page, "Sign and approve")
    assert call.wait(60).reason == "approved"
    call.run(lambda amount: paid.append(amount) or "Paid.")
    expect(page.get_by_role("option").last).to_contain_text("Paid.")

    assert paid == [5000]
    assert {name for entry in session.entries() for name in entry.header.reviewers} == {"ops"}
    assert all(request.startswith(server.url) for request in sent)
    assert key_file.read_text().splitlines()[1] not in str(sent)


def test_the_queue_is_worked_through_by_keyboard_alone(page, local, key_file):
    first, second = local.story().held(), local.story().held()
    linked = urlencode({"key": key_file.read_text().splitlines()[1]})
    page.goto(f"{local.url}/#/?{linked}")
    expect(page.locator("a.row")).to_have_count(2)
    assert "key=" not in page.url
    for key in ("j", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("listbox")).to_be_focused()
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("option", selected=True)).to_contain_text("Refund $840")
    page.keyboard.press("ArrowRight")

    page.keyboard.press("a")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Enter")
    assert first.call("c", "refund", {"amount": 840})["verdict"] == "hold"
    tab_to(page, "Sign and approve"), page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)

    page.keyboard.press("n")
    expect(page.get_by_role("heading", level=1)).to_have_text(second.id)
    page.keyboard.press("r")
    page.get_by_label("Note").type("Not this one")
    tab_to(page, "Sign and reject"), page.keyboard.press("Enter")
    assert first.call("c", "refund", {"amount": 840}, wait=60)["reason"] == "approved"
    assert "Not this one" in second.call("c", "refund", {"amount": 840}, wait=60)["message"]


def test_markup_escapes_and_bidirectional_controls_show_as_text(page, local, key_file):
    odd = '<img src=x onerror="document.title=1">\x1b[2J\u202egnp.exe\u200b'
    story = local.story(odd)
    story.source(odd, label=odd, guardrail=odd)
    story.handoff("b", odd, agent_id=odd)
    input = {odd: odd, "id": 9007199254740993, "to": "pаypal"}
    story.call("c", f"refund{odd}", input, "b", agent_id=odd, server=odd, idempotency_key=odd)

    def shows_only_text(place):
        expect(place).to_contain_text('<img src=x onerror="document.title=1">U+001B[2JU+202E')
        assert not re.search("[\x1b\u202e\u200b]", page.locator("body").inner_text() + page.title())
        expect(page.locator("main img, dialog img")).to_have_count(0)

    for view in ("#/", "#/sessions"):
        page.goto(f"{local.url}/{view}")
        shows_only_text(page.locator("a.row"))
    show(page, story)
    for row in range(3):
        page.get_by_role("option").nth(row).click()
        shows_only_text(page.locator(".inspector"))
    button(page, "Approve…").click()
    dialog = page.get_by_role("dialog")
    shows_only_text(dialog)
    for said in ("9007199254740993", "hidden characters", "different alphabets"):
        expect(dialog).to_contain_text(said)
    sign(page, "Sign and approve", key_file)
    shows_only_text(page.locator(".inspector:has-text('Approved')"))


def test_a_page_of_another_site_cannot_approve_even_with_a_valid_token(page, local, tmp_path):
    story = local.story().held()
    token = OPS.approve(Scope(story.id, "refund", {"amount": 840}))
    event = json.dumps({"type": "approval", "session_id": story.id, "id": "x", "token": token})
    (tmp_path / "index.html").write_text(
        f"<form method=post enctype=text/plain action={local.url}/api/events>"
        f"""<input name='{event[:-1]}, "pad": "' value='"}}'><button>Send</button></form>"""
    )
    send = "([url, init]) => fetch(url, init).then(() => 'sent', () => 'stopped')"
    init = {"method": "POST", "body": event, "headers": {"Content-Type": "application/json"}}
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, args=[0.02], daemon=True).start()
        page.goto(f"http://localhost:{other.server_port}/")
        assert page.evaluate(send, [f"{local.url}/api/events", init]) == "stopped"
        button(page, "Send").click()
        expect(page.locator("body")).to_contain_text("cross_site")
        other.shutdown()
    assert story.call("c", "refund", {"amount": 840})["verdict"] == "hold"


def test_a_key_that_the_policy_lacks_is_refused_and_a_listed_one_freezes(page, local, tmp_path):
    story = local.story().held()
    Reviewer.generate().save(tmp_path / "stranger.key")
    OPS.save(tmp_path / "ops.key")
    saved_on_windows = (tmp_path / "ops.key").read_text()
    (tmp_path / "ops.key").write_text(saved_on_windows, encoding="utf-8-sig", newline="\r\n")
    show(page, story)
    button(page, "Approve…").click()
    sign(page, "Sign and approve", tmp_path / "stranger.key")
    expect(page.get_by_role("alert")).to_contain_text("not among the policy's reviewers")
    page.reload()
    button(page, "Freeze…").click()
    sign(page, "Sign and freeze", tmp_path / "ops.key")
    expect(page.locator(".callout.danger")).to_contain_text("ops froze the session")


def test_an_auditor_exports_but_is_offered_no_order_and_an_agent_is_kept_out(page, start):
    server = start()
    story = server.story().frozen()
    sign_in(page, server, "agent")
    expect(page.get_by_role("alert")).to_contain_text("cannot open the console")
    sign_in(page, server, "auditor")
    page.get_by_role("link", name=story.id).click()
    button(page, "Export…").click()
    assert audit.verify(downloaded(page, "Download JSON")).ok
    expect(button(page, "Reset…")).to_have_count(0)


def test_the_playground_judges_its_examples_pasted_stages_and_files(page, local, tmp_path):
    page.goto(f"{local.url}/#/playground")
    outcome = page.locator(".result > :first-child")
    expect(outcome).to_contain_text("Blocked")
    for example, word in [("A faithful summary", "Clean"), ("A hedge is lost", "Blocked")]:
        button(page, example).click()
        expect(outcome).to_contain_text(word)
    button(page, "Blank").click()
    page.get_by_label("Source: text").fill("There are 9 crates.")
    page.get_by_label("Handoff 1: text").fill("There are 90 crates.")
    page.keyboard.press("Control+Enter")
    expect(page.locator("mark").last).to_contain_text("90")
    saved = downloaded(page, "Save as a trace")
    page.get_by_label("Handoff 1: text").fill("There are 9 crates.")
    expect(page.get_by_text("Edited since the check")).to_be_visible()
    button(page, "Check").click()
    expect(outcome).to_contain_text("Clean")

    page.locator("[type=file]").set_input_files(saved)
    expect(outcome).to_contain_text("Blocked")
    (tmp_path / "broken.json").write_text('{"stages": [')
    page.locator("[type=file]").set_input_files(tmp_path / "broken.json")
    expect(outcome).to_contain_text("broken.json: line 1, column 13")
    (tmp_path / "empty.json").write_text('{"resourceSpans": []}')
    page.locator("[type=file]").set_input_files(tmp_path / "empty.json")
    expect(outcome).to_contain_text("Unchecked")


def test_no_view_is_wider_than_a_phone_even_with_200_events(page, local):
    story = local.story("long-" * 25).held(input={"text": "x" * 500})
    for number in range(198):
        story.handoff(f"h{number}", "Noted.", f"h{number // 2 - 1}" if number > 1 else "a")
    page.set_viewport_size({"width": 360, "height": 740})
    views = {
        "#/": "a.row",
        "#/sessions": "a.listed",
        "#/playground": ".result mark",
        "#/labels": ".empty",
        f"#/session?id={story.id}": "#event-199",
        "docs": "#submit_event",
    }
    for view, landmark in views.items():
        page.goto(f"{local.url}/{view}")
        expect(page.locator(landmark).first).to_be_attached()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_the_console_says_when_it_is_no_longer_live(page):
    with served(keys=None) as server:
        page.goto(server.url)
        expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    expect(page.get_by_text("Not live")).to_be_visible()
