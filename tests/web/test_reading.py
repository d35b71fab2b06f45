import json
from random import Random

import pytest

from handrail import Guard, Policy, audit
from handrail.core.session import SessionState
from handrail.web.entry_cache import EntryCache
from handrail.web.overview import Overview
from handrail.web.session_view import view_of
from handrail.web.subscriptions import Subscriptions
from tests.audit.ledgers import random_story
from tests.web.serving import FINANCE, KEYS, OPS, POLICY, until


def standings(view):
    return {event["id"]: event["standing"] for event in view["events"]}


def queued(server, story):
    queue = server.client("reviewer").get("/api/queue").json()
    waiting = queue["held_calls"] + queue["freezes"] + queue["in_doubt"]
    return [each["event_id"] for each in waiting if each["session_id"] == story.id]


def test_a_session_shows_its_first_break_and_only_the_branch_behind_it(story):
    story.source()
    story.handoff("sound", "The budget is $5,000.")
    story.handoff("after", "Noted.", "broken")
    story.handoff("broken", "The budget is $50,000.")
    view = story.view(5)
    assert (view["state"], view["freeze"]["event_id"]) == ("frozen", "broken")
    assert list(standings(view).items()) == [
        ("a", "verified"),
        ("sound", "verified"),
        ("broken", "first_break"),
        ("after", "contaminated"),
    ]
    assert list(standings(story.read(event_id="after").json())) == ["a", "broken", "after"]


def test_three_held_calls_leave_the_queue_separately(server, story):
    story.source()
    for number in (1, 2, 3):
        story.call(f"c{number}", "refund", {"amount": number})
    story.approve("refund", {"amount": 2})
    story.view(6)
    assert queued(server, story) == ["c1", "c3"]
    story.order("freeze", OPS.freeze(story.id))
    assert until(lambda: [id[:5] for id in queued(server, story)] == ["order"])


@pytest.mark.parametrize("type", ["tool_result", "tool_start"])
def test_a_call_that_its_host_gave_up_leaves_both_the_queue_and_pending(server, story, type):
    result = {"output": "not run", "is_error": True} if type == "tool_result" else {}
    story.held().send(type, "r", call_id="c", **result)
    story.view(3)
    assert queued(server, story) == server.guard.pending(story.id).calls == []


def test_an_unknown_outcome_is_in_doubt_at_once(server, story):
    story.held(idempotency_key=story.id).approve("refund", {"amount": 840})
    story.call("c", "refund", {"amount": 840}, idempotency_key=story.id, wait=60)
    sent = story.send("tool_result", "r", call_id="c", output="timed out", outcome_unknown=True)
    assert story.view(sent["seq"] + 1)["events"][1]["status"] == "in_doubt"
    assert (
        queued(server, story)
        == [call.call_id for call in server.guard.pending(story.id).in_doubt]
        == ["c"]
    )


def test_the_queue_shows_a_reviewer_only_what_they_may_decide(start):
    rules = (
        '[tools.payroll]\nside_effect = true\napprovers = ["finance"]\n[orders]\nreset = ["ops"]'
    )
    keys = '[keys.ops]\nrole = "reviewer"\nsecret = "ops-0123456789abcdef"'
    server = start(POLICY + rules, keys=KEYS + keys)
    server.story().held("payroll"), server.story().frozen().view(2)

    def counts(key="reviewer", **query):
        queue = server.client(key).get("/api/queue", params=query).json()
        return queue["held_calls_total"], queue["freezes_total"], queue["for_others"]

    assert counts("ops") == counts(reviewer="ops") == (0, 1, 1)
    assert counts(reviewer=FINANCE.public_key) == (1, 0, 1)
    assert counts() == counts("ops", everyone=True) == (1, 1, 0)


@pytest.mark.parametrize("seed", range(10))
def test_updates_added_to_an_earlier_view_give_the_whole_view(seed, monkeypatch):
    entries = random_story(Random(seed)).entries
    monkeypatch.setattr("handrail.web.session_view.now_ms", lambda: entries[0].header.time)
    events, head = {}, None
    for length in range(1, len(entries) + 1, 1 + seed % 3):
        update = view_of(entries[:length], after=head)
        events, head = events | {event.id: event for event in update.events}, update.head
        assert events == {event.id: event for event in view_of(entries[:length]).events}
        fold = SessionState("random", entries[:length])
        assert {id for id, event in events.items() if event.discarded} == {
            id for id, node in fold.lineage.nodes.items() if node.discarded
        }
        for id, event in events.items():
            if event.quorum:
                signers = fold.approvals.signers(
                    fold.lineage.nodes[id], fold.policy, entries[0].header.time
                )
                assert list(event.quorum.approved_by) == signers


def test_a_call_in_doubt_is_queued_until_it_reports_or_is_settled(server):
    late, settled = server.story().leased(), server.story().leased()
    assert until(lambda: queued(server, late) == queued(server, settled) == ["c"])
    assert server.client("acme-reviewer").get("/api/queue").json()["in_doubt"] == []
    late.send("tool_result", "r", call_id="c", output="deployed")
    settled.order("settle", OPS.settle(settled.id, "c", None))
    assert until(lambda: queued(server, late) == queued(server, settled) == [])


def test_a_quorum_shows_who_has_approved(story):
    story.held("wire").approve("wire", {"amount": 840})
    assert story.view(3)["events"][1]["quorum"] == {
        "needed": 2,
        "approved_by": ["ops"],
        "approvers": ["finance", "ops"],
    }


def test_sessions_are_found_by_id_source_and_state(server):
    server.story("needle/ü?&=#").frozen().view(2)

    def found(**query):
        answer = server.client("auditor").get("/api/sessions", params=query)
        return [each["session_id"] for each in answer.json()["sessions"]]

    assert found(search="NEEDLE") == found(search="needle", state="frozen") == ["needle/ü?&=#"]
    assert found(search="$5k", limit=1) == ["needle/ü?&=#"]
    assert found(search="needle", state="open") == []


def test_an_unchanged_session_gets_304_and_a_changed_one_does_not(server, story):
    story.source(), story.view(1)
    asking = {
        "params": {"session_id": story.id},
        "headers": {"If-None-Match": story.read().headers["ETag"]},
    }
    assert server.client("auditor").get("/api/session", **asking).status_code == 304
    story.handoff("b", "The budget is $5,000."), story.view(2)
    assert server.client("auditor").get("/api/session", **asking).status_code == 200


@pytest.mark.parametrize("route", ["session", "verification", "export"])
def test_what_the_ledger_lacks_gets_404(story, route):
    assert story.read(route).status_code == 404
    story.source(), story.view(1)
    assert route == "verification" or story.read(route, event_id="none").status_code == 404


@pytest.mark.parametrize("redact", [False, True])
def test_an_export_verifies_offline(story, tmp_path, redact):
    exported = story.frozen().read("export", redact=redact)
    (tmp_path / "export.json").write_bytes(exported.content)
    assert audit.verify(tmp_path / "export.json").ok
    assert ("$50,000" in exported.text) is not redact


def test_a_pdf_is_exported(story):
    assert story.frozen().read("export", format="pdf").content.startswith(b"%PDF")


def test_a_misspelt_or_repeated_parameter_is_refused_not_ignored(server, story):
    assert story.frozen().read("export", redacted=True).status_code == 400
    assert story.read("export", redact=[True, False]).status_code == 400


def test_verification_reads_the_stored_ledger_and_not_the_servers_copy(start, tmp_path):
    ledger = tmp_path / "ledger.jsonl"
    story = start(ledger=ledger).story().frozen()
    assert story.view(2) and story.read("verification").json()["ok"]
    with ledger.open("r+b") as file:
        edited = file.read().replace(b"$50,000", b"$ 5,000")
        file.seek(0), file.write(edited)
    outcome = story.read("verification").json()
    assert (outcome["ok"], outcome["faults"][0]["seq"]) == (False, 1)


def test_a_session_that_has_left_memory_is_read_from_the_ledger(start, monkeypatch):
    monkeypatch.setattr("handrail.web.ledger_view.EntryCache", lambda: EntryCache(kept_bytes=0))
    assert start().story().frozen().view(2)["state"] == "frozen"


def test_a_server_that_has_lost_its_ledger_says_so_rather_than_show_an_empty_queue(start):
    server = start()
    server.story().held().view(2)
    server.guard.close()
    assert until(lambda: server.client().get("/api/health").status_code == 503)
    answer = server.client("reviewer").get("/api/queue")
    assert (answer.status_code, answer.json()["error"]) == (503, "unavailable")


def follow(client, **request):
    with client.stream("GET", "/api/decisions", **request) as answer:
        lines = answer.iter_lines()
        yield next(lines)
        yield from (json.loads(line[5:]) for line in lines if line.startswith("data:"))


def test_one_sessions_stream_gives_its_past_and_then_what_is_new(server, story):
    story.source()
    stream = follow(server.client("agent"), params={"session_id": story.id})
    next(stream)
    assert next(stream)["event_id"] == "a"
    server.story().source(), story.handoff("b", "The budget is $50,000.")
    assert next(stream)["verdict"] == "freeze"
    stream.close()


def test_a_stream_resumes_after_its_last_event_id(server, story):
    story.frozen()
    asking = {"params": {"session_id": story.id}, "headers": {"Last-Event-ID": "0"}}
    stream = follow(server.client("agent"), **asking)
    next(stream)
    assert next(stream)["seq"] == 1
    stream.close()


def test_the_stream_of_all_sessions_keeps_to_the_keys_prefix(server):
    stream = follow(server.client("acme-agent"))
    next(stream)
    server.story().source(), server.story("acme/followed").source()
    assert next(stream)["session_id"] == "acme/followed"
    stream.close()


@pytest.fixture(scope="module")
def ledger():
    """A held call, and then ten quiet sessions."""
    with Guard(Policy(POLICY)) as guard:
        session = guard.session("held")
        session.source("Refund $840.")
        call = session.propose("support", "refund", {"amount": 840})
        for number in range(10):
            guard.session(f"quiet-{number}").source("Hello.")
        assert call.held
        return guard.entries()


async def test_a_reader_that_falls_behind_is_ended_and_never_given_a_gap(ledger):
    subscriptions = Subscriptions(backlog=3)
    with subscriptions.open(None, bool) as slow, subscriptions.open(None, "held".__eq__) as fine:
        for entry in ledger:
            subscriptions.publish(entry)
        assert (await slow.next(), await fine.next()) == (None, ledger[0])


def test_quiet_sessions_do_not_push_a_held_call_out_of_the_queue(ledger):
    overview = Overview(kept=3)
    assert all(map(overview.add, ledger)) and not overview.add(ledger[-1])
    assert overview.sessions("", "", None, 100).total == 3
    assert overview.queue("", 100, Policy(POLICY)).held_calls_total == 1
    assert overview.may_hold("held")


def test_memory_holds_whole_sessions_only_and_the_newest_first(ledger):
    recent = EntryCache(kept_bytes=10_000)
    for entry in [*ledger, ledger[1]]:
        recent.add(entry)
    assert (recent.get("held"), recent.get("quiet-9")) == ([], ledger[-1:])
