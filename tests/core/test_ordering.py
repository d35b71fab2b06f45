from itertools import permutations

import pytest

from handrail.core import decide
from handrail.core.envelopes import Expired, Judged
from handrail.core.fold import DeadLetterCause
from tests.core.story import Story

TOOLS = '[tools.look]\n[tools.pay]\naccess = "approve"\n'


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_the_three_events_give_allow_freeze_and_block_in_any_order(order):
    story = Story("[tools.publish]\n")
    send = {
        "a": lambda: story.source(id="a"),
        "b": lambda: story.handoff("The budget is $50,000.", id="b", parents=["a"]),
        "c": lambda: story.call("publish", {"title": "Budget"}, id="c", parents=["b"]),
    }
    for name in order:
        send[name]()
    assert [story[name].verdict for name in "abc"] == ["allow", "freeze", "block"]


def test_an_event_whose_parent_never_comes_is_blocked_at_its_deadline():
    story = Story()
    held = story.handoff(parents=["ghost"])
    assert (held.verdict, held.expires_at) == ("hold", story.now + 30_000)
    assert story.expire(held).reason == "parent_missing"


def test_a_parent_that_comes_after_the_deadline_releases_nothing():
    story = Story()
    story.handoff(id="b", parents=["a"])
    story.now += 30_000
    story.source(id="a")
    assert story["b"].reason == "parent_missing"


def test_a_child_waits_as_long_as_its_parent_waits_for_a_reviewer():
    story = Story(TOOLS)
    story.source(id="a")
    child = story.call("look", id="child", parents=["pay"])
    story.call("pay", id="pay", parents=["a"])
    assert story.expire(child).expires_at == story["pay"].expires_at
    story.approve("pay", {})
    assert story["child"].verdict == "allow"


@pytest.mark.parametrize("order", list(permutations(["pay", "result", "report", "merge"])))
def test_every_descendant_waits_for_the_reviewer_in_any_order_of_arrival(order):
    story = Story(TOOLS)
    story.source(id="a")
    send = {
        "pay": lambda: story.call("pay", id="pay", parents=["a"]),
        "result": lambda: story.send("tool_result", id="result", call_id="pay", output="ok"),
        "report": lambda: story.handoff(id="report", parents=["result"]),
        "merge": lambda: story.handoff(id="merge", parents=["report", "result"]),
    }
    for name in order:
        send[name]()
    story.now += 60_000
    story.approve("pay", {})
    assert {story[name].verdict for name in order} == {"allow"}


@pytest.fixture
def looks(monkeypatch):
    """The events that the rules have been asked about."""
    asked, rules = [], decide.decide

    def counted(case, event):
        asked.append(event.id)
        return rules(case, event)

    monkeypatch.setattr(decide, "decide", counted)
    return asked


def test_a_merge_is_looked_at_again_only_when_its_last_parent_is_allowed(looks):
    story = Story()
    parents = [f"p{number}" for number in range(50)]
    story.handoff(id="merge", parents=parents)
    for parent in parents:
        story.source(id=parent)
    # On arrival, at the last parent, and with the analyser's answer.
    assert (story["merge"].verdict, looks.count("merge")) == ("allow", 3)


def test_a_merge_is_refused_as_soon_as_one_parent_is():
    story = Story()
    story.handoff(id="merge", parents=["ghost", "blank"])
    story.source(" ", id="blank")
    assert story["merge"].reason == "parent_refused"


def test_a_side_effect_is_looked_at_again_only_after_the_last_verdict(looks):
    story = Story(
        '[handoffs]\nmode = "semantic"\n[tools.go]\nside_effect = true\naccess = "allow"\n'
    )
    story.source()
    handoffs = [story.handoff() for _ in range(50)]
    story.call("go", id="go")
    for handoff in handoffs:
        story.answer(handoff, Judged())
    assert (story["go"].verdict, looks.count("go")) == ("allow", 2)


def test_a_cycle_of_parents_times_out():
    story = Story()
    story.handoff(id="a", parents=["b"])
    story.now += 5
    story.handoff(id="b", parents=["a"])
    story.expire(story.expire(story["a"]))
    assert [story[name].verdict for name in "ab"] == ["block", "block"]


def test_a_long_chain_sent_backwards_is_released_by_its_root():
    story = Story(TOOLS)
    for number in range(2_000, 0, -1):
        story.call("look", id=f"n{number}", parents=[f"n{number - 1}"])
    story.source(id="n0")
    assert len(story.step.entries) == 2_001
    assert story["n2000"].verdict == "allow"


def test_the_child_of_a_refused_event_is_refused():
    story = Story()
    story.source()
    refused = story.call("unknown")
    assert story.handoff(parents=[refused.event_id]).reason == "parent_refused"


def test_without_parents_an_event_follows_every_allowed_leaf():
    story = Story()
    story.source("The budget is $5k.", id="a")
    story.source("The fee is 3%.", id="b", parents=[])
    story.call("unknown")
    assert story.handoff("The budget is $5,000 and the fee is 3%.").verdict == "allow"
    assert [link.id for link in story.entries[-1].header.parents] == ["a", "b"]


def test_nothing_is_allowed_before_a_source():
    story = Story(TOOLS)
    assert (story.handoff().reason, story.call("look").reason) == ("no_source", "no_source")


def test_a_repeat_gets_the_same_decision_and_adds_no_entry():
    story = Story(TOOLS)
    story.source()
    story.call("look", {"a": 1, "b": 2}, id="c", timestamp=1)
    entry = story.entries[-1]
    story.now += 1_000
    story.call("look", {"b": 2.0, "a": 1}, id="c", timestamp=2, server=None, dry_run=False)
    assert (story.step.entries, story.step.repeated) == ([], entry)


def test_the_same_id_with_other_content_is_a_dead_letter():
    story = Story()
    first = story.source("one", id="a")
    assert story.source("two", id="a") == first
    assert story.step.refused.cause is DeadLetterCause.ID_CONFLICT
    assert story.step.entries == []


def test_only_the_first_answer_to_a_question_counts():
    story = Story()
    held = story.handoff(parents=["ghost"])
    story.expire(held)
    story.answer(held, Expired())
    assert story.step.entries == []


def test_a_close_blocks_what_is_held_and_all_that_follows_but_results():
    story = Story(TOOLS)
    story.source()
    running, held = story.call("look"), story.call("pay")
    assert story.send("close").verdict == "allow"
    assert story[held.event_id].reason == "session_closed"
    assert story.source().reason == story.handoff().reason == "session_closed"
    assert story.result(running).verdict == "allow"


def test_session_time_never_runs_backwards():
    story = Story()
    story.source()
    story.now -= 60_000
    story.handoff()
    assert story.entries[1].header.time == story.entries[0].header.time


def test_a_session_never_goes_back_to_a_lower_revision():
    story = Story('revision = 2\n[tools.look]\naccess = "deny"\n')
    story.source()
    story.policy = Story("revision = 1\n[tools.look]\n").policy
    assert story.call("look").reason == "tool_denied"
    story.policy = Story("revision = 3\n[tools.look]\n").policy
    assert story.call("look").verdict == "allow"
