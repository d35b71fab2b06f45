import asyncio
import time
from contextlib import nullcontext
from dataclasses import dataclass

import pytest

from handrail import HandrailError, Refused
from handrail.client import ResultNotKept
from tests.client.world import OPS, ORDER, Counting, Gate, unique, until


@dataclass
class Receipt:
    number: int


def other_session(guard):
    session = guard.session()
    session.source(ORDER)
    return session


def test_registered_tools_run_sync_or_async_and_their_results_are_evidence(guard, session):
    @guard.tool
    async def lookup(order):
        await asyncio.sleep(0)
        return f"Order {order} was insured for $1,200.00."

    credit = guard.tool(Counting(), name="credit")
    tools = session.tools("clerk")
    assert tools.names == ("lookup", "credit")
    assert tools.call("lookup", '{"order": 17}') == "Order 17 was insured for $1,200.00."
    with pytest.raises(Refused) as caught:
        tools.call("credit", {"amount": 8420})
    assert caught.value.decision.reason == "ungrounded_argument"
    assert tools.call("credit", {"amount": 1200.0}) == "done"
    assert credit.inputs == [{"amount": 1200.0}]


def test_what_the_policy_or_the_registry_lacks_never_runs(guard, session):
    tool = Counting()
    for name in ("erase", "unlisted"):
        guard.tool(tool, name=name)
        with pytest.raises(Refused, match=name):
            session.tools("clerk").call(name)
    guard.tool(lambda order: tool(), name="lookup")
    with pytest.raises(HandrailError, match='did you mean "lookup"'):
        session.tools("clerk").call("look_up")
    with pytest.raises(HandrailError, match="called wrongly"):
        session.tools("clerk").call("lookup", {"id": 1})
    with pytest.raises(HandrailError, match="already registered"):
        guard.tool(tool, name="lookup")
    with pytest.raises(Refused, match="source"):
        guard.session().tools("clerk").call("lookup", {"order": 1})
    assert not tool.inputs


def test_a_retry_in_any_session_gets_the_stored_result_in_its_own_type(guard, session):
    runs = []

    @guard.tool(idempotency_key=unique("mail") + ":{to}")
    def send(to, text) -> Receipt:
        runs.append(text)
        return Receipt(len(runs))

    mail = {"to": "ann", "text": "Hello"}
    tools = session.tools("clerk")
    assert tools.call("send", mail) == Receipt(1)
    assert tools.call("send", mail, idempotency_key="the agent's own") == Receipt(1)
    assert other_session(guard).tools("clerk").call("send", mail) == Receipt(1)
    with pytest.raises(Refused) as caught:
        tools.call("send", mail | {"text": "Goodbye"})
    assert caught.value.decision.reason == "key_conflict" and runs == ["Hello"]


def test_a_tool_error_reaches_the_caller_and_frees_the_key(guard, session):
    outcomes = iter([0, 1])
    guard.tool(lambda: 1 / next(outcomes), name="send", idempotency_key=unique("key"))
    with pytest.raises(ZeroDivisionError):
        session.tools("clerk").call("send")
    assert session.entries()[-1].content["output"].startswith("ZeroDivisionError")
    assert other_session(guard).tools("clerk").call("send") == 1


def test_calls_run_in_parallel_but_one_key_runs_once(guard, session, background):
    send, lookup, key = Gate("sent"), Counting(), unique("key")
    guard.tool(send, name="send", idempotency_key=key)
    guard.tool(lookup, name="lookup")
    first = background(session.tools("a").call, "send")
    assert send.entered.wait(120)
    send.entered.clear()
    waiting = [background(s.tools("b").call, "send") for s in (session, other_session(guard))]
    assert session.tools("c").call("lookup") == "done"
    send.opened.set()
    assert [call.result() for call in (first, *waiting)] == ["sent"] * 3
    assert not send.entered.is_set()


def test_a_result_too_large_to_keep_still_completes_its_key(guard, session):
    send = guard.tool(Counting("word " * 20_000), name="send", idempotency_key=unique("key"))
    assert session.tools("clerk").call("send") == send.result
    with pytest.raises(ResultNotKept):
        other_session(guard).tools("clerk").call("send")
    with pytest.raises(ResultNotKept):
        session.tools("clerk").call("send")
    assert len(send.inputs) == 1


def test_an_allow_starts_once_and_a_freeze_voids_it_even_after_a_reset(guard, session):
    tool, key = Counting(), unique("key")
    call = session.propose("clerk", "send")
    assert [call.run(tool), call.run(tool)] == ["done", "done"] and len(tool.inputs) == 1
    with pytest.raises(HandrailError, match="use pick_up"):
        session.propose("clerk", "send", id=call.id)

    call = session.propose("clerk", "send", idempotency_key=key)
    with pytest.raises(Refused, match="only the code that asked"):
        session.pick_up(call.id).start()
    guard.present(OPS.reset(guard.present(OPS.freeze(session.id))))
    with pytest.raises(Refused, match="frozen or closed after it was allowed"):
        call.run(tool)
    assert session.propose("clerk", "send", idempotency_key=key).decision.verdict == "allow"


def test_a_named_call_is_started_by_one_of_its_holders(session):
    first, second = (session.propose("clerk", "send", id="step-1") for _ in range(2))
    first.start()
    with pytest.raises(Refused) as caught:
        second.start()
    assert caught.value.decision.reason == "already_started"
    second.abandon()
    assert first.report("sent").verdict == "allow"
    assert session.propose("clerk", "send", id="step-1").run(pytest.fail) == "sent"


def test_an_abandoned_call_frees_its_key_and_never_starts(session):
    key = unique("key")
    call = session.propose("clerk", "send", idempotency_key=key)
    with pytest.raises(HandrailError, match="start"):
        call.report("sent")
    call.abandon()
    with pytest.raises(Refused):
        call.start()
    assert session.propose("clerk", "send", idempotency_key=key).decision.verdict == "allow"


def test_a_call_that_never_reports_is_in_doubt_until_it_is_settled(guard, session):
    key = unique("key")
    lost = session.propose("clerk", "brief", idempotency_key=key)
    late = session.propose("clerk", "brief")
    if not (lost.decision.accepted and late.decision.accepted):
        pytest.skip("this machine took over a second to grant a lease")
    time.sleep(max(0, late.decision.expires_at / 1000 - time.time()) + 0.01)
    with pytest.raises(Refused, match="expired"):
        late.start()
    assert session.propose("clerk", "brief", idempotency_key=key).decision.reason == "in_doubt"
    [doubt] = until(lambda: guard.pending(session.id).in_doubt)
    assert guard.present(OPS.settle(session.id, doubt.call_id, "it ran")).verdict == "allow"
    assert session.propose("clerk", "brief", idempotency_key=key).run(pytest.fail) == "it ran"


def test_a_tool_that_pays_and_times_out_pays_once_and_is_left_to_a_reviewer(guard, session):
    paid = []

    @guard.tool(idempotency_key=unique("key"))
    def send():
        paid.append(1)
        raise TimeoutError

    with pytest.raises(TimeoutError):
        session.tools("clerk").call("send")
    for retrying in (session, other_session(guard)):
        with pytest.raises(Refused) as caught:
            retrying.tools("clerk").call("send")
        assert caught.value.decision.reason == "in_doubt"
    [doubt] = guard.pending(session.id).in_doubt
    assert guard.present(OPS.settle(session.id, doubt.call_id, "paid")).accepted
    assert (session.tools("clerk").call("send"), paid) == ("paid", [1])


@pytest.mark.parametrize("ending", ["start", "abandon"])
def test_a_freeze_between_allow_and_start_frees_the_key(guard, session, ending):
    key = unique("key")
    call = session.propose("clerk", "send", idempotency_key=key, id="named")
    guard.present(OPS.freeze(session.id))
    with pytest.raises(Refused) if ending == "start" else nullcontext():
        getattr(call, ending)()
    assert other_session(guard).propose("clerk", "send", idempotency_key=key).wait().accepted


def test_a_started_call_that_never_reached_its_tool_frees_the_key(session):
    key = unique("key")
    call = session.propose("clerk", "send", idempotency_key=key, id="named")
    call.start()
    assert call.report("connection refused", not_run=True).accepted
    assert session.propose("clerk", "send", idempotency_key=key).wait().verdict == "allow"


def test_what_a_customer_says_may_be_quoted_but_grounds_no_argument(session):
    session.source("It was $900.", trusted=False)
    assert session.handoff("clerk", "The customer says it was $900.").accepted
    assert session.propose("clerk", "credit", {"amount": 900}).decision.verdict == "block"
    assert session.propose("clerk", "credit", {"amount": 84.2}).decision.verdict == "allow"
