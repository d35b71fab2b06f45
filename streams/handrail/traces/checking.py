"""Runs the fold over a trace in report mode: nothing freezes, and recorded calls are allowed."""

import json
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from handrail.analysis import Analyser
from handrail.analysis.judges import Judge, JudgeRunner, judge_for
from handrail.core.decide_texts import judge_request
from handrail.core.entries import Entry
from handrail.core.envelopes import Answer, Envelope
from handrail.core.events import Event
from handrail.core.fold import step
from handrail.core.policy import Policy
from handrail.core.questions import Ask, questions_of
from handrail.core.session import SessionState
from handrail.traces import limits
from handrail.traces.events import events_of
from handrail.traces.graph import Trace, listed
from handrail.traces.report import Report
from handrail.traces.reporting import report_of
from handrail.traces.side_effects import acting_tools


def check(
    trace: Trace,
    policy: Policy | None = None,
    *,
    block_at: str | None = None,
    mode: str | None = None,
    judge: Judge | str | None = None,
) -> Report:
    """Judge every handoff of a trace. `block_at` and `mode` replace the policy's own."""
    policy = policy or Policy()
    acting = acting_tools(trace, policy)
    if guessed := [name for name in acting if name not in trace.side_effects]:
        note = f"taken to have side effects, as no policy names them: {listed(guessed)}"
        trace = replace(trace, notes=(*trace.notes, note))
    policy = _for_reports(policy, block_at, mode, acting)
    asked = judge_for(policy.tables.handoffs.mode, judge)
    content = json.dumps(msgspec.to_builtins((trace.guardrail, trace.nodes)), sort_keys=True)
    fingerprint = sha256(content.encode()).hexdigest()
    run = _Run(SessionState(f"trace-{fingerprint[:24]}"), policy, fingerprint)
    runner = asked and JudgeRunner(asked)
    for event in events_of(trace, run.session.id):
        for entry in run.submit(event):
            for question in questions_of(entry):
                request = question.ask is Ask.JUDGE and judge_request(run.session, question)
                if request and runner:
                    reply = runner.run_sync(request, policy.tables.judge.timeout_seconds)
                    run.submit(Answer(run.session.id, question.seq, reply))
    return report_of(trace, fingerprint, policy, run.session, run.entries)


def _for_reports(
    policy: Policy, block_at: str | None, mode: str | None, acting: list[str]
) -> Policy:
    settings = {"block_at": block_at, "mode": mode}
    changes: dict[str, Any] = {
        "shadow": True,
        "limits": msgspec.to_builtins(limits.SESSION),
        "handoffs": {key: str(value) for key, value in settings.items() if value is not None},
        # An empty table loosens no other, and keeps every call from reading as unregistered.
        "tools": {"*": {}} | {name: {"side_effect": True, "access": "allow"} for name in acting},
    }
    return policy.amended(changes)


class _Run:
    """A session with no clock and no randomness, so one trace always gives one report."""

    def __init__(self, session: SessionState, policy: Policy, fingerprint: str) -> None:
        self.session, self.policy, self.fingerprint = session, policy, fingerprint
        self.entries: list[Entry] = []
        self._analyse = Analyser()

    def submit(self, body: Event | Answer) -> list[Entry]:
        offset = len(self.entries)
        salt = sha256(f"salt:{self.fingerprint}:{offset}".encode()).hexdigest()[:32]
        envelope = Envelope(received_at=0, salt=salt, policy=self.policy.digest, body=body)
        entries = step(self.session, envelope, offset, self.policy, self._analyse).entries
        self.entries += entries
        return entries
