"""Random runs over the fold, with every kind of event and answer in any order."""

from collections import Counter

import rfc8785
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec import json

from handrail.analysis import Analyser
from handrail.core.decisions import decision_of
from handrail.core.entries import canonical_header
from handrail.core.envelopes import (
    Completed,
    Free,
    Granted,
    Judged,
    JudgeFailed,
    OverBudget,
    Unavailable,
)
from handrail.core.findings import Finding, Severity
from handrail.core.fold import step
from handrail.core.questions import questions_of
from handrail.core.session import SessionState
from handrail.core.tokens import input_digest, read_unverified
from handrail.ledger import codecs
from tests.core.story import Story

ANALYSE = Analyser()

TOOLS = """
[tools.look]
[tools.pay]
side_effect = true
max_total = { n = 6 }
[tools.ship]
side_effect = true
access = "allow"
lock = "dock"
"""
BUDGET = """
[budgets.b]
tools = ["pay", "ship"]
limit = 2
window_seconds = 60
otherwise = "approve"
"""
POLICIES = [
    TOOLS,
    f'[handoffs]\nmode = "hybrid"\n{TOOLS}',
    f"[limits]\nentries = 12\n{TOOLS}",
    f"[handoffs]\nretries = 1\n[limits]\ntext_characters = 50\n{TOOLS}{BUDGET}",
]

parents = (
    st.none() | st.none() | st.lists(st.sampled_from(["a", "e2", "e3", "e5", "e9"]), max_size=2)
)
inputs = st.sampled_from([{"n": 1}, {"n": 2}])


class Runs(RuleBasedStateMachine):
    @initialize(policy=st.sampled_from(POLICIES))
    def start(self, policy):
        self.story = Story(policy)
        self.story.source(id="a")
        self.tokens = []

    def pick(self, data, entries):
        return self.story[data.draw(st.sampled_from(entries)).header.event_id]

    @rule(
        text=st.sampled_from(["The budget is $5,000."] * 3 + ["The budget is $9.", ""]), p=parents
    )
    def handoff(self, text, p):
        self.story.handoff(text, parents=p)

    @rule(
        tool=st.sampled_from(["pay", "pay", "ship", "look", "\x1b\u2028😀"]),
        input=inputs,
        key=st.sampled_from([None, "k1", "k2"]),
        dry_run=st.sampled_from([False] * 5 + [True]),
        p=parents,
    )
    def call(self, tool, input, key, dry_run, p):
        self.story.call(tool, input, idempotency_key=key, dry_run=dry_run, parents=p)

    @rule(
        data=st.data(),
        flag=st.sampled_from([None, None, "is_error", "is_error", "outcome_unknown", "not_run"]),
        output=st.sampled_from(["ok", "ok", "x" * 51]),
    )
    def result(self, data, flag, output):
        call = self.pick(data, self.story.entries[-4:])
        self.story.result(call, output, **({flag: True} if flag else {}))

    @rule(data=st.data())
    def start_call(self, data):
        self.story.start(self.pick(data, self.story.entries[-4:]))

    @rule(
        action=st.sampled_from(["approve"] * 4 + ["reject"]),
        input=inputs,
        call=st.booleans(),
        p=parents,
    )
    def review(self, action, input, call, p):
        self.tokens.append(self.story.token(action, tool="pay", input=input))
        self.story.send("approval", token=self.tokens[-1], parents=p)
        if call:
            self.story.call("pay", input)

    @precondition(lambda self: self.tokens)
    @rule(data=st.data())
    def replay_token(self, data):
        self.story.send("approval", token=data.draw(st.sampled_from(self.tokens)))
        self.story.call("pay", data.draw(inputs))

    @precondition(lambda self: len(self.story.log) > 8)
    @rule(order=st.sampled_from(["freeze", "freeze", "settle", "close"]), data=st.data())
    def order(self, order, data):
        if order == "close":
            self.story.send("close")
        else:
            call_id = self.pick(data, self.story.entries).event_id
            self.story.send(order, token=self.story.token(order, call_id=call_id))

    @precondition(lambda self: self.story.session.freeze)
    @rule()
    def reset(self):
        self.story.reset()

    @precondition(lambda self: self.story.session.holds.entries)
    @rule(data=st.data())
    def answer(self, data):
        held = self.pick(data, list(self.story.session.holds.entries.values()))
        grant = Granted(1, self.story.now + 60_000)
        replies = {
            "awaiting_lookup": [Free(), Free(), Completed("done")],
            "awaiting_lease": [grant, grant, grant, Unavailable("down"), OverBudget("b", "2")],
            "awaiting_judge": [Judged(), Judged((Finding("j", Severity.HIGH, "no"),))],
        }.get(held.reason)
        if replies and data.draw(st.integers(0, 5)):
            self.story.answer(held, data.draw(st.sampled_from([*replies, JudgeFailed("x")])))
        else:
            self.story.expire(held)

    @rule(data=st.data())
    def redeliver(self, data):
        before = len(self.story.entries)
        envelope, _ = data.draw(st.sampled_from(self.story.log))
        repeat = self.story.submit(envelope.body)
        assert repeat.repeated is None or len(self.story.entries) == before

    @rule(milliseconds=st.sampled_from([10, 20_000, 400_000]), revise=st.booleans())
    def wait(self, milliseconds, revise):
        self.story.now += milliseconds
        if revise:
            revision = self.story.policy.tables.revision + 1
            self.story.policy = self.story.policy.amended({"revision": revision})

    def allowed_calls(self):
        headers = (entry.header for entry in self.story.entries)
        return [h for h in headers if h.type == "tool_call" and h.verdict == "allow"]

    def first_of(self, event_id):
        return self.story.session.lineage.nodes[event_id].first

    def ended_as(self, *endings):
        return {entry.header.call_id for entry in self.story.entries if entry.ending in endings}

    @invariant()
    def nothing_runs_while_frozen_or_closed(self):
        stopped = closed = False
        for header in (entry.header for entry in self.story.entries):
            if header.verdict in ("allow", "reuse") and header.type in ("tool_call", "handoff"):
                assert not stopped
                assert not closed
            allowed = header.type if header.verdict == "allow" else None
            stopped = header.verdict == "freeze" or (stopped and allowed != "reset")
            closed = closed or allowed == "close"
            assert header.frozen == stopped

    @invariant()
    def each_payment_spends_its_own_token_for_its_own_input(self):
        tokens = {token.id: token for token in map(read_unverified, self.tokens)}
        payments = [header for header in self.allowed_calls() if header.tool == "pay"]
        assert len({header.tokens for header in payments}) == len(payments)
        for header in payments:
            token = tokens[header.tokens[0]]
            assert token.action == "approve"
            assert token.expires * 1000 > header.time
            assert token.input_digest == input_digest(self.first_of(header.event_id).input)
        run = {header.event_id for header in payments} - self.ended_as("not_run")
        assert sum(json.decode(self.first_of(call).input)["n"] for call in run) <= 6

    @invariant()
    def a_key_runs_again_only_after_an_error(self):
        failed = self.ended_as("failed", "not_run")
        live = [h.event_id for h in self.allowed_calls() if h.event_id not in failed]
        keys = Counter(self.first_of(event_id).idempotency_key for event_id in live)
        assert all(count == 1 for key, count in keys.items() if key)

    @invariant()
    def no_call_waits_for_a_key_that_nobody_has_or_wants(self):
        session = self.story.session
        held = [(e.header.reason, self.first_of(i)) for i, e in session.holds.entries.items()]
        wanted = {first.idempotency_key for reason, first in held if reason == "awaiting_lease"}
        running = {key for key, call in session.calls.keys.items() if call.ending is None}
        for reason, first in held:
            assert reason != "awaiting_result" or first.idempotency_key in wanted | running

    @invariant()
    def no_call_waits_for_an_approval_that_has_come(self):
        story, session = self.story, self.story.session
        for event_id, entry in session.holds.entries.items():
            if entry.header.reason == "awaiting_approval":
                call = session.lineage.nodes[event_id]
                assert not session.approvals.signers(call, story.policy, session.time)

    def teardown(self):
        story = self.story
        while story.session.holds.entries:
            story.expire(story[story.session.holds.earliest().header.event_id])
        final = Counter(e.header.event_id for e in story.entries if e.header.verdict != "hold")
        assert final == Counter(story.session.lineage.nodes.keys())
        self.check_that_every_decision_and_question_can_be_written()
        self.check_replay_from_stored_entries_at_every_step()
        story.assert_replays()

    def check_that_every_decision_and_question_can_be_written(self):
        for entry in self.story.entries:
            decision = decision_of(entry)
            assert codecs.decode_decision(codecs.encode_decision(decision)) == decision
            for question in questions_of(entry):
                assert codecs.decode_question(codecs.encode_question(question)) == question

    def check_replay_from_stored_entries_at_every_step(self):
        stored = []
        for offset, (envelope, policy) in enumerate(self.story.log):
            envelope = codecs.decode_envelope(codecs.encode_envelope(envelope))
            for entry in step(
                SessionState("s1", stored), envelope, offset, policy, ANALYSE
            ).entries:
                stored.append(codecs.decode_entry(codecs.encode_entry(entry)))
                written = canonical_header(entry.header)
                assert written == rfc8785.dumps(json.decode(written))
        assert stored == self.story.entries


TestRuns = Runs.TestCase
TestRuns.settings = settings(max_examples=120, stateful_step_count=40)
