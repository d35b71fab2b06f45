import os
import shutil
import signal
from ctypes import c_int, c_int16, c_size_t

import pytest

from handrail.core.policy import Policy
from tests.chaos.checker import check_topics
from tests.stack import BROKERS, ROOT_IMPORTABLE
from tests.stream.events import call, drifting_story, handoff, new_session, source
from tests.stream.processes import eventually, log_lines

pytestmark = pytest.mark.stream

# The least that Kafka allows by default; the embedded broker has its own, shorter default.
QUICK_TAKEOVER = {"worker_args": ["--session-timeout", "6"]} if BROKERS else {}
PRODUCE, TOPIC_AUTHORIZATION_FAILED = 0, 29


def stories(count):
    return [event for _ in range(count) for event in drifting_story(new_session())]


def sources(count):
    return [source(new_session()) for _ in range(3 * count)]


def interrupt_a_backlog(stack, worker, make=stories):
    """Leave the worker stopped, with events that it has decided and events that it has not."""
    events = []
    while True:
        decided = len(stack.records(stack.topics.ledger))
        os.kill(worker.pid, signal.SIGSTOP)
        stack.publish(*(backlog := make(300)))
        events += backlog
        os.kill(worker.pid, signal.SIGCONT)
        eventually(lambda decided=decided: len(stack.records(stack.topics.ledger)) > decided)
        os.kill(worker.pid, signal.SIGSTOP)
        if sum(decision.final for decision in stack.decisions()) < len(events):
            return events


def assert_decided_once_with_no_fork(stack, events):
    verdicts = [decision.verdict for decision in stack.finals(*events)]
    assert verdicts == ["allow", "freeze", "block"] * (len(events) // 3)
    assert check_topics(stack.connection).faults == []


@pytest.mark.parametrize("wiped", [False, True], ids=["with its folder", "without its folder"])
def test_kill_9_under_a_backlog_loses_nothing_and_forks_nothing(start_stack, wiped):
    stack = start_stack("[timeouts]\nparent_seconds = 600", **QUICK_TAKEOVER)
    worker = stack.workers[0]
    stack.decide(source(earlier := new_session()))
    stack.until(lambda: stack.uncommitted(stack.topics.log) == 0)
    events = interrupt_a_backlog(stack, worker)
    worker.kill()
    if wiped:
        shutil.rmtree(stack.data_dir(worker))
    worker.start()
    assert_decided_once_with_no_fork(stack, events)
    assert stack.decide(handoff(earlier, text="The budget is $7k."))[0].verdict == "freeze"


def test_a_paused_worker_that_wakes_after_a_takeover_forks_nothing(start_stack):
    stack = start_stack("[timeouts]\nparent_seconds = 600", **QUICK_TAKEOVER)
    zombie = stack.workers[0]
    events = interrupt_a_backlog(stack, zombie)
    stack.add_worker()
    stack.finals(*events)
    os.kill(zombie.pid, signal.SIGCONT)
    stack.wait_ready()
    stack.publish(*(later := stories(20)))
    assert_decided_once_with_no_fork(stack, events + later)


def test_a_hold_outlives_its_worker_and_a_session_outlives_its_policy(start_stack):
    stack = start_stack("[timeouts]\nparent_seconds = 3", **QUICK_TAKEOVER)
    orphan = handoff(new_session(), parents=["nobody"])
    stack.decide(source(session := new_session()))
    stack.publish(orphan)
    stack.until(lambda: len(stack.decisions()) > 1 and not stack.uncommitted(stack.topics.log))
    stack.workers[0].kill()
    stack.add_worker(Policy("revision = 2\n[tools.publish]"))
    assert stack.finals(orphan)[0].reason == "parent_missing"
    assert stack.decide(call(session))[0].verdict == "allow"
    assert check_topics(stack.connection).faults == []


def test_sigterm_finishes_its_writes_and_commits_so_nothing_is_written_twice(start_stack):
    stack = start_stack("[timeouts]\nparent_seconds = 600", **QUICK_TAKEOVER)
    worker = stack.workers[0]
    # A handoff that waits for an analyser holds the commit back, and what follows it is repeated.
    events = interrupt_a_backlog(stack, worker, sources)
    os.kill(worker.pid, signal.SIGCONT)
    assert worker.stop() == 0
    assert log_lines(worker)[-1]["message"] == "stopped"
    worker.start()
    assert {decision.verdict for decision in stack.finals(*events)} == {"allow"}
    counts = check_topics(stack.connection).counts
    assert (counts["repeated entries"], counts["repeated decisions"]) == (0, 0)


def test_an_agent_that_fails_stops_the_worker_and_its_record_is_not_committed(start_stack):
    stack = start_stack()
    worker = stack.workers[0]
    stack.send(stack.topics.log, b"written by something that is not a worker", partition=1)
    assert eventually(lambda: worker.status) == 1
    assert f"{stack.topics.log} partition 1 offset 0" in log_lines(worker)[-1]["error"]
    assert stack.uncommitted(stack.topics.log) == 1


def test_a_write_that_fails_stops_the_worker_and_its_event_is_not_committed(start_stack):
    stack = start_stack(brokers=None)
    worker = stack.workers[0]
    os.kill(worker.pid, signal.SIGSTOP)
    stack.publish(event := source(new_session()))
    # The key and the envelope are acknowledged, and then the entry is refused.
    errors = (c_int * 3)(0, 0, TOPIC_AUTHORIZATION_FAILED)
    stack.mock("push_request_errors_array", c_int16(PRODUCE), c_size_t(3), errors)
    os.kill(worker.pid, signal.SIGCONT)
    assert eventually(lambda: worker.status) == 1
    assert (stack.decisions(), stack.uncommitted(stack.topics.log)) == ([], 1)
    worker.start()
    assert stack.finals(event)[0].verdict == "allow"


def test_a_worker_waits_out_a_leader_that_has_been_replaced(start_stack):
    stack = start_stack(partitions=1, worker_env=ROOT_IMPORTABLE)
    stack.decide(source("s"))
    worker = stack.workers[0]
    worker.stop()
    worker.command[1:4] = ["-m", "tests.stream.stale_leader"]
    worker.start()
    worker.wait_ready()
    for number in range(4):
        stack.decide(handoff("s", f"b{number}"))
    assert worker.running and worker.log.count("refused a fetch") == 3
