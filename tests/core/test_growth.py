"""Twice the events cost about twice the entries, bytes and looks at a rule, never four times."""

import pytest
from msgspec.json import encode

from handrail.core import decide
from handrail.core.envelopes import Free, Judged
from handrail.core.limits import PARENTS
from tests.core.story import Story

POLICY = """
[tools.look]
[tools.pay]
side_effect = true
access = "allow"
[tools.wire]
side_effect = true
[tools.merge]
side_effect = true
quorum = 2
"""


def fail_in_turn(story, calls):
    for call in calls:
        assert story.grant(story[call.event_id]).verdict == "allow"
        story.result(call, "declined", is_error=True)


def calls_on_one_key(story, count):
    fail_in_turn(story, [story.call("pay", idempotency_key="k") for _ in range(count)])


def approved_calls_on_one_key(story, count):
    calls = [story.answer(story.call("wire", idempotency_key="k"), Free()) for _ in range(count)]
    for call in calls:
        if story[call.event_id].reason == "awaiting_lookup":
            story.answer(story[call.event_id], Free())
        story.approve("wire", {}, call_id=call.event_id)
        fail_in_turn(story, [call])


def refusals_beside_many_leaves(story, count):
    for _ in range(count):
        story.call("look", parents=["a"])
    for _ in range(count):
        assert story.call("unknown").verdict == "block"


def holds_beside_many_leaves(story, count):
    for _ in range(count):
        story.call("look", parents=["a"])
    for _ in range(count):
        assert story.call("wire").verdict == "hold"


def approvals_by_id(story, count):
    for call in reversed([story.call("wire") for _ in range(count)]):
        story.approve("wire", {}, call_id=call.event_id)
        assert story[call.event_id].reason == "approved"


def open_approvals_towards_a_quorum(story, count):
    calls = [story.call("merge") for _ in range(count)]
    for by in ("ops", "finance"):
        for _ in calls:
            story.approve("merge", {}, by=by)
    assert {story[call.event_id].reason for call in calls} == {"approved"}


def open_approvals_of_calls_with_keys(story, count):
    calls = [story.answer(story.call("wire", idempotency_key=f"{n}"), Free()) for n in range(count)]
    for call in calls:
        story.approve("wire", {})
        assert story.grant(story[call.event_id]).reason == "approved"


@pytest.mark.parametrize(
    "work",
    [
        calls_on_one_key,
        approved_calls_on_one_key,
        refusals_beside_many_leaves,
        holds_beside_many_leaves,
        approvals_by_id,
        open_approvals_towards_a_quorum,
        open_approvals_of_calls_with_keys,
    ],
)
def test_cost_is_linear(work, monkeypatch):
    looks, rules = [], decide.decide
    monkeypatch.setattr(decide, "decide", lambda *case: looks.append(1) or rules(*case))

    def cost(count):
        looks.clear()
        story = Story(POLICY)
        story.source(id="a")
        work(story, count)
        return len(story.entries), len(encode(story.entries)), len(looks)

    for small, large in zip(cost(30), cost(60), strict=True):
        assert large < 2.2 * small


def test_an_entry_links_to_a_bounded_number_of_leaves_and_later_ones_take_the_rest():
    story = Story(POLICY)
    story.source(id="a")
    for _ in range(PARENTS + 10):
        story.call("look", parents=["a"])
    story.call("look")
    story.call("look")
    assert [len(entry.header.parents) for entry in story.entries[-2:]] == [PARENTS, 11]


def test_a_held_handoff_keeps_the_evidence_and_claims_of_leaves_that_it_is_not_linked_to():
    story = Story('[handoffs]\nmode = "hybrid"')
    story.source("The budget is $5k.", id="a")
    for number in range(40):
        story.source(f"Note {number}.", parents=[])
    held = story.handoff("The budget is $5,000.", claims={"a": "The budget is $5,000."})
    assert story.answer(held, Judged()).verdict == "allow"
    lineage = story.session.lineage
    assert lineage.nodes[held.event_id].evidence == lineage.evidence
    story.assert_replays()
