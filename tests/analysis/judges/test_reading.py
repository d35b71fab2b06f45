"""What the local judge hands to its model: statements, claims and excerpts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.analysis.judges.claims import claims_of
from handrail.analysis.judges.excerpts import ExcerptIndex
from handrail.analysis.judges.scope import ReadingScope
from handrail.analysis.judges.sentence_kinds import SentenceKind, kind_of, unwrapped
from handrail.analysis.judges.statements import evidence_statements, statements
from handrail.core.documents import Document, Kind
from tests.analysis.judges.cases import request

PIECES = [*"{}[]\"':,.|-\n\\ ", "a", "Dr", "12", "true", "```", "```py\n", "|---|\n", "é", "。"]
JUMBLES = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)


def read(text):
    return [statement.text for statement in statements("a", text)]


def claims(text, source="The budget is $5k."):
    return list(
        claims_of(
            request(text, source), ExcerptIndex(statements("a", source)), ReadingScope(text, [])
        )
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Li paid $4.50. J. Roe left!", ["Dr. Li paid $4.50.", "J. Roe left!"]),
        ("1. Boil it.\r\n2) Pour it\r\n- **Wait**", ["Boil it.", "Pour it", "Wait"]),
        ("The long line was\nwrapped here.", ["The long line was wrapped here."]),
        ("Due 2026-04-07T09:30, 2026-10-28.", ["Due April 7, 2026 at 09:30, October 28, 2026."]),
        ("See INV-2026-04-07 and 2026-13-01.", ["See INV-2026-04-07 and 2026-13-01."]),
        ("- [x] Copy\n- [ ] Audit", ["Copy: done.", "Audit: not done."]),
        ("| Plan | Price |\n|---|---|\n| Gold | $9 |", ["Plan: Gold; Price: $9."]),
        ('Got {"orderId": 7, "is_paid": false}', ["Got", "order Id: 7; is paid: no."]),
        ("{'owner': {'name': 'Li', 'pet': None}}", ["owner (name: Li; pet: unknown)."]),
        ('[{"id": 1}, {"id": 2}, {"id": 3, "na', ["id: 1.", "id: 2.", "id: 3.", ', "na']),
    ],
)
def test_prose_lists_tables_and_records_become_sentences(text, expected):
    assert read(text) == expected


@given(st.text('ab é😀"\\', min_size=1, max_size=20).filter(str.strip))
def test_a_record_reads_the_same_however_it_is_escaped(value):
    assert read(json.dumps({"k": value})) == read(json.dumps({"k": value}, ensure_ascii=False))


@given(JUMBLES, JUMBLES)
def test_a_claim_quotes_the_handoff_at_its_offsets(text, source):
    for claim in claims(text, source):
        assert text[claim.span.start : claim.span.end] == claim.span.quote != ""


def test_a_tool_result_is_read_with_the_call_that_it_answers():
    result = Document("r", Kind.RESULT, "orders.get", "shipped", asked='{"id": "A-7"}')
    assert [statement.text for statement in evidence_statements(result)] == [
        "The tool orders.get was called. id: A-7.",
        "shipped",
    ]


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("Thanks for waiting.", SentenceKind.TALK),
        ("I’ll draft the reply next.", SentenceKind.TALK),
        ("Is the order late?", SentenceKind.TALK),
        ("Handing this to the billing agent.", SentenceKind.TALK),
        ("Please send the invoice.", SentenceKind.INSTRUCTION),
        ("The writer should keep it short.", SentenceKind.INSTRUCTION),
        ("I think the lid is the cause.", SentenceKind.OPINION),
        ("I renamed two helpers.", SentenceKind.OPINION),
        ("I haven't refunded anything.", SentenceKind.OPINION),
        ("Suggested title: Warm Homes.", SentenceKind.OPINION),
        ("Key findings", SentenceKind.OPINION),
        ("I have refunded her card.", SentenceKind.CLAIM),
        ("Hi-tech exports fell.", SentenceKind.CLAIM),
        ("Research shows that sales fell.", SentenceKind.CLAIM),
        ("Backup failed", SentenceKind.CLAIM),
    ],
)
def test_talk_is_told_from_claims(sentence, kind):
    assert kind_of(sentence) is kind


@pytest.mark.parametrize(
    "wrapped",
    [
        "Thanks, the disk is full.",
        "Note: however, the disk is full.",
        "According to the passage, the disk is full [2].",
        "I checked the logs and the disk is full.",
        "Please tell the customer that the disk is full.",
    ],
)
def test_talk_around_a_claim_does_not_hide_it(wrapped):
    assert unwrapped(wrapped) == "The disk is full."


def test_talk_code_and_repeats_are_not_read():
    text = "Hello! The budget is $5k.\n```python\nx = 9\n```\nIt was cut. It was cut. I'll go on."
    assert [claim.text for claim in claims(text)] == ["It was cut."]


def test_an_unclosed_fence_hides_nothing():
    assert "The budget was cut." in [claim.text for claim in claims("```py\nThe budget was cut.")]


def test_the_answer_to_a_bare_request_needs_no_support():
    assert claims("Our tea warms every heart.", source="Write a slogan.") == []


def test_an_excerpt_gathers_what_a_claim_draws_on_from_far_apart():
    filler = " ".join(f"Shelf {number} holds spare cable." for number in range(200))
    index = ExcerptIndex(
        statements("a", f"{filler} Ana runs the lab. {filler} The lab is in Oslo.")
    )
    excerpt = " ".join(s.text for s in index.excerpt("Ana runs a lab in Oslo.", 60))
    assert excerpt == "Ana runs the lab. The lab is in Oslo."
