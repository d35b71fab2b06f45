"""The CPU that the guard spends on an event, early and late in one session."""

import random
import statistics
import time

from benchmarks.worker import workload
from handrail.analysis import Analyser
from handrail.core.envelopes import Envelope
from handrail.core.fold import step
from handrail.core.policy import Policy
from handrail.core.session import SessionState
from handrail.ledger import codecs
from handrail.ledger.intake import read_event

ANALYSE = Analyser()

_KINDS = ["source", *["handoff", "tool_call", "tool_result"] * 340]
_WINDOW = 15


def microseconds_at(entries: tuple[int, ...], sessions: int = 5) -> list[float]:
    """The mean over the 30 events around each entry, and the median of that over sessions."""
    runs = [_costs(seed) for seed in range(sessions)]
    return [
        statistics.median(statistics.mean(run[at - _WINDOW : at + _WINDOW]) for run in runs)
        for at in entries
    ]


def _costs(seed: int) -> list[float]:
    policy, session, costs = Policy(workload.POLICY), SessionState("long"), []
    for offset, fields in enumerate(workload.steps(random.Random(seed), "long", _KINDS)):
        value, began = workload.encoded(fields), time.process_time()
        event = read_event(value, policy.limits)
        envelope = Envelope(received_at=offset, salt="0" * 32, policy=policy.digest, body=event)
        (entry,) = step(session, envelope, offset, policy, ANALYSE).entries
        codecs.encode_entry(entry)
        costs.append((time.process_time() - began) * 1e6)
        # A frozen session would be cheap for the wrong reason.
        assert entry.header.verdict == "allow", entry.content["message"]
    return costs
