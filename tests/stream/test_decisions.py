from itertools import permutations

import pytest

from tests.stream.events import drifting_story, new_session

pytestmark = pytest.mark.stream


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
