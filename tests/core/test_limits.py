import pytest

from handrail.core.decisions import decision_of
from handrail.core.fold import DeadLetterCause
from handrail.ledger.codecs import Format, encode_decision, encode_entry
from tests.core.story import Story


def limited(limit):
    story = Story(f"[limits]\n{limit}\n[tools.look]\n")
    story.source("Ten chars.")
    return story


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 0


@pytest.mark.parametrize(
    ("limit", "within", "over"),
    [
        ("text_characters = 12", {"text": "😀" * 12}, {"text": "😀" * 13}),
        ("session_characters = 20", {"text": "x" * 10}, {"text": "x"}),
        ("stages = 2", {"text": "x"}, {"text": "x"}),
        ("json_depth = 3", {"input": nested(3)}, {"input": nested(4)}),
        ("json_values = 4", {"input": {"a": [1, 2]}}, {"input": {"a": [1, 2, 3]}}),
    ],
)
def test_an_event_over_a_limit_is_blocked_by_name_and_joins_nothing(limit, within, over):
    story = limited(limit)

    def send(fields):
        return story.source(**fields) if "text" in fields else story.call("look", **fields)

    assert send(within).verdict == "allow"
    decision = send(over)
    assert (decision.verdict, decision.reason, decision.frozen) == ("block", "over_limit", False)
    assert f"limits.{limit.split()[0]}" in decision.message
    assert story.entries[-1].content.keys() == {"message", "event_digest"}
    assert story.entries[-1].header.parents == ()


def test_a_full_session_takes_no_new_work_but_can_be_finished():
    story = limited("entries = 2")
    call = story.call("look")
    for refused in (story.handoff, lambda: story.send("approval", token="x")):
        assert refused() is None
        assert story.step.refused.cause is DeadLetterCause.SESSION_FULL
    assert story.result(call).verdict == "allow"
    assert story.result(call) is None
    assert story.send("close").verdict == "allow"


def test_the_result_of_a_call_is_kept_when_the_session_has_no_room_for_text():
    story = limited("session_characters = 15")
    assert story.result(story.call("look"), "x" * 100).verdict == "allow"


@pytest.mark.parametrize("characters", [500_000, 24_000])
@pytest.mark.parametrize("filler", ["😀", "\x01", "x"])
def test_the_largest_freeze_fits_the_stated_message_size(filler, characters):
    rules = "".join(
        f"[handoffs.custom.r{n}]\nwhen = 'true'\nmessage = '{'😀' * 1_000}'\n" for n in range(20)
    )
    limits = f"[limits]\ntext_characters = {characters}\n"
    story = Story(f"{limits}[handoffs]\nmode = 'semantic'\n{rules}[tools.look]")
    text = "x" + filler * (characters - 1)
    story.source(text, id="a", guardrail="g" + filler * 19_999)
    ids = [f"{number:04}" + filler * 124 for number in range(999)]
    for event_id in ids:
        story.call("look", id=event_id, parents=["a"])
    while story.handoff(text, claims={"a": text}, parents=["a", *ids]).reason == "over_limit":
        del ids[-len(ids) // 10 :]
    story.reset(parents=["a"])
    story.handoff(text)
    freezes = [entry for entry in story.entries if entry.header.verdict == "freeze"]
    assert len(freezes) == 2
    for entry in freezes:
        sizes = [len(encode_entry(entry)), len(encode_decision(decision_of(entry), Format.JSON))]
        assert max(sizes) < story.policy.limits.message_bytes
