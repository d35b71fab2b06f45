"""The audit commands against what a real worker wrote."""

import json

import pytest

from handrail.audit import history, replay, sessions, verify
from handrail.core.envelopes import Envelope
from handrail.core.events import Close
from handrail.core.policy import Policy
from handrail.kafka.reading import TopicReader
from handrail.kafka.topics import partition_for
from handrail.ledger.codecs import encode_entry, encode_envelope
from handrail.ledger.retained import ledger_key
from tests.audit.ledgers import PUBLIC_KEY, handrail, plain_story, rewritten, sign
from tests.stream.events import call, drifting_story, source

pytestmark = pytest.mark.stream

SESSIONS = [f"session-{number}" for number in range(6)]


@pytest.fixture(scope="module")
def busy(start_module_stack):
    stack = start_module_stack("[tools.publish]\n[timeouts]\nparent_seconds = 3600\n")
    stack.decide(*(event for session in SESSIONS for event in reversed(drifting_story(session))))
    stack.decide(source("calm"), call("calm"), source("calm", id="invalid", text=None))
    return stack


def write(stack, entry, key=None, shift=0):
    session_id, seq = entry.header.session_id, entry.header.seq
    partition = (partition_for(session_id, 4) + shift) % 4
    key = key or ledger_key(session_id, seq)
    stack.send(stack.topics.ledger, encode_entry(entry), key=key, partition=partition)


def test_the_topics_verify_and_the_log_replays_byte_for_byte(busy):
    for command in ("verify", "replay"):
        done = handrail(command, *busy.options, "--json")
        result = json.loads(done.stdout)
        assert (done.exit_code, result["sessions"], result["entries"]) == (
            0,
            7,
            len(busy.entries()),
        )
    assert replay(busy.connection, "calm").sessions == 1
    assert [each.session_id for each in sessions(busy.connection)] == ["calm", *SESSIONS]


def test_one_session_is_read_from_its_own_partition_alone(busy, monkeypatch):
    monkeypatch.setenv("HANDRAIL_INDEX", "off")
    read, partitions = TopicReader.read, set()

    def watched(reader, *arguments):
        for record in read(reader, *arguments):
            partitions.add(record.partition)
            yield record

    monkeypatch.setattr(TopicReader, "read", watched)
    chain = history(busy.connection, SESSIONS[0]).chain("c")
    assert [node.decision.verdict for node in chain] == ["allow", "freeze", "block"]
    assert partitions == {partition_for(SESSIONS[0], 4)}
    assert len({partition_for(session, 4) for session in SESSIONS}) > 1


def test_a_checkpoint_of_the_topic_vouches_for_an_export(busy, tmp_path):
    folder = sign(busy.connection, tmp_path)
    done = handrail("export", *busy.options, "--session", "calm", "--checkpoints", folder)
    assert handrail("verify", "-", "--public-key", PUBLIC_KEY, input=done.stdout).exit_code == 0


def test_trying_a_policy_writes_nothing(busy, tmp_path):
    def lengths():
        return [len(busy.records(topic)) for topic in busy.topics.all]

    before = lengths()
    (tmp_path / "policy.toml").write_text("")
    done = handrail("replay", *busy.options, "--policy", tmp_path / "policy.toml")
    assert "allow -> block     calm/c" in done.stdout
    assert lengths() == before


def test_records_that_no_worker_wrote_are_found(start_stack):
    stack = start_stack()
    stack.decide(*(source(session) for session in ("forked", "misfiled", "misplaced", "repeated")))
    first = {entry.header.session_id: entry for entry in stack.entries()}
    for worker in stack.workers:
        worker.stop()
    write(stack, first["repeated"])
    write(stack, rewritten([first["forked"]], 0, {"text": "The budget is $50k."})[0])
    write(stack, first["misfiled"], key=ledger_key("misfiled", 1))
    write(stack, first["misplaced"], shift=1)
    for entry in plain_story("invented").entries:
        write(stack, entry)
    result = verify(stack.connection)
    assert (result.fault_count, result.repeats) == (3, 1)
    assert all(" partition " in fault.place for fault in result.faults)
    for problem in ("a fork", "key does not name", "not in its session's partition"):
        assert any(problem in fault.problem for fault in result.faults)
    assert verify(stack.connection, "invented").ok
    (fault,) = replay(stack.connection, "invented").faults
    assert fault.problem == "nothing in the log gives this entry"


def test_a_backlog_is_not_a_fault_but_a_tail_cut_from_the_ledger_is(start_stack, monkeypatch):
    stack = start_stack()
    stack.decide(source("s"))
    stack.decide(source("s", id="b"))
    stack.workers[0].stop()
    close = Close(session_id="s", id="end")
    envelope = Envelope(received_at=0, salt="0", policy=Policy().digest, body=close)
    stack.send(stack.topics.log, encode_envelope(envelope), partition=partition_for("s", 4))
    result = replay(stack.connection)
    assert (result.ok, result.entries, result.pending) == (True, 2, 1)

    read = TopicReader.read
    monkeypatch.setattr(
        TopicReader, "read", lambda reader: (r for r in read(reader) if r.key != ledger_key("s", 1))
    )
    assert verify(stack.connection).ok
    assert 'lacks the entry for "b"' in replay(stack.connection).faults[0].problem


def test_a_wrong_prefix_is_an_error_and_not_an_empty_ledger(busy):
    done = handrail("verify", "--brokers", busy.brokers, "--prefix", "absent")
    assert done.exit_code == 2
    assert "check --prefix" in done.stderr
