"""Real agents' recorded runs, through Kafka and in process. The runs are not in this repository."""

import asyncio
from pathlib import Path

import pytest

from handrail import AsyncGuard, Guard, Policy, audit
from handrail.analysis.evaluation.datasets import read_runs
from handrail.analysis.evaluation.runs import events_of, policy_for

RUNS = Path(__file__).parents[3] / "shared" / "data" / "runs" / "airline-1.jsonl"

pytestmark = [pytest.mark.stream, pytest.mark.skipif(not RUNS.exists(), reason=f"needs {RUNS}")]


def outcome(decision):
    return decision.event_id, decision.verdict, decision.reason, decision.findings


async def test_every_run_gets_the_same_verdicts_over_kafka_as_in_process_and_replays(start_stack):
    runs = list(read_runs(RUNS))
    policy = Policy()
    for run in runs:
        policy = policy_for(run, policy)
    stories = [[event for _, event in events_of(run, f"run-{n}")] for n, run in enumerate(runs)]
    with Guard(policy) as guard:
        expected = [[outcome(guard.submit(event)) for event in story] for story in stories]

    stack = start_stack(policy)
    async with AsyncGuard(brokers=stack.brokers, prefix=stack.connection.prefix) as guard:

        async def play(story):
            return [outcome(await guard.submit(event, timeout_seconds=120)) for event in story]

        assert await asyncio.gather(*map(play, stories)) == expected
    replayed = audit.replay(stack.connection)
    assert (replayed.ok, replayed.sessions) == (True, len(runs))
    assert replayed.entries == sum(map(len, stories))
