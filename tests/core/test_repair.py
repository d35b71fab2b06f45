"""Retries, drift-only shadow mode and dry runs of handoffs."""

from handrail.core.envelopes import Judged, JudgeFailed
from tests.core.story import Story

TOOLS = """
[tools.look]
[tools.pay]
side_effect = true
access = "allow"
"""
DRIFT = "The budget is $50,000."


def started(handoffs):
    story = Story(f"[handoffs]\n{handoffs}\n{TOOLS}")
    story.source("The budget is $5k.")
    return story


def test_drift_is_blocked_while_retries_last_and_then_freezes():
    story = started("retries = 2")
    first, second, third = (story.handoff(DRIFT) for _ in range(3))
    assert [d.verdict for d in (first, second, third)] == ["block", "block", "freeze"]
    assert (first.reason, first.frozen) == ("drift", False)
    assert first.findings
    assert first.recovery.last_verified_text == "The budget is $5k."
    assert not any("reset" in step for step in first.recovery.steps)
    story.assert_replays()


def test_an_agents_side_effects_wait_for_its_corrected_handoff():
    story = started("retries = 1")
    story.handoff(DRIFT)
    assert story.call("pay").reason == "drift_unresolved"
    assert story.call("look").accepted
    assert story.send("tool_call", agent_id="other", tool="pay", input={}).accepted
    story.send("handoff", agent_id="other", text="The budget is $5,000.")
    assert story.call("pay").reason == "drift_unresolved"
    story.handoff()
    assert story.call("pay").accepted
    assert story.handoff(DRIFT).verdict == "block"


def test_a_reset_gives_the_agent_its_retries_back():
    story = started("retries = 1")
    story.handoff(DRIFT)
    story.handoff(DRIFT)
    story.reset()
    assert story.call("pay").accepted
    assert story.handoff(DRIFT).verdict == "block"


def test_drift_only_shadow_mode_stops_no_handoff_and_keeps_the_tool_rules():
    story = started("shadow = true")
    drifted = story.handoff(DRIFT)
    assert (drifted.verdict, drifted.reason) == ("allow", "shadow")
    assert (drifted.would_be.verdict, drifted.would_be.reason) == ("freeze", "drift")
    assert drifted.findings
    assert story.call("pay").reason == "accepted"
    assert story.call("unknown").verdict == "block"


def test_in_drift_only_shadow_mode_a_judge_delays_no_call_and_its_failure_stops_nothing():
    story = started('shadow = true\nmode = "hybrid"')
    held = story.handoff()
    assert story.call("pay").accepted
    assert story.answer(held, JudgeFailed("down")).would_be.reason == "judge_failed"


def test_a_dry_run_reports_drift_and_changes_nothing():
    story = started("retries = 1")
    for _ in range(2):
        dry = story.handoff(DRIFT, dry_run=True)
        assert (dry.verdict, dry.reason, dry.would_be.verdict) == ("block", "dry_run", "block")
        assert dry.findings
    assert story.call("pay").accepted
    story.handoff(DRIFT)
    assert story.handoff(dry_run=True).would_be.verdict == "allow"
    assert story.handoff(DRIFT, dry_run=True).would_be.verdict == "freeze"
    assert story.call("pay").reason == "drift_unresolved"
    assert story.session.stages == 2
    story.assert_replays()


def test_a_dry_run_waits_for_the_judge_and_holds_up_no_side_effect():
    story = started('mode = "hybrid"')
    held = story.handoff(dry_run=True)
    assert story.call("pay").accepted
    assert story.answer(held, Judged()).would_be.verdict == "allow"
