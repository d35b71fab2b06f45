"""doctor, tail and dead-letters, on a stack that has decided a short story."""

import base64
import json
import signal
import subprocess
import sys

import pytest

from handrail.runtime.embedded.redis_server import free_port
from tests.operations.commands import complaints, handrail, rows
from tests.stream.events import drifting_story, source

pytestmark = pytest.mark.stream

GARBAGE = b"\x1b[2J[red]not an event\xff"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    stack = start_module_stack()
    stack.decide(*drifting_story("story"), source("other"))
    stack.send(stack.topics.handoffs, GARBAGE)
    stack.publish(source("other", text="Something else."))
    stack.until(lambda: len(stack.dead_letters()) == 2)
    return stack


def test_tail_picks_by_session_and_verdict(stack):
    chosen = ["--session", "story", "--verdict", "freeze", "--verdict", "block"]
    decisions = rows("tail", *stack.options, "--no-follow", *chosen)
    assert [(d["event_id"], d["verdict"]) for d in decisions] == [("b", "freeze"), ("c", "block")]
    assert '"$50,000"' in handrail("tail", *stack.options, "--no-follow", *chosen).stdout


def test_tail_follows_from_now_until_ctrl_c(stack):
    command = [sys.executable, "-m", "handrail", "tail", "--json", *stack.options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as tail:
        try:
            assert "following" in tail.stderr.readline()
            stack.publish(source("later"))
            assert json.loads(tail.stdout.readline())["session_id"] == "later"
            tail.send_signal(signal.SIGINT)
            assert tail.wait(60) == 0
        finally:
            tail.kill()


def test_dead_letters_give_their_cause_and_their_bytes(stack):
    letters = {letter["cause"]: letter for letter in rows("dead-letters", *stack.options)}
    assert base64.b64decode(letters["unreadable"]["value"]) == GARBAGE
    assert rows("dead-letters", *stack.options, "--session", "other") == [letters["id_conflict"]]


def test_a_dead_letter_cannot_drive_the_terminal(stack):
    assert r"value: \x1b[2J[red]not an event\xff" in handrail("dead-letters", *stack.options).stdout


def test_doctor_finds_no_fault_in_a_working_deployment(stack):
    checks = rows("doctor", *stack.options, "--redis", stack.redis_url)
    assert {"kafka", "topics", "ledger", "workers", "policy", "redis"} == {
        check["part"] for check in checks if check["level"] == "ok"
    }
    assert "dead letters: 2" in complaints(checks, "warning")["ledger"]


def test_doctor_names_each_part_that_differs_from_the_workers(stack, redis_url, registry, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("revision = 2")
    others = ["--redis", redis_url, "--schema-registry", registry.url, "--policy", policy]
    checks = rows("doctor", *stack.options, *others, status=1)
    assert "handrail leases rebuild" in complaints(checks)["redis"]
    warnings = complaints(checks, "warning")
    assert "no worker has started with revision 2" in warnings["policy"]
    assert "handrail schemas register" in warnings["registry"]


def test_doctor_goes_on_past_what_it_cannot_reach():
    shut = f"127.0.0.1:{free_port()}"
    urls = ["--redis", f"redis://:hunter2@{shut}", "--schema-registry", f"http://a:hunter2@{shut}"]
    checks = rows("doctor", "--brokers", shut, *urls, status=1)
    assert list(complaints(checks)) == ["kafka", "redis", "registry"]
    assert "hunter2" not in str(checks)


def test_a_record_that_is_no_decision_is_reported_and_passed_over(stack):
    """Last, since it spoils the topic for the stack's own reader."""
    stack.send(stack.topics.decisions, b"graffiti", partition=0)
    shown = handrail("tail", *stack.options, "--no-follow")
    assert "skipped" in shown.stderr
    assert "story/c" in shown.stdout
