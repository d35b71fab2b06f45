import psutil
import pytest

from handrail import audit
from tests.stream.events import handoff, source

pytestmark = pytest.mark.stream


def test_an_analyser_that_dies_costs_one_event_a_block_and_replay_needs_no_analyser(start_stack):
    stack = start_stack()
    assert stack.decide(source("s"), handoff("s"))[1].verdict == "allow"
    (analyser,) = psutil.Process(stack.workers[0].pid).children()
    analyser.suspend()
    lost, after = handoff("s", "lost"), handoff("s", "after", "The budget is $50,000.")

    stack.publish(lost, after)
    stack.until(lambda: len(stack.records(stack.topics.log)) == 5)
    # Other sessions go on. These cover every partition, so the guard has read both events.
    stack.decide(*(source(f"other-{number}") for number in range(16)))
    analyser.kill()
    assert [each.reason for each in stack.finals(lost, after)] == ["analysis_failed", "drift"]
    assert all(each.final for each in stack.decisions())
    assert audit.replay(stack.connection).ok
