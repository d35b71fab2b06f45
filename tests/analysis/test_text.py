import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.analysis.text.records import records
from handrail.analysis.text.sentences import MAX_SENTENCE_CHARACTERS, sentences
from handrail.analysis.text.words import stem, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Lee paid $4.50. It came.", ["Dr. Lee paid $4.50.", "It came."]),
        ("1. First\n2. Second\n- third", ["First", "Second", "third"]),
        ("The line was wrapped\nin the middle.", ["The line was wrapped\nin the middle."]),
        ("name: Ann\r\nage: 4", ["name: Ann", "age: 4"]),
        ("好。不好！", ["好。", "不好！"]),
        ("**It is done.** Next", ["**It is done.**", "Next"]),
    ],
)
def test_text_is_cut_into_sentences(text, expected):
    assert [text[start:end] for start, end in sentences(text)] == expected


@given(st.text("ab1 .\n-", max_size=60), st.integers(1, 40))
def test_sentences_are_bounded_and_lose_no_letter(piece, times):
    text = piece * times
    cut = [text[start:end] for start, end in sentences(text)]
    assert all(len(sentence) <= MAX_SENTENCE_CHARACTERS for sentence in cut)
    assert "".join(cut).count("a") == text.count("a")


@pytest.mark.parametrize("printed", [json.dumps, repr])
def test_a_record_inside_prose_is_read_by_field(printed):
    text = "Found " + printed({"unit_price": 4.5, "buyer": {"name": "Zoë", "vip": True}}) + " today"
    (record,) = records(text)
    read = [(field.heading, field.name, field.value) for field in record.fields]
    assert read == [("", "unit price", "4.5"), ("buyer", "name", "Zoë"), ("buyer", "vip", "true")]
    assert text[record.fields[0].value_start : record.fields[0].end] == "4.5"
    assert record.outer == {record.fields[1].owner: record.start}


def test_a_record_that_is_cut_short_keeps_its_fields():
    (record,) = records('[{"id": 1}, {"id": 2, "na')
    assert [field.value for field in record.fields] == ["1", "2"]


def test_forms_of_a_word_share_a_stem():
    assert {stem(word) for word in words("Refunded refunds, REFUNDING")} == {"refund"}
