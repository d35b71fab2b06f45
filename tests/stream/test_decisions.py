import json
import subprocess
import sys
from itertools import permutations

import pytest

from handrail.core.admission import admit
from handrail.core.limits import Limits
from handrail.ledger.codecs import decode_decision, encode_event
from tests.stack import ROOT
from tests.stream.events import drifting_story, handoff, new_session, source

pytestmark = pytest.mark.stream

TRACEPARENT = b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def decision_records(stack, session):
    return [
        each for each in stack.records(stack.topics.decisions) if each.key() == session.encode()
    ]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_three_events_give_allow_freeze_and_block_in_every_order(stack, order):
    story = drifting_story(session := new_session())
    for sent, event in enumerate((story[index] for index in order), 1):
        stack.publish(event)
        stack.until(
            lambda sent=sent: (
                len({d.event_id for d in stack.decisions() if d.session_id == session}) == sent
            )
        )
    assert [d.verdict for d in stack.finals(*story)] == ["allow", "freeze", "block"]


def test_an_events_key_partition_and_encoding_do_not_matter(stack):
    story = drifting_story(session := new_session())
    values = [json.dumps(event).encode() for event in story]
    values[1] = encode_event(admit(story[1], Limits()))
    for partition, key in enumerate([None, b"\xff", b"another session"]):
        topic = stack.topics.for_event(story[partition]["type"])
        stack.send(topic, values[partition], key=key, partition=partition)
    assert [d.verdict for d in stack.finals(*story)] == ["allow", "freeze", "block"]
    assert len({record.partition() for record in decision_records(stack, session)}) == 1


def test_a_repeated_event_repeats_its_decision_byte_for_byte_and_adds_no_entry(stack):
    event = source(session := new_session())
    stack.publish(event, event | {"timestamp": 1, "label": None})
    stack.until(lambda: len(decision_records(stack, session)) >= 2)
    assert len({record.value() for record in decision_records(stack, session)}) == 1
    assert {e.header.seq for e in stack.entries() if e.header.session_id == session} == {0}


def test_an_id_used_again_for_other_content_becomes_a_dead_letter(stack):
    stack.decide(source(session := new_session()))
    stack.publish(source(session, text="The budget is $9k."))
    letters = stack.until(lambda: [d for d in stack.dead_letters() if d.session_id == session])
    assert (letters[0].cause, letters[0].event_id) == ("id_conflict", "a")
    assert stack.decide(handoff(session))[0].verdict == "allow"


def test_a_traceparent_travels_from_an_event_to_its_hold_and_its_final_decision(stack):
    child = handoff(session := new_session())
    headers = {"traceparent": TRACEPARENT}
    stack.send(stack.topics.handoffs, json.dumps(child).encode(), headers=headers)
    stack.until(lambda: decision_records(stack, session))
    stack.decide(source(session))
    stack.finals(child)
    carried = {
        (decision.event_id, decision.verdict): dict(record.headers() or ())
        for record in decision_records(stack, session)
        for decision in [decode_decision(record.value())]
    }
    assert carried == {("b", "hold"): headers, ("a", "allow"): {}, ("b", "allow"): headers}


@pytest.mark.parametrize("value", [None, b"\xff", TRACEPARENT + b" and a secret", b"00-" * 20])
def test_a_malformed_traceparent_is_left_behind(stack, value):
    event = source(session := new_session())
    stack.send(stack.topics.handoffs, json.dumps(event).encode(), headers=[("traceparent", value)])
    assert stack.finals(event)[0].verdict == "allow"
    assert not decision_records(stack, session)[0].headers()


def run_plain_client(stack, *flags):
    # With None in its place, any import of Handrail raises.
    script = "import runpy, sys; sys.modules['handrail'] = None; del sys.argv[0]; "
    script += "runpy.run_path(sys.argv[0], run_name='__main__')"
    arguments = [stack.brokers, "--prefix", stack.connection.prefix, *flags]
    command = [sys.executable, "-c", script, ROOT / "examples" / "plain_client.py", *arguments]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line.split()[0] for line in lines]


def test_a_client_that_imports_nothing_of_handrail_works_in_avro(stack):
    assert run_plain_client(stack, "--avro") == ["allow", "freeze", "block"]


def test_a_client_that_imports_nothing_of_handrail_works_in_json(start_stack):
    stack = start_stack(decision_format="json")
    assert run_plain_client(stack) == ["allow", "freeze", "block"]
    written = [json.loads(record.value()) for record in stack.records(stack.topics.decisions)]
    assert {decision["event_id"] for decision in written} == {"a", "b", "c"}
