"""Keys and locks end to end: a broker, a worker, and a Redis that is killed and emptied."""

import shutil
import time

import pytest
import redis

from handrail.clock import now_ms
from handrail.core.tokens import public_key_of
from tests.core.story import KEYS, Story
from tests.operations.commands import handrail, rows
from tests.operations.redis_failover import BehindOneAddress, WithSentinels, command
from tests.stack import running_stack
from tests.stream.events import call, new_session, result, source

pytestmark = pytest.mark.stream

POLICY = """
[tools.refund]
side_effect = true
access = "allow"

[tools.ship]
side_effect = true
access = "allow"
lock = "order:{order}"
lease_seconds = 3

[tools.search]
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(f'[reviewers]\nops = "{public_key_of(KEYS["ops"])}"\n{POLICY}')


def ask(stack, tool, **fields):
    session = new_session()
    return stack.decide(source(session), call(session, tool=tool, **fields))[-1]


def once_redis_answers(stack, tool, **fields):
    def answered():
        decision = ask(stack, tool, **fields)
        return decision.reason != "leases_unavailable" and decision

    return stack.until(answered)


def test_a_tool_does_not_run_again_when_redis_is_killed_and_then_emptied(stack):
    first = once_redis_answers(stack, "refund", idempotency_key="once")
    assert first.verdict == "allow"

    stack.redis.kill()
    stack.decide(result(first.session_id, output="refunded"))
    refused = ask(stack, "refund", idempotency_key="once")
    assert (refused.verdict, refused.reason) == ("block", "leases_unavailable")
    assert "Redis" in refused.message
    assert ask(stack, "search").verdict == "allow"

    stack.redis.start()
    assert once_redis_answers(stack, "refund", idempotency_key="once").result == "refunded"

    with redis.Redis.from_url(stack.redis_url) as client:
        client.flushall()
    retry = once_redis_answers(stack, "refund", idempotency_key="once")
    assert (retry.verdict, retry.result) == ("reuse", "refunded")


def test_a_call_that_never_reports_is_listed_in_doubt_before_and_after_a_rebuild(stack):
    options = ["--redis", stack.redis_url, "--prefix", stack.connection.prefix]
    lost = once_redis_answers(stack, "ship", input={"order": 7})
    time.sleep(max(0, lost.expires_at / 1000 - time.time()))

    (listed,) = stack.until(lambda: rows("leases", "list", "--in-doubt", *options))
    assert (listed["session_id"], listed["lock"]) == (lost.session_id, "order:7")
    assert "in doubt since" in handrail("leases", "list", *options).stdout

    rebuilt = handrail("leases", "rebuild", "--brokers", stack.brokers, *options)
    assert "held or in doubt: 1" in rebuilt.stdout
    assert rows("leases", "list", *options) == [listed]
    assert once_redis_answers(stack, "ship", input={"order": 7}).reason == "in_doubt"

    stack.decide(result(lost.session_id))
    stack.until(lambda: not rows("leases", "list", *options))
    assert once_redis_answers(stack, "ship", input={"order": 7}).fence > lost.fence


def test_an_unknown_outcome_is_in_doubt_for_other_sessions_at_once(stack):
    first = once_redis_answers(stack, "refund", idempotency_key="timed out")
    stack.decide(result(first.session_id, is_error=True, outcome_unknown=True))
    assert once_redis_answers(stack, "refund", idempotency_key="timed out").reason == "in_doubt"
    stack.decide(result(first.session_id, id="late", output="refunded"))
    stack.until(lambda: ask(stack, "refund", idempotency_key="timed out").result == "refunded")


def test_an_erased_sessions_key_gives_no_result_and_no_second_run(stack):
    def refused():
        decision = ask(stack, "refund", idempotency_key="erased")
        assert decision.verdict != "allow"
        return decision.reason == "result_erased"

    first = once_redis_answers(stack, "refund", idempotency_key="erased")
    stack.decide(result(first.session_id, output="refunded"))
    reviewer = Story(session_id=first.session_id)
    reviewer.now = now_ms()
    order = {"type": "erase", "session_id": first.session_id, "id": "erase"}
    stack.decide(order | {"token": reviewer.token("erase")})
    stack.until(refused)
    with redis.Redis.from_url(stack.redis_url) as client:
        client.flushall()
    stack.until(refused)


@pytest.mark.parametrize("servers", [BehindOneAddress, WithSentinels])
def test_a_worker_follows_a_failover_and_doctor_sees_the_new_primary_fill_up(servers):
    if servers is WithSentinels and not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    with servers() as pair, running_stack(POLICY, worker_args=["--redis", pair.url]) as stack:
        first = once_redis_answers(stack, "refund", idempotency_key="before")
        stack.decide(result(first.session_id, output="refunded"))

        pair.fail_over()

        assert once_redis_answers(stack, "refund", idempotency_key="after").fence > first.fence
        assert once_redis_answers(stack, "refund", idempotency_key="before").result == "refunded"
        stack.until(
            lambda: command(pair.primary, "EXISTS", f"handrail:1:{stack.connection.prefix}:state")
        )
        command(pair.primary, "CONFIG", "SET", "maxmemory", 1)
        report = handrail("doctor", *stack.options, "--redis", pair.url, status=1)
        assert "out of memory" in report.stdout


def test_a_list_from_a_redis_that_has_not_been_rebuilt_says_so(server):
    listed = handrail("leases", "list", "--redis", server.url)
    assert (listed.stdout, "may be short" in listed.stderr) == ("", True)
