import json

import pytest
from confluent_kafka import Producer

from handrail.core.limits import Limits
from tests.chaos.traffic import POISON
from tests.stack import PATIENCE_SECONDS, needs_kafka
from tests.stream.events import call, handoff, new_session, source

pytestmark = pytest.mark.stream

FOUR_BYTES = "\N{GRINNING FACE}"
LIMIT = Limits().text_characters


@pytest.mark.parametrize("value", [None, *POISON], ids=range(len(POISON) + 1))
def test_undecodable_bytes_become_a_dead_letter_that_says_where_they_lie(stack, value):
    delivered = []
    topic = stack.topics.handoffs
    stack.send(topic, value, partition=2, on_delivery=lambda _, record: delivered.append(record))
    place = (topic, 2, delivered[0].offset())
    letters = stack.until(
        lambda: [d for d in stack.dead_letters() if (d.topic, d.partition, d.offset) == place]
    )
    assert (letters[0].cause, letters[0].value) == ("unreadable", value)
    stack.send(topic, json.dumps(event := source(new_session())).encode(), partition=2)
    assert stack.finals(event)[0].verdict == "allow"


def test_a_malformed_event_with_readable_ids_is_blocked(stack):
    (decision,) = stack.decide(source(new_session(), text=5))
    assert (decision.verdict, decision.reason) == ("block", "invalid_event")
    assert "text" in decision.message


def test_a_source_on_the_tool_call_topic_is_not_believed(stack):
    event = source(new_session())
    stack.send(stack.topics.tool_calls, json.dumps(event).encode())
    assert stack.finals(event)[0].reason == "invalid_event"


def test_json_that_is_too_deep_is_blocked_by_name(stack):
    event = call(new_session(), input={"deep": "HERE"})
    value = json.dumps(event).replace('"HERE"', "[" * 20_000 + "]" * 20_000)
    stack.send(stack.topics.tool_calls, value.encode())
    (decision,) = stack.finals(event)
    assert decision.reason == "over_limit" and "json_depth" in decision.message


def test_texts_at_the_limit_in_four_byte_characters_go_through_and_one_more_is_blocked(start_stack):
    stack, session = start_stack(), new_session()
    stated = "The budget is $5k. ".ljust(LIMIT, FOUR_BYTES)
    drifted = "The budget is $50,000. ".ljust(LIMIT, FOUR_BYTES)
    (first,) = stack.decide(source(session, text=stated))
    (over,) = stack.decide(handoff(session, id="over", text=drifted + FOUR_BYTES))
    (at_limit,) = stack.decide(handoff(session, text=drifted))
    assert first.verdict == "allow"
    assert (over.verdict, over.reason, over.frozen) == ("block", "over_limit", False)
    assert "text_characters" in over.message
    # A freeze is the largest record of all, as it carries both texts.
    assert at_limit.verdict == "freeze"
    assert at_limit.recovery.rejected_text == drifted
    assert at_limit.recovery.last_verified_text == stated


def test_new_work_for_a_full_session_becomes_a_dead_letter(start_stack):
    stack, session = start_stack("[limits]\nentries = 2"), new_session()
    stack.publish(source(session), handoff(session), handoff(session, id="late"))
    letters = stack.until(stack.dead_letters)
    assert (letters[0].cause, letters[0].event_id) == ("session_full", "late")


@needs_kafka
def test_an_event_in_an_aborted_transaction_is_never_decided(stack):
    session = new_session()
    producer = Producer(stack.connection.librdkafka_options() | {"transactional.id": session})
    producer.init_transactions(PATIENCE_SECONDS)
    events = [source(session, id="aborted"), source(session, id="committed")]
    for event, end in zip(
        events, [producer.abort_transaction, producer.commit_transaction], strict=True
    ):
        producer.begin_transaction()
        producer.produce(stack.topics.handoffs, json.dumps(event).encode(), partition=0)
        producer.flush(PATIENCE_SECONDS)
        end(PATIENCE_SECONDS)
    stack.finals(events[1])
    assert {d.event_id for d in stack.decisions() if d.session_id == session} == {"committed"}
