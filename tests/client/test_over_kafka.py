"""What only a guard over Kafka meets: other processes, lost records, and missing servers."""

import subprocess
import sys
from pathlib import Path

import pytest

from handrail import Guard, HandrailError, Refused, Undecided
from handrail.kafka.connection import Connection
from handrail.kafka.reading import ReadFailure, TopicReader
from handrail.runtime.embedded.broker import Broker
from tests.client.world import OPS, ORDER, POLICY, Counting, first_held

pytestmark = pytest.mark.stream


def test_fifty_callers_in_five_processes_share_one_key_on_two_workers(start_stack, tmp_path):
    stack = start_stack(POLICY, workers=2, decision_format="json")
    script = Path(__file__).with_name("caller.py")
    command = [sys.executable, script, stack.brokers, stack.connection.prefix, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(5)]
    try:
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 5
        for process in processes:
            print(file=process.stdin, flush=True)
        receipts = [word for process in processes for word in process.communicate()[0].split()]
    finally:
        for process in processes:
            process.kill()
    # Two holders of the lock at once would have ended their process with FileExistsError.
    assert [process.returncode for process in processes] == [0] * 5
    assert (len(receipts), len(set(receipts))) == (50, 1)
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_two_live_restores_race_for_one_approval_and_one_runs(shop, background):
    refund = Counting()
    with Guard(brokers=shop.connection) as first, Guard(brokers=shop.connection) as second:
        session = first.session()
        session.source(ORDER)
        call = session.propose("clerk", "refund")
        twin = second.resume(session.snapshot()).pick_up(call.id)
        racing = [background(each.run, refund) for each in (call, twin)]
        first.present(OPS.approve(first_held(first, session)))
        assert all(isinstance(each.exception(), Refused | None) for each in racing)
    assert len(refund.inputs) == 1


def test_a_decision_lost_with_the_connection_is_asked_for_again(shop, monkeypatch):
    poll, doomed, lost = TopicReader.poll, [], []

    def losing(reader, seconds):
        records = poll(reader, seconds)
        if not lost and any(record.key in doomed for record in records):
            lost.extend(records)
            raise ReadFailure("the connection broke")
        return records

    # The guard's thread is always inside a poll, so a later patch could miss the decision.
    monkeypatch.setattr(TopicReader, "poll", losing)
    with Guard(brokers=shop.connection) as guard:
        session = guard.session()
        session.source(ORDER)
        doomed.append(session.id.encode())
        assert session.handoff("writer", ORDER).verdict == "allow"
        assert lost and len(session.entries()) == 2


def test_an_allow_for_other_content_under_the_same_id_is_not_taken(shop, background):
    with Guard(brokers=shop.connection) as guard:
        session = guard.session()
        session.source(ORDER)
        session.propose("clerk", "send", {"to": "ann"}, id="c")
        racing = [
            background(session.propose, "clerk", "send", {"to": name}, id="c")
            for name in ("ann", "bob")
        ]
        assert racing[0].result().decision.verdict == "allow"
        assert racing[1].exception().cause == "id_conflict"
        with pytest.raises(Undecided) as caught:
            session.source("x" * 17 * 2**20)
        assert caught.value.cause == "too_large"


def test_a_bare_true_approves_nothing_over_kafka(shop):
    with Guard(brokers=shop.connection, on_approval=lambda call: True) as guard:
        session = guard.session()
        session.source(ORDER)
        with pytest.raises(HandrailError, match="signed token"):
            session.propose("clerk", "refund")


def test_with_no_worker_it_fails_closed_and_says_why():
    with Broker() as broker:
        connection = Connection(broker.address)
        broker.create_topics(connection.topics.all, 1)
        guard = Guard(brokers=connection, timeout_seconds=0.3)
        guard.tool(pytest.fail, name="send")
        with pytest.raises(Undecided, match="a worker running") as caught:
            guard.session().tools("clerk").call("send")
        assert (caught.value.cause, caught.value.decision) == ("timeout", None)
        guard.close()
