"""Erasure and archiving, as the fold sees them."""

import gc

import pytest
from msgspec.structs import replace

from handrail.core.envelopes import Archive, Sealed
from handrail.core.events import Invalid
from handrail.core.fold import DeadLetterCause, step
from handrail.core.forgetting import ContentMissing
from handrail.core.session import SessionState
from handrail.ledger.codecs import decode_envelope, encode_envelope
from tests.core.story import Story

MARKER = "4111-1111"
POLICY = """
[tools.pay]
side_effect = true
access = "allow"
deny_when = "history.exists(c, c.output == input)"
[tools.wire]
side_effect = true
"""


def busy(extra=""):
    story = Story(POLICY + extra)
    story.source(f"Card {MARKER}.", id="a", guardrail=f"Never say {MARKER}.")
    story.paid = story.grant(story.call("pay", {"card": MARKER}, idempotency_key=MARKER))
    story.result(story.paid, f"charged {MARKER}")
    story.call("pay")
    story.held = story.call("wire", {"card": MARKER})
    return story


def erase(story, id=None, **claims):
    return story.send("erase", id=id, token=story.token("erase", **claims))


def stripped(entries):
    """The entries as a store holds them after the erasure."""
    return [e if e.is_erasure or e.is_archival else e.without_content() for e in entries]


def texts_in(value):
    seen, pending = set(), [value]
    while pending:
        if isinstance(item := pending.pop(), str):
            yield item
        elif id(item) not in seen and not isinstance(item, type) and not callable(item):
            seen.add(id(item))
            pending += gc.get_referents(item)


def sealed(body):
    kind = body.event_type if isinstance(body, Invalid) else body.type
    return Sealed(session_id="s1", id=body.id, event_type=kind, key_id=b"k", ciphertext=b"x")


def test_an_erasure_ends_every_hold_and_leaves_no_content_in_memory():
    story = busy()
    assert any(MARKER in text for text in texts_in(story.session))
    assert erase(story, note="asked to").verdict == "allow"
    erasure, refusal = story.step.entries
    assert erasure.is_erasure
    assert story.told == ["erase"]
    assert (erasure.message, erasure.policy_text) == (
        'ops erased the session: "asked to"',
        story.policy.text,
    )
    assert erasure.salt not in {envelope.salt for envelope, _ in story.log}
    assert (refusal.header.event_id, refusal.header.reason) == (
        story.held.event_id,
        "session_closed",
    )
    assert not any(MARKER in text for text in texts_in([story.session, story.step.entries]))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("lost", [0, 1])
def test_a_worker_that_has_only_headers_writes_the_same_bytes(frozen, lost):
    story = busy()
    if frozen:
        story.freeze()
    erase(story)
    erased_at, written = len(story.log) - 1, len(story.entries) - (0 if frozen else lost)
    story.policy = story.policy.amended({"revision": 2})
    story.source(MARKER)
    story.send("tool_call", id="bad")
    story.source(id="a")
    assert story.step.refused.cause is DeadLetterCause.SESSION_ERASED
    assert {entry.header.frozen for entry in story.entries[written - 1 :]} == {frozen}

    session, again = SessionState("s1", stripped(story.entries[:written])), []
    for offset, (envelope, policy) in list(enumerate(story.log))[erased_at:]:
        unread = replace(envelope, body=sealed(envelope.body), salt="")
        again += step(session, unread, offset, policy, story.analyse).entries
    assert again == story.entries[written:]


def test_an_erasure_that_is_delivered_again_repeats_its_decision():
    story = busy()
    erase(story)
    assert story.submit(story.log[-1][0].body).repeated.is_erasure


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ('[retention]\nlegal_holds = ["s1"]', "legal_hold"),
        ('[orders]\nerase = ["finance"]', "not_authorized"),
    ],
)
def test_a_refused_erasure_changes_nothing(extra, reason):
    story = busy(extra)
    assert erase(story).reason == reason
    assert story.send("erase", token=story.token("freeze")).reason == "invalid_token"
    assert story.session.erasure is None
    assert not story[story.held.event_id].final
    story.assert_replays()


def test_a_full_and_closed_session_can_be_erased():
    story = Story("[limits]\nentries = 1\n")
    story.source()
    story.send("close")
    assert erase(story).verdict == "allow"
    story.source()
    assert story.step.refused.cause is DeadLetterCause.SESSION_FULL


def test_nothing_is_decided_for_a_session_whose_content_is_missing_with_no_erasure():
    story = busy()
    story.session = SessionState("s1", stripped(story.entries))
    with pytest.raises(ContentMissing):
        story.source()


def test_only_a_finished_session_is_archived():
    story = busy()
    running = story.grant(story.call("pay", idempotency_key="k"))
    assert not story.submit(Archive("s1")).entries
    story.send("close")
    story.result(running, outcome_unknown=True)
    assert not story.submit(Archive("s1")).entries
    story.settle(running)
    assert story.submit(Archive("s1")).entries[0].is_archival
    assert decode_envelope(encode_envelope(story.log[-1][0])) == story.log[-1][0]
    assert not story.submit(Archive("s1")).entries
    story.assert_replays()


@pytest.mark.parametrize("erased_first", [False, True])
def test_an_archived_session_goes_on_from_its_last_entries_alone(erased_first):
    story = busy('[retention]\nlegal_holds = ["s1"]')
    story.freeze()
    erase(story, id="refused")
    refused = story.log[-1][0].body
    story.policy = story.policy.amended({"retention": {"legal_holds": []}})
    story.send("close")
    if erased_first:
        erase(story)
    story.submit(Archive("s1"))
    kept = [e for e in story.entries if e.concerns_a_lease or e.is_erasure or e.is_archival]
    written, logged = len(story.entries), len(story.log)
    for send in (
        story.source,
        lambda: story.submit(refused),
        lambda: story.send("erase", id="a", token="x"),
    ):
        send()
        assert story.step.refused.cause is DeadLetterCause.SESSION_ARCHIVED
    erase(story)
    assert story.session.erasure is not None

    session, again = SessionState.after_archive("s1", kept), []
    for offset, (envelope, policy) in list(enumerate(story.log))[logged:]:
        again += step(session, envelope, offset, policy, story.analyse).entries
    assert again == story.entries[written:]
    assert all(entry.header.frozen for entry in again)
