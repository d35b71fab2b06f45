import pytest

from handrail.core.decide_texts import judge_request
from handrail.core.envelopes import Free, Judged, JudgeFailed
from handrail.core.findings import Finding, Severity, Span
from tests.core.story import Story

HYBRID = (
    '[handoffs]\nmode = "hybrid"\n[tools.look]\n[tools.pay]\nside_effect = true\naccess = "allow"\n'
)
OBJECTION = Finding("judge_objection", Severity.HIGH, "the source does not say so")


def frozen_story(policy="[tools.look]\n"):
    story = Story(policy)
    story.source(id="a", guardrail="Keep to the budget.")
    story.handoff(id="good")
    story.call("look", id="waiting", parents=["bad"])
    story.handoff("The budget is $50,000.", id="bad")
    return story


def test_a_freeze_quotes_both_figures_and_says_how_to_recover():
    decision = frozen_story()["bad"]
    finding, packet = decision.findings[0], decision.recovery
    assert (decision.verdict, decision.frozen) == ("freeze", True)
    assert "$50,000" in finding.claim.quote
    assert "$5" in finding.evidence.quote
    assert (packet.last_verified_id, packet.last_verified_text) == ("good", "The budget is $5,000.")
    assert (packet.rejected_text, packet.guardrail) == (
        "The budget is $50,000.",
        "Keep to the budget.",
    )
    assert packet.contaminated == ("bad", "waiting")
    assert (packet.retry_agent_id, packet.retry_parents) == ("writer", ("good",))


def test_a_frozen_session_blocks_handoffs_and_calls_until_a_signed_reset():
    story = frozen_story()
    assert story.handoff().reason == story.call("look").reason == "session_frozen"
    kept = list(story.entries)
    reset = story.reset(parents=["bad"])
    assert (reset.verdict, reset.frozen) == ("allow", False)
    assert story.handoff().verdict == "allow"
    assert story.handoff(parents=["bad"]).reason == "parent_discarded"
    assert story.entries[: len(kept)] == kept


def test_rejected_text_is_no_evidence_after_a_reset():
    story = frozen_story()
    story.reset()
    assert story.handoff("The budget is $50,000.").verdict == "freeze"


def test_a_reset_is_good_for_one_freeze_only():
    story = frozen_story()
    stale = story.token("reset", freeze_hash=story.session.freeze.hash)
    assert story.freeze(note="wait").recovery.rejected_id == "bad"
    assert story.send("reset", token=stale).reason == "invalid_token"
    assert story.session.freeze is not None


def test_a_reset_of_a_session_that_is_not_frozen_is_refused():
    assert Story().reset().reason == "not_frozen"


@pytest.mark.parametrize("text", ["", " \n\t", "\u200b\ufeff"])
def test_blank_text_is_blocked_and_freezes_nothing(text):
    story = Story()
    story.source()
    assert story.source(text).reason == story.handoff(text).reason == "blank_text"
    assert story.session.freeze is None


@pytest.mark.parametrize("parent", ["call", "result"])
def test_a_tool_result_is_evidence(parent):
    story = Story("[tools.look]\n")
    story.source("Find the order's total.")
    story.result(story.call("look", id="call"), "The total is $84.20.", id="result")
    assert story.handoff("The total is $84.20.", parents=[parent]).verdict == "allow"


def test_a_tool_can_be_excluded_from_the_evidence():
    story = Story("[tools.look]\nevidence = false\n")
    story.source("The total is $10.")
    story.result(story.call("look"), "The total is $84.20.")
    assert story.handoff("The total is $84.20.").verdict == "freeze"


def test_a_handoff_rests_only_on_the_evidence_behind_it():
    story = Story()
    story.source("The budget is $5k.", id="a")
    story.source("The budget is $9k.", id="b", parents=[])
    assert story.handoff("The budget is $9,000.", parents=["a"]).verdict == "freeze"


@pytest.mark.parametrize("claims", [{"a": "The budget is $40."}, {"b": "The budget"}, {"a": ""}])
def test_a_claim_must_be_part_of_the_text_and_name_a_parent(claims):
    story = Story()
    story.source("The budget is $40.", id="a")
    decision = story.handoff("The budget is $4000.", parents=["a"], claims=claims)
    assert decision.reason == "invalid_claim"


def test_a_claim_hides_none_of_the_text():
    story = Story()
    story.source("The budget is $40.", id="a")
    text = "The budget is $40. So the budget is $4000."
    assert story.handoff(text, claims={"a": "The budget is $40."}).verdict == "freeze"


def test_findings_below_the_threshold_are_reported_but_allowed():
    story = Story('[handoffs.rules]\nfigure_changed = "low"\n')
    story.source()
    decision = story.handoff("The budget is $50,000.")
    assert (decision.verdict, decision.findings[0].severity) == ("allow", "low")


def test_a_custom_rule_freezes_with_its_own_message():
    story = Story(
        "[handoffs.custom.no_promises]\n"
        "when = \"text.lowerAscii().contains('guarantee')\"\n"
        'message = "never promise"\n'
    )
    story.source()
    assert story.handoff().verdict == "allow"
    decision = story.handoff("We Guarantee the budget.")
    assert decision.verdict == "freeze"
    assert ("no_promises", "never promise") in [(f.rule, f.message) for f in decision.findings]


def test_an_error_in_a_custom_rule_blocks():
    story = Story("[handoffs.custom.odd]\nwhen = \"parents[5] == ''\"\n")
    story.source()
    assert story.handoff().reason == "rule_error"


def test_the_judge_sees_the_handoff_and_its_evidence():
    story = Story(HYBRID)
    story.source(guardrail="Be brief.")
    held = story.handoff()
    question = story.asked[-1]
    request = judge_request(story.session, question)
    assert (request.text, request.guardrail) == ("The budget is $5,000.", "Be brief.")
    assert [document.text for document in request.evidence] == ["The budget is $5k."]
    assert story.answer(held, Judged()).verdict == "allow"
    assert judge_request(story.session, question) is None


def test_the_judge_is_not_asked_about_what_the_rules_have_frozen():
    story = Story(HYBRID)
    story.source()
    assert story.handoff("The budget is $50,000.").verdict == "freeze"


def test_in_semantic_mode_the_judge_alone_decides():
    story = Story('[handoffs]\nmode = "semantic"\n')
    story.source()
    assert story.answer(story.handoff("The budget is $50,000."), Judged()).verdict == "allow"


@pytest.mark.parametrize("reply", [JudgeFailed("boom"), Free()])
@pytest.mark.parametrize(("setting", "verdict"), [("block", "block"), ("warn", "allow")])
def test_a_failed_judge_blocks_unless_the_policy_says_warn(setting, verdict, reply):
    story = Story(f'{HYBRID}[judge]\non_failure = "{setting}"\n')
    story.source()
    decision = story.answer(story.handoff(), reply)
    assert (decision.verdict, decision.frozen) == (verdict, False)
    assert decision.findings[0].rule == "judge_failed"


def test_a_late_verdict_is_a_time_out():
    story = Story(HYBRID)
    story.source()
    held = story.handoff()
    story.now = held.expires_at
    assert story.answer(held, Judged()).reason == "judge_failed"


def test_a_judges_findings_are_cut_to_fit_an_entry():
    story = Story(HYBRID)
    story.source()
    huge = Finding("r", Severity.LOW, "m" * 10**5, Span("e", 0, 10**5, "q" * 10**5))
    decision = story.answer(story.handoff(), Judged((huge,) * 100))
    assert len(decision.findings) == 20
    assert decision.findings[0].claim == Span("e", 0, 300, "q" * 300)


@pytest.mark.parametrize(("findings", "verdict"), [((), "allow"), ((OBJECTION,), "block")])
def test_a_side_effect_waits_for_every_earlier_handoff_being_judged(findings, verdict):
    story = Story(HYBRID)
    story.source(id="a")
    first = story.handoff(id="first")
    story.handoff(id="second", parents=["first"])
    assert story.call("look", parents=["a"]).verdict == "allow"
    story.call("pay", id="pay", parents=["a"])
    story.now += 1_000
    story.answer(first, Judged())
    assert story["pay"].verdict == "hold"
    assert story.expire(story["pay"]).verdict == "hold"
    story.answer(story["second"], Judged(findings))
    assert story["pay"].verdict == verdict


def test_shadow_mode_records_what_it_would_have_done_and_stops_nothing():
    story = Story(
        "shadow = true\n[limits]\ntext_characters = 50\n[tools.pay]\nside_effect = true\n"
    )
    story.source()
    decisions = [
        story.handoff("The budget is $50,000."),
        story.call("unknown"),
        story.call("pay", idempotency_key="k"),
        story.handoff("long " * 20),
    ]
    assert {(d.verdict, d.reason, d.frozen) for d in decisions} == {("allow", "shadow", False)}
    assert [d.would_be.verdict for d in decisions] == ["freeze", "block", "hold", "block"]
    assert decisions[0].findings
    assert story.result(decisions[1]).verdict == "allow"


def test_a_reviewers_freeze_stands_in_shadow_mode():
    story = Story("shadow = true\n")
    story.source()
    story.freeze()
    assert story.call("any").verdict == "block"


@pytest.mark.parametrize(("setting", "findings"), [("low", 1), ("off", 0)])
def test_the_policy_can_lower_a_judges_rule_or_switch_it_off(setting, findings):
    story = Story(f'{HYBRID}[handoffs.rules]\njudge_objection = "{setting}"\n')
    story.source()
    decision = story.answer(story.handoff(), Judged((OBJECTION,)))
    assert (decision.verdict, len(decision.findings)) == ("allow", findings)


def test_a_fault_in_the_detector_blocks_the_event_and_stops_nothing(monkeypatch):
    story = Story()
    story.source()
    monkeypatch.setattr("handrail.analysis.Corpus.check", lambda *_: 1 / 0)
    assert story.handoff().reason == "analysis_failed"


@pytest.mark.parametrize("stop", [Story.freeze, lambda story: story.send("close")])
def test_shadow_mode_allows_no_oversized_call_in_a_session_that_was_stopped(stop):
    story = Story("shadow = true\n[limits]\ntext_characters = 50\n")
    story.source()
    stop(story)
    assert story.call("any", {"note": "x" * 50}).verdict == "block"


@pytest.mark.parametrize("rule", ["", "[tools.pay]\n", '[tools.pay]\ngrounded = ["to"]\n'])
def test_a_reviewers_refusal_stands_in_shadow_mode_whatever_else_objects(rule):
    story = Story(f"shadow = true\n{rule}")
    story.source()
    story.reject("pay", {"to": "x"})
    assert story.call("pay", {"to": "x"}).reason == "rejected"


def test_a_custom_rule_is_not_troubled_by_text_that_it_does_not_read():
    story = Story("[handoffs.custom.promise]\nwhen = \"text.contains('guarantee')\"\n")
    story.source("The budget is $5k.\0")
    assert story.handoff().verdict == "allow"


def test_a_side_effect_does_not_overtake_an_earlier_handoff_whose_hold_was_extended():
    story = Story(HYBRID + '[tools.ask]\naccess = "approve"\n')
    story.source()
    handoff = story.handoff(parents=["ask"])
    story.call("ask", id="ask")
    story.call("pay", id="pay", parents=["ask"])
    story.expire(handoff)
    story.approve("ask", {})
    assert story["pay"].reason == "awaiting_handoff"


def test_a_side_effect_outlasts_a_judge_whose_failure_only_warns():
    story = Story(HYBRID + '[judge]\non_failure = "warn"\n')
    story.source(id="a")
    first = story.handoff(parents=["a"])
    story.handoff(parents=["late"])
    story.call("pay", id="pay", parents=["a"])
    story.source(id="late")
    story.expire(first)
    assert story["pay"].verdict == "allow"


def test_a_frozen_session_says_who_froze_it():
    story = Story()
    story.source()
    story.handoff("The budget is $50,000.", id="b")
    assert story.call("any").message.endswith('a handoff of "writer" drifted ("b")')
    order = story.freeze()
    assert story.call("any").message.endswith(f'ops ordered it ("{order.event_id}")')
