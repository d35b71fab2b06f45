import base64
import json

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.core.envelopes import Granted
from handrail.core.tokens import public_key_of
from tests.core.story import KEYS, START, Story

REFUND = {"amount": 84, "order": "A-17"}


def started(rule=""):
    story = Story(
        f"[tools.refund]\nside_effect = true\n{rule}\n[tools.other]\nside_effect = true\n"
    )
    story.source()
    return story


def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_an_approval_works_before_or_after_its_call_and_names_its_reviewer():
    story = started()
    story.approve("refund", REFUND)
    assert story.call("refund", {"order": "A-17", "amount": 84.0}).verdict == "allow"
    assert story.call("refund", REFUND, id="again").verdict == "hold"
    assert story.approve("refund", REFUND, by="finance").verdict == "allow"
    assert story["again"].verdict == "allow"
    assert story.entries[-1].header.reviewers == ("finance",)


def test_an_approval_may_name_the_held_call_as_its_parent():
    story = started()
    story.call("refund", REFUND, id="c")
    story.send("approval", token=story.token("approve", tool="refund", input=REFUND), parents=["c"])
    assert story["c"].verdict == "allow"


@pytest.mark.parametrize(
    "change",
    [
        {"by": "stranger"},
        {"by": "stranger", "reviewer": public_key_of(KEYS["ops"])},
        {"session_id": "s2"},
        {"deployment": "staging"},
        {"expires": START // 1000},
        {"format": 2},
        {"action": "reset"},
        {"tool": "other"},
        {"tool": "Refund"},
        {"server": "elsewhere"},
        {"call_id": "another"},
        {"input": {"amount": 8400, "order": "A-17"}},
        {"input": {"amount": "84", "order": "A-17"}},
        {"input": {}},
        {"input": None},
    ],
)
def test_a_token_for_anything_else_grants_nothing_and_ends_no_hold(change):
    story = started()
    held = story.call("refund", REFUND)
    claims = {"action": "approve", "tool": "refund", "input": REFUND} | change
    story.send("approval", token=story.token(**claims))
    assert story[held.event_id] == held


def test_an_altered_or_unsigned_token_is_blocked():
    story = started()
    token = story.token("approve", tool="other", input=REFUND)
    header, _, signature = token.split(".")
    claims = claims_of(token) | {"tool": "refund"}
    forgeries = [
        f"{header}.{encoded(claims)}.{signature}",
        f"{encoded({'alg': 'none'})}.{encoded(claims)}.",
        jwt.encode(claims, public_key_of(KEYS["ops"]), algorithm="HS256"),
        jwt.encode(claims | {"nbf": 2**40}, KEYS["ops"], algorithm="EdDSA"),
    ]
    assert {story.send("approval", token=forged).reason for forged in forgeries} == {
        "invalid_token"
    }


@given(st.text() | st.from_regex(r"[\w-]{0,40}\.[\w-]{0,40}\.[\w-]{0,40}", fullmatch=True))
def test_any_text_as_a_token_is_blocked(text):
    assert Story().send("approval", token=text).verdict == "block"


def test_a_replayed_token_grants_nothing():
    story = started()
    token = story.token("approve", tool="refund", input=REFUND)
    story.send("approval", token=token)
    assert story.call("refund", REFUND).verdict == "allow"
    assert story.send("approval", token=token).reason == "token_spent"
    assert story.call("refund", REFUND).verdict == "hold"


def test_a_token_that_expires_unspent_grants_nothing():
    story = started()
    story.approve("refund", REFUND)
    story.now += 900_000
    assert story.call("refund", REFUND).verdict == "hold"


def test_the_token_of_a_reviewer_who_has_since_been_removed_grants_nothing():
    story = started()
    story.approve("refund", REFUND)
    stranger = public_key_of(KEYS["stranger"])
    story.policy = story.policy.amended({"revision": 2, "reviewers": {"ops": stranger}})
    assert story.call("refund", REFUND).verdict == "hold"


def test_a_freeze_voids_tokens_from_before_it_and_during_it():
    story = started()
    tokens = [story.token("approve", tool="refund", input=REFUND) for _ in range(2)]
    story.send("approval", token=tokens[0])
    story.freeze()
    story.send("approval", token=tokens[1])
    story.reset()
    assert {story.send("approval", token=token).reason for token in tokens} == {"token_spent"}
    assert story.call("refund", REFUND).verdict == "hold"


def test_a_quorum_counts_distinct_keys():
    story = started("quorum = 2")
    story.call("refund", REFUND, id="c")
    story.approve("refund", REFUND)
    story.approve("refund", REFUND)
    assert story["c"].verdict == "hold"
    story.approve("refund", REFUND, by="finance")
    assert story.entries[-1].header.reviewers == ("finance", "ops")


def test_a_reviewer_who_approves_twice_before_the_quorum_has_approved_one_call():
    story = started("quorum = 2")
    story.call("refund", REFUND)
    for name in ("ops", "ops", "finance"):
        story.approve("refund", REFUND, by=name)
    assert story.call("refund", REFUND).verdict == "hold"


def test_a_refusal_wins_and_takes_the_approvals_with_it():
    story = started()
    story.approve("refund", REFUND)
    story.reject("refund", REFUND, by="finance", note="too much")
    refused = story.call("refund", REFUND)
    assert (refused.reason, refused.message) == (
        "rejected",
        'finance rejected this call: "too much"',
    )
    assert story.call("refund", REFUND).verdict == "hold"


def test_equal_held_calls_are_answered_separately():
    story = started()
    for name in "abc":
        story.call("refund", REFUND, id=name)
    story.approve("refund", REFUND, call_id="c")
    story.reject("refund", REFUND, call_id="a")
    assert [story[name].verdict for name in "abc"] == ["block", "hold", "allow"]


def test_one_approval_releases_one_of_two_equal_calls():
    story = started()
    for name in "ab":
        story.call("refund", REFUND, id=name)
    story.approve("refund", REFUND)
    assert [story[name].verdict for name in "ab"] == ["allow", "hold"]


def test_a_held_call_times_out():
    story = started()
    assert story.expire(story.call("refund", REFUND)).reason == "approval_timeout"


def test_every_check_runs_again_when_the_approval_comes():
    story = started()
    story.call("refund", REFUND, id="c")
    story.policy = story.policy.amended({"revision": 2, "tools": {"refund": {"access": "deny"}}})
    story.approve("refund", REFUND)
    assert story["c"].reason == "tool_denied"


def reviewed(story, action, **fields):
    return story.send("approval", token=story.token(action, tool="refund", input=REFUND), **fields)


def test_a_refusal_that_names_its_call_stops_it_while_it_waits_for_a_lease():
    story = started()
    story.approve("refund", REFUND, by="finance")
    held = story.call("refund", REFUND, idempotency_key="k")
    reviewed(story, "reject", parents=[held.event_id])
    assert story.answer(held, Granted(1, START + 60_000)).reason == "rejected"


def test_a_refusal_that_names_its_call_stops_it_while_it_waits_for_a_parent():
    story = started('access = "allow"')
    story.call("refund", REFUND, id="call", parents=["late"])
    reviewed(story, "reject", parents=["call"])
    story.source(id="late")
    assert story["call"].reason == "rejected"


def test_the_evidence_behind_a_held_call_lies_behind_its_approval():
    story = started()
    approval = reviewed(story, "approve", parents=[story.call("refund", REFUND).event_id])
    assert story.handoff(parents=[approval.event_id]).verdict == "allow"


def test_a_call_may_follow_an_approval_that_overtook_the_source():
    story = Story("[tools.refund]\nside_effect = true\n")
    approval = story.approve("refund", REFUND)
    story.source()
    assert story.call("refund", REFUND, parents=[approval.event_id]).reason == "approved"


@pytest.mark.parametrize(
    ("parent", "before_the_freeze"), [("ghost", True), ("ghost", False), ("call", False)]
)
def test_a_freeze_voids_a_token_whatever_parent_its_event_names(parent, before_the_freeze):
    story = started()
    story.call("refund", REFUND, id="call")
    token = story.token("approve", tool="refund", input=REFUND)
    steps = [story.freeze, lambda: story.send("approval", token=token, parents=[parent])]
    for take in reversed(steps) if before_the_freeze else steps:
        take()
    story.reset()
    assert story.send("approval", token=token).reason == "token_spent"


def test_a_token_may_keep_the_line_end_that_it_was_printed_with():
    story = started()
    story.send("approval", token=story.token("approve", tool="refund", input=REFUND) + "\r\n")
    assert story.call("refund", REFUND).reason == "approved"


def test_an_approval_says_how_far_the_quorum_is():
    story = started("quorum = 2")
    story.call("refund", REFUND)
    said = [story.approve("refund", REFUND, by=name).message for name in ("ops", "ops", "finance")]
    assert said == [
        'ops approves one call to "refund" (1 of 2 reviewers)',
        'ops approves one call to "refund" (1 of 2 reviewers)',
        'finance approves one call to "refund" (2 of 2 reviewers)',
    ]
