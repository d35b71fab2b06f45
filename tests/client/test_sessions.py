import pytest

from handrail import HandrailError, Refused, Undecided
from tests.client.world import OPS, ORDER, Gate, unique, until


def parents(session):
    return {
        entry.header.event_id: {link.id for link in entry.header.parents}
        for entry in session.entries()
    }


def test_a_changed_figure_freezes_until_a_signed_reset_that_erases_nothing(guard):
    session = guard.session()
    session.source("The budget is $5k.", label="Budget", guardrail="Never publish a draft.")
    assert session.handoff("planner", "The budget is $5,000.").verdict == "allow"
    decision = session.handoff("writer", "The budget is $50,000.")
    assert decision.verdict == "freeze" and session.frozen
    packet = session.recovery
    assert packet.last_verified_text == session.text == "The budget is $5,000."
    assert packet.rejected_text == "The budget is $50,000."
    assert packet.guardrail == "Never publish a draft."
    assert session.propose("writer", "lookup").decision.reason == "session_frozen"
    with pytest.raises(Refused, match="frozen"):
        session.run_agent("editor", lambda turn: pytest.fail("it ran"))

    assert guard.present(OPS.reset(session.freeze)).verdict == "allow"
    assert not session.frozen and session.recovery is None
    assert session.handoff("writer", "The budget is $5k.").verdict == "allow"
    assert decision.entry_hash in [entry.hash for entry in session.entries()]


def test_a_handoff_follows_the_last_text_and_the_results_since(session):
    first = session.handoff("clerk", ORDER)
    call = session.propose("clerk", "lookup")
    call.start()
    result = call.report("Shipping cost $6.10.")
    second = session.handoff("writer", "Order 17 cost $84.20. Shipping cost $6.10.")
    assert second.verdict == "allow"
    found = parents(session)
    assert found[first.event_id] == set(session.sources)
    assert found[call.id] == {first.event_id}
    assert found[second.event_id] == {first.event_id, result.event_id}


def test_a_merge_is_checked_part_by_part_and_a_claim_hides_nothing(guard):
    session = guard.session()
    north, south = session.source("North sold 40 crates."), session.source("South sold 60 crates.")
    claims = {north: "North sold 40 crates.", south.event_id: "South sold 60 crates."}
    merged = session.handoff("sum", "North sold 40 crates. South sold 60 crates.", claims=claims)
    assert merged.verdict == "allow"
    text, claim = "North sold 4000 crates.", {north: "North sold 40 crates."}
    assert session.handoff("sum", text, parents=[north], claims=claim).reason == "invalid_claim"


def test_a_sequence_stops_at_the_first_refusal_and_names_its_agent(guard, session):
    heard, seen = [], []
    guard.listen(heard.append)

    async def careful(turn):
        seen.append((turn.agent_id, turn.text))
        return "The order cost $84.20."

    run = session.run_sequence(
        {
            "careful": careful,
            "careless": lambda turn: turn.text.replace("84.20", "842.00"),
            "never": lambda turn: pytest.fail("it ran"),
        }
    )
    assert (run.completed, run.stopped_by) == (False, "careless")
    assert run.text == "The order cost $84.20." and seen == [("careful", ORDER)]
    assert [notice.kind for notice in heard] == ["agent_started", "handoff"] * 2 + [
        "sequence_ended"
    ]
    assert [notice.seq for notice in heard] == list(range(5))


def test_an_agent_that_fails_is_reported_and_leaves_the_session_usable(guard, session):
    heard = []
    stop = guard.listen(heard.append)
    guard.listen(lambda notice: 1 / 0)
    with pytest.raises(HandrailError, match="must return text, not NoneType"):
        session.run_agent("mute", lambda turn: None)
    stop()
    assert session.run_sequence([("echo", lambda turn: turn.text)]).completed
    assert [notice.kind for notice in heard] == ["agent_started", "agent_failed"]
    guard.listen(lambda notice: 1 / 0, raise_errors=True)
    with pytest.raises(ZeroDivisionError):
        session.handoff("echo", ORDER)


def test_overlapping_handoffs_are_rejected_even_through_another_handle(guard, session, background):
    agent = Gate(ORDER)
    running = background(session.run_agent, "slow", agent)
    assert agent.entered.wait(120)
    with pytest.raises(HandrailError, match="another handoff is under way"):
        guard.session(session.id).handoff("hasty", ORDER)
    agent.opened.set()
    assert running.result().verdict == "allow"


def test_a_named_handoff_repeats_its_decision_even_when_frozen_or_restarted(new_guard):
    guard = new_guard()
    session = guard.session(unique("ticket"))
    session.source(ORDER, id="order")
    first = session.handoff("clerk", ORDER, id="summary")
    session.handoff("writer", "Order 17 cost $842.00.")
    assert session.handoff("clerk", ORDER, id="summary") == first
    guard.close()

    session = new_guard().session(session.id)
    assert session.source(ORDER, id="order").seq == 0
    assert session.handoff("clerk", ORDER, id="summary") == first
    with pytest.raises(Undecided) as caught:
        session.handoff("clerk", "Something else.", id="summary")
    assert caught.value.cause == "id_conflict" and session.frozen


def test_what_another_producer_adds_is_followed_and_its_freeze_is_seen(guard, session):
    raw = {"type": "source", "session_id": session.id, "id": "fee", "text": "The fee is $9."}
    assert guard.submit(raw).verdict == "allow"
    assert session.handoff("clerk", "The fee is $9.").verdict == "allow"
    session.refresh()
    assert session.sources[-1] == "fee"
    guard.present(OPS.freeze(session.id))
    assert until(lambda: session.freeze).reason == "frozen_by_reviewer"


def test_bad_input_is_blocked_with_its_cause_and_freezes_nothing(session):
    deep = {}
    for _ in range(9):
        deep = {"a": deep}
    decisions = [
        session.handoff("clerk", " "),
        session.handoff("clerk", "x" * 60_001),
        session.handoff("", ORDER),
        session.handoff("clerk", "\ud800"),
        session.propose("clerk", "lookup", deep).decision,
        session.propose("clerk", "lookup", {"amount": float("nan")}).decision,
        session.propose("clerk", "lookup", '{"a": 1, "a": 2}').decision,
    ]
    assert [decision.reason for decision in decisions] == [
        *("blank_text", "over_limit", "invalid_event", "invalid_event"),
        *("over_limit", "invalid_event", "invalid_event"),
    ]
    circular = {}
    circular["self"] = circular
    for unwritable, cause in (({"a": {1}}, "set"), ({1: 2}, "key"), (circular, "circular")):
        with pytest.raises(HandrailError, match=cause):
            session.propose("clerk", "lookup", unwritable)
    assert session.close().verdict == "allow" and not session.frozen
    assert session.handoff("clerk", ORDER).reason == "session_closed"


def test_a_raw_event_can_be_left_held_and_its_decision_followed(guard):
    names = {"session_id": unique("raw"), "text": ORDER}
    child = names | {"type": "handoff", "id": "b", "parents": ["a"], "agent_id": "clerk"}
    feed = guard.follow_decisions()
    assert guard.submit(child, until="first").reason == "awaiting_parent"
    guard.submit(names | {"type": "source", "id": "a"})
    seen = []
    until(
        lambda: (
            seen.extend(d for d in feed.poll() if d.session_id == names["session_id"]) or seen[2:]
        )
    )
    feed.close()
    assert [(d.event_id, d.verdict) for d in seen] == [
        ("b", "hold"),
        ("a", "allow"),
        ("b", "allow"),
    ]
    assert guard.submit(child) == seen[2]


def test_a_closed_guard_fails_closed(guard, session):
    call = session.propose("clerk", "refund")
    guard.close()
    for attempt in (call.start, lambda: session.handoff("clerk", ORDER)):
        with pytest.raises(Undecided) as caught:
            attempt()
        assert caught.value.cause == "closed"


def test_a_dry_run_gives_a_handoffs_findings_and_changes_nothing(session):
    drifting = session.handoff("writer", "Order 17 cost $842.00.", dry_run=True)
    assert (drifting.reason, drifting.would_be.verdict) == ("dry_run", "freeze")
    assert "842.00" in drifting.findings[0].message
    assert session.handoff("writer", "It cost $84.20.", dry_run=True).would_be.verdict == "allow"
    assert (session.frozen, session.text) == (False, ORDER)
