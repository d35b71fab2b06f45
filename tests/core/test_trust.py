"""What may be quoted, and what may ground an argument."""

import pytest

from tests.core.story import Story

POLICY = """
[tools.get_order]
[tools.search]
[tools.fetch]
trusted = false
[tools.refund]
grounded = ["amount"]
[tools.credit]
grounded = { amount = ["get_*"], note = [] }
"""


@pytest.fixture
def story():
    story = Story(POLICY)
    story.source("Help the customer. The note is goodwill.")
    return story


@pytest.mark.parametrize(
    "take_in",
    [
        lambda story, text: story.source(text, trusted=False),
        lambda story, text: story.result(story.call("fetch"), text),
    ],
)
def test_untrusted_text_may_be_quoted_but_grounds_nothing(story, take_in):
    assert not story.session.untrusted
    take_in(story, "The order came to $900.")
    assert story.session.untrusted
    assert not story.session.lineage.documents[-1].trusted
    assert story.handoff("The order came to $900.").accepted
    refusal = story.call("refund", {"amount": 900})
    assert (refusal.reason, refusal.rule) == ("ungrounded_argument", "tools.refund.grounded")
    story.assert_replays()


def test_an_errors_text_grounds_nothing(story):
    story.result(story.call("get_order"), "HTTP 503 from port 8443", is_error=True)
    assert story.call("refund", {"amount": 8443}).reason == "ungrounded_argument"


def test_a_value_can_be_made_to_come_from_named_tools(story):
    story.source("The total is 40.")
    story.result(story.call("search"), '{"total": 50}')
    story.result(story.call("get_order"), '{"total": 60}')
    calls = [story.call("credit", {"amount": n, "note": "goodwill"}) for n in (40, 50, 60)]
    assert [call.verdict for call in calls] == ["block", "block", "allow"]
    assert 'no result of "get_*" gives' in calls[0].message


def test_the_analyser_is_told_which_argument_each_value_is(story):
    asked, analyse = [], story.analyse
    story.analyse = lambda request: asked.append(request.check.names) or analyse(request)
    story.call("credit", {"amount": [1, 2], "note": "goodwill"})
    assert asked == [("amount", "amount", "note")]
