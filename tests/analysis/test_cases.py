"""Small sessions, each of a kind that was once misjudged. They are model-written and labelled."""

import json
from pathlib import Path

import pytest

from handrail.analysis import Analyser
from handrail.core.admission import admit
from handrail.core.decisions import decision_of
from handrail.core.envelopes import Envelope
from handrail.core.fold import step
from handrail.core.policy import Policy
from handrail.core.session import SessionState

LINES = (Path(__file__).parent / "cases.jsonl").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("case", [*map(json.loads, LINES)], ids=lambda case: case["name"])
def test_each_event_gets_its_verdict(case):
    policy, session, analyser = Policy(case["policy"]), SessionState(case["name"]), Analyser()
    for event in case["events"]:
        body = admit(event, policy.limits)
        envelope = Envelope(received_at=0, salt="0" * 32, policy=policy.digest, body=body)
        decision = decision_of(step(session, envelope, session.seq, policy, analyser).entries[-1])
        expected = case["expect"].get(event["id"], "allow")
        assert decision.accepted == (expected == "allow"), decision.message
