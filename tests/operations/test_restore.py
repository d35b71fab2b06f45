"""The restore that docs/operations.md describes: these topics, and no Redis, offsets or table."""

import pytest

from tests.operations.commands import handrail
from tests.stream.events import call, drifting_story, handoff, result, source

POLICY = '[tools.refund]\nside_effect = true\naccess = "allow"'


def refund(session):
    return source(session), call(session, tool="refund", idempotency_key=session.split()[0])


@pytest.mark.stream
def test_a_copy_of_the_log_the_ledger_the_keys_and_the_policies_carries_on(start_stack):
    lost, restored = start_stack(POLICY), start_stack(POLICY, workers=0)

    def copy(name):
        for record in lost.records(getattr(lost.topics, name)):
            kept = {"key": record.key(), "headers": record.headers()}
            topic = getattr(restored.topics, name)
            restored.send(topic, record.value(), partition=record.partition(), **kept)

    lost.decide(*drifting_story("frozen"), *refund("paid"))
    copy("ledger")
    lost.decide(result("paid", output="refunded"), *refund("running"))
    copy("log")
    copy("policies")
    copy("keys")

    restored.add_worker()
    restored.until(lambda: restored.uncommitted(restored.topics.log) == 0)
    handrail("leases", "rebuild", *restored.options, "--redis", restored.redis_url)
    handrail("verify", *restored.options)
    handrail("replay", *restored.options)

    still_frozen, _, retry = restored.decide(handoff("frozen", "later"), *refund("paid again"))
    assert still_frozen.reason == "session_frozen"
    assert (retry.verdict, retry.result) == ("reuse", "refunded")
    assert (
        "key running"
        in handrail("leases", "list", *restored.options[2:], "--redis", restored.redis_url).stdout
    )
