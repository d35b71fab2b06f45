"""How a call ends, and what becomes of its key."""

import pytest

from handrail.core.envelopes import Granted, InDoubt
from tests.core.story import Story

POLICY = """
[tools.pay]
side_effect = true
access = "allow"
lock = "till"
[tools.wire]
side_effect = true
"""


def paying(policy=POLICY, **fields):
    story = Story(policy)
    story.source("Pay the invoice.")
    return story, story.grant(story.call("pay", idempotency_key="k", **fields))


def retry(story):
    return story.call("pay", idempotency_key="k")


def test_an_unknown_outcome_puts_the_key_in_doubt_at_once():
    story, call = paying()
    waiting = [retry(story) for _ in range(3)]
    assert story.result(call, "timed out", is_error=True, outcome_unknown=True).accepted
    assert story.told == ["doubt"]
    assert {story[each.event_id].reason for each in waiting} == {"in_doubt"}
    assert retry(story).reason == "in_doubt"
    story.assert_replays()


def test_an_unknown_outcome_is_no_evidence_and_no_success():
    story, call = paying()
    before = story.session.lineage.evidence
    story.result(call, "paid $900", outcome_unknown=True)
    assert story.session.lineage.evidence == before
    assert story.session.lineage.documents[-1].is_error
    assert not story.session.calls.actions["pay"].done


@pytest.mark.parametrize(
    ("found", "told", "then"),
    [("paid", "complete", "key_completed"), (None, "release", "awaiting_lease")],
)
def test_a_reviewer_may_settle_an_unknown_outcome_at_once(found, told, then):
    story, call = paying()
    story.result(call, "timed out", is_error=True, outcome_unknown=True)
    assert story.settle(call, found).accepted
    assert story.told == [told]
    assert retry(story).reason == then


def test_only_a_definite_result_may_follow_an_unknown_one():
    story, call = paying()
    story.result(call, "timed out", outcome_unknown=True)
    assert story.result(call, "again", outcome_unknown=True).reason == "result_recorded"
    assert story.result(call, "no", is_error=True, not_run=True).reason == "result_recorded"
    assert story.result(call, "paid").accepted
    assert retry(story).result == "paid"


@pytest.mark.parametrize("stop", [Story.freeze, lambda story: story.send("close")])
def test_a_start_refused_by_a_stop_gives_the_key_back(stop):
    story, call = paying()
    stop(story)
    assert story.start(call).reason in ("session_frozen", "session_closed")
    assert story.told == ["release"]
    story.assert_replays()


def test_a_call_whose_start_was_refused_cannot_start_after_the_reset_but_its_retry_can():
    story, call = paying()
    story.freeze()
    story.start(call)
    story.reset()
    assert story.start(call).reason == "allow_expired"
    assert story.grant(retry(story)).verdict == "allow"


def test_a_freeze_frees_no_key_of_a_call_that_may_be_running():
    story, call = paying()
    story.start(call)
    story.freeze()
    assert (story.start(call).reason, story.told) == ("already_started", [])

    story, call = paying(run_by="caller")
    story.freeze()
    assert (story.start(call).reason, story.told) == ("session_frozen", [])


def test_a_result_after_a_refused_start_still_completes_the_key():
    story, call = paying()
    story.freeze()
    story.start(call)
    story.result(call, "paid")
    assert story.told == ["complete"]
    story.reset()
    assert retry(story).result == "paid"


@pytest.mark.parametrize(
    ("fields", "told", "then"),
    [
        ({}, "complete", "key_completed"),
        ({"is_error": True}, "release", "awaiting_lease"),
        ({"outcome_unknown": True}, "doubt", "in_doubt"),
    ],
)
def test_a_result_over_the_size_limit_still_ends_its_call(fields, told, then):
    story, call = paying()
    assert story.result(call, "x" * 500_001, **fields).reason == "over_limit"
    assert story.told == [told]
    assert retry(story).reason == then
    story.assert_replays()


def test_a_shorter_result_may_follow_one_over_the_limit_but_cannot_undo_it():
    story, call = paying()
    story.result(call, "x" * 500_001)
    assert story.result(call, "failed", is_error=True).reason == "result_recorded"
    assert story.result(call, "paid").accepted
    assert retry(story).result == "paid"


def test_a_full_session_still_takes_the_ending_of_a_result_over_the_limit():
    story, call = paying(f"[limits]\nentries = 3\ntext_characters = 50\n{POLICY}")
    story.result(call, "x" * 51)
    assert story.told == ["complete"]


@pytest.mark.parametrize("fields", [{"not_run": True}, {}])
def test_giving_up_a_held_call_ends_it_at_once(fields):
    story = Story(POLICY)
    story.source()
    call = story.call("wire")
    assert story.result(call, "not run", is_error=True, **fields).accepted
    assert story[call.event_id].reason == "abandoned"
    story.assert_replays()


def test_a_call_can_be_given_up_before_it_arrives():
    story = Story(POLICY)
    story.source()
    story.send("tool_result", call_id="c", output="", is_error=True, not_run=True)
    story.call("wire", id="c")
    assert story["c"].reason == "abandoned"
    assert not story.session.holds.entries


def test_giving_up_a_call_that_is_asking_redis_releases_its_lease():
    story = Story(POLICY)
    story.source()
    story.result(story.call("pay"), "", is_error=True, not_run=True)
    assert story.told == ["release"]


def test_only_its_starter_may_say_that_a_started_call_was_not_run():
    story, call = paying()
    start = story.start(call)
    assert story.result(call, "", is_error=True, not_run=True).reason == "already_started"
    story.result(call, "", is_error=True, not_run=True, parents=[start.event_id])
    assert story.told == ["release"]


def test_a_call_that_was_never_run_counts_towards_no_cap():
    story = Story("[tools.pay]\nmax_total = { n = 5 }")
    story.source()
    story.result(story.call("pay", {"n": 5}), "", is_error=True, not_run=True)
    story.result(story.call("pay", {"n": 5}), "declined", is_error=True)
    assert [story.call("pay", {"n": n}).reason for n in (0, 1)] == ["accepted", "cap_exceeded"]


def test_tenants_share_no_lock_and_are_not_shown_each_others_sessions():
    story = Story(POLICY)
    story.source()
    calls = [story.call("pay", lock_scope=scope) for scope in ("a-", "b-", None)]
    assert len({story.lease_of(call).lock for call in calls}) == 3
    refusal = story.answer(calls[0], InDoubt("b-secret", "b-call"))
    assert refusal.reason == "in_doubt"
    assert "b-" not in refusal.message
    assert "b-secret" in story.answer(calls[2], InDoubt("b-secret", "b-call")).message
    story.assert_replays()


def test_a_waiter_learns_of_doubt_when_the_lease_of_a_later_holder_runs_out():
    story = Story(POLICY)
    story.source()
    first, second, third = (retry(story) for _ in range(3))
    story.answer(first, Granted(1, story.now + 1_000))
    assert story[second.event_id].expires_at == story.now + 1_000
    story.expire(story[second.event_id])
    assert [story[call.event_id].reason for call in (second, third)] == ["in_doubt"] * 2
