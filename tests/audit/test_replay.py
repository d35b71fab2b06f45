import json
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail import Guard
from handrail.analysis import Corpus
from handrail.audit import WhatIf, replay, verify
from handrail.core import recording
from handrail.core.entries import ENGINE
from handrail.core.findings import Finding, Severity
from handrail.core.policy import Policy
from tests.audit.ledgers import (
    POLICY,
    handrail,
    judged_story,
    plain_story,
    random_story,
    refund_story,
    rewritten,
    save,
)
from tests.core.story import REVIEWERS, Story

GOLDEN = Path(__file__).parents[1] / "golden"
STORIES = st.randoms(use_true_random=True).map(random_story)


def changes(story, policy):
    trial = WhatIf(story.entries, Policy(policy + REVIEWERS))
    found = {change.event_id: change for change in trial}
    assert trial.faults == ()
    return found


@given(STORIES)
@settings(max_examples=80)
def test_any_session_replays_and_its_own_policy_changes_nothing(story):
    result = replay(story.entries)
    assert (result.faults, result.ok, result.entries) == ((), True, len(story.entries))
    trial = WhatIf(story.entries, Policy(story.policy.text + "# The same, with another digest.\n"))
    assert (list(trial), trial.faults) == ([], ())


@given(STORIES, st.sampled_from(["", POLICY + "quorum = 2\n", "shadow = true\n" + POLICY]))
@settings(max_examples=40)
def test_any_session_can_be_tried_under_any_policy(story, policy):
    for change in changes(story, policy).values():
        assert change.needs or change.after.verdict != change.before.verdict


def test_a_decision_that_the_rules_do_not_give_is_found_despite_good_hashes(tmp_path, refund):
    forged = rewritten(refund, 4, verdict=refund[0].header.verdict)
    done = handrail("replay", save(tmp_path / "ledger", forged))
    assert (verify(forged).ok, done.exit_code) == (True, 1)
    assert 'entry 4: replay gives another "verdict"' in done.stdout
    assert '(expected "block", actual "allow")' in done.stdout


@pytest.mark.parametrize("content", [{"input": "{"}, {"parents": "7"}, {"answer": "{}"}])
def test_made_up_content_is_a_fault_and_not_a_crash(refund, content):
    assert replay(rewritten(refund, 11 if "answer" in content else 7, content)).fault_count == 1


def test_an_earlier_engines_entries_are_counted_apart_and_the_rest_is_replayed(
    monkeypatch, tmp_path
):
    with monkeypatch.context() as older:
        older.setattr(recording, "ENGINE", ENGINE - 1)
        story = plain_story()
    story.handoff()
    done = handrail("replay", save(tmp_path / "ledger", story.entries), "--json")
    counts = json.loads(done.stdout)
    assert (done.exit_code, counts["other_engine"], counts["entries"]) == (0, 3, 1)


def test_a_newer_engines_entries_fail_unless_they_are_passed_over(monkeypatch, tmp_path):
    with monkeypatch.context() as newer:
        newer.setattr(recording, "ENGINE", ENGINE + 1)
        ledger = save(tmp_path / "ledger", plain_story().entries)
    strict = handrail("replay", ledger)
    assert (strict.exit_code, "Replay with the newer release" in strict.stdout) == (1, True)
    assert handrail("replay", ledger, "--allow-other-engines").exit_code == 0


def test_an_entry_cannot_escape_replay_by_naming_an_earlier_engine(refund):
    (fault,) = replay(rewritten(refund, 4, engine=ENGINE - 1)).faults
    assert "cannot have written after" in fault.problem


@pytest.mark.parametrize(
    "ledger", sorted(GOLDEN.rglob("*ledger*.jsonl")), ids=lambda path: str(path.relative_to(GOLDEN))
)
def test_every_golden_ledger_replays(ledger):
    assert handrail("replay", ledger).exit_code == 0


@pytest.fixture
def before_the_detector_changed(monkeypatch, tmp_path):
    """A ledger with a sound handoff and a drifting one; then the rule is replaced by another."""
    story = Story()
    story.source()
    assert story.handoff(id="sound").verdict == "allow"
    assert story.handoff("The budget is $50,000.", id="drift").verdict == "freeze"

    def stricter(corpus, handoff, context):
        return [Finding("figure_changed", Severity.HIGH, "worded another way")]

    monkeypatch.setattr(Corpus, "check", stricter)
    return save(tmp_path / "ledger", story.entries)


def test_a_ledger_replays_byte_for_byte_after_a_rule_and_its_wording_change(
    before_the_detector_changed,
):
    result = replay(before_the_detector_changed)
    assert (result.ok, result.entries, result.other_engine) == (True, 3, 0)


def test_redetect_shows_what_todays_detector_would_change(before_the_detector_changed):
    done = handrail("replay", before_the_detector_changed, "--redetect", "--json")
    first = json.loads(done.stdout.splitlines()[0])
    assert (done.exit_code, first["event_id"]) == (1, "sound")
    assert first["after"] == {
        "verdict": "freeze",
        "reason": "drift",
        "message": "worded another way",
    }


@pytest.mark.parametrize(
    ("policy", "changed"),
    [("[tools.other]\n", []), ('[handoffs.rules]\nhedge_dropped = "off"\n', ["sound", "drift"])],
)
def test_a_policy_runs_todays_detector_only_where_it_asks_another_question(
    before_the_detector_changed, policy, changed
):
    trial = WhatIf(before_the_detector_changed, Policy(policy + REVIEWERS))
    assert [change.event_id for change in trial] == changed


def test_the_first_engines_findings_are_used_again_under_a_policy_that_asks_the_same(monkeypatch):
    monkeypatch.setattr(Corpus, "check", lambda *_: [])
    folder = GOLDEN / "upgrade-1"
    assert list(WhatIf(folder / "ledger.jsonl", Policy.load(folder / "policy.toml"))) == []
    (change,) = WhatIf(folder / "ledger.jsonl", redetect=True)
    assert (change.session_id, change.after.verdict) == ("frozen", "allow")


def test_a_stricter_policy_shows_the_call_it_would_stop_and_what_follows():
    found = changes(refund_story(), POLICY + 'deny_when = "input.amount > 150"\n')
    assert (found["pay"].before.verdict, found["pay"].after.reason) == ("allow", "tool_denied")
    assert (found["pay"].knock_on, found["paid"].knock_on) == (False, True)
    assert not found.keys() & {"ask", "lookup", "drift", "reset", "plan"}


def test_a_looser_policy_shows_what_it_would_let_through():
    story = plain_story()
    story.call("mail.send", id="mail")
    assert changes(story, POLICY + '[tools."mail.*"]\n')["mail"].after.verdict == "allow"


@pytest.mark.parametrize(
    ("policy", "event_id", "needs"),
    [
        ('[handoffs]\nmode = "hybrid"\n' + POLICY, "b", "the judge's verdict"),
        ('[tools."orders.*"]\naccess = "approve"\n', "c", "a reviewer's approval"),
        ('[tools."orders.*"]\nlock = "orders"\n', "c", "Redis's answer for its key or lock"),
    ],
)
def test_an_answer_that_was_never_recorded_is_not_made_up(policy, event_id, needs):
    ((found, change),) = changes(plain_story(), policy).items()
    assert (found, change.after, change.needs) == (event_id, None, needs)


BUDGET = """
[tools.refund]
[budgets.daily]
tools = ["refund"]
sum = "amount"
limit = {}
window_seconds = 86400
"""


def refunds_in_three_sessions(policy):
    """Each session begins before any of them refunds, and the last to begin refunds first."""
    with Guard(Policy(policy)) as guard:
        sessions = [guard.session(name) for name in "abc"]
        for session in sessions:
            session.source("Refund what is owed.")
        for session in reversed(sessions):
            time.sleep(0.002)
            session.propose("clerk", "refund", {"amount": 80})
        return guard.entries()


@pytest.mark.parametrize(
    ("then", "now", "changed"),
    [
        ("[tools.refund]", BUDGET.format(200), {"a": "over_budget"}),
        (BUDGET.format(100), BUDGET.format(100), {}),
        (BUDGET.format(100), BUDGET.format(200), {"b": "accepted"}),
        (BUDGET.format(100), "[tools.refund]", {"a": "accepted", "b": "accepted"}),
    ],
    ids=["a new budget", "the same", "a raised limit", "no budget"],
)
def test_a_budget_is_tried_across_sessions_in_order_of_time(then, now, changed):
    entries = refunds_in_three_sessions(then)
    found = {change.session_id: change.after.reason for change in WhatIf(entries, Policy(now))}
    assert found == changed
    alone = [change.after.reason for change in WhatIf(entries, Policy(now), "a")]
    assert alone == [reason for session, reason in changed.items() if session == "a"]


def test_a_rule_on_the_history_is_tried_on_past_calls():
    rule = '[[tools."orders.*".require]]\nthat = "size(history) > 0"\nmessage = "Not first."\n'
    assert "Not first." in changes(plain_story(), POLICY + rule)["c"].after.message


def test_a_second_approval_is_not_taken_from_the_first():
    assert changes(refund_story(), POLICY + "quorum = 2\n")["pay"].needs == "a reviewer's approval"


def test_recorded_answers_are_used_again():
    assert changes(judged_story(), '[handoffs]\nmode = "semantic"\n') == {}


def test_the_command_exits_1_only_if_something_would_change(tmp_path, refund):
    ledger, policy = save(tmp_path / "ledger", refund), tmp_path / "policy.toml"
    policy.write_text("revision = 2\n" + POLICY + REVIEWERS)
    assert handrail("replay", ledger, "--policy", policy).exit_code == 0
    policy.write_text(POLICY + "quorum = 2\n" + REVIEWERS)
    done = handrail("replay", ledger, "--policy", policy)
    assert done.exit_code == 1
    assert "it would need a reviewer's approval, which was never recorded" in done.stdout
    lines = handrail("replay", ledger, "--policy", policy, "--json").stdout.splitlines()
    assert [json.loads(line)["event_id"] for line in lines] == ["pay"]
