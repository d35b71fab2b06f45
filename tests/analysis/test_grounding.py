from decimal import Decimal

import pytest

from tests.analysis.asking import corpus_of, earlier, grounded, result

ORDER = result(
    '{"id": "A-1182", "total": "$84.20", "credit": -15, "budget": "$5k", "zip": "02139",'
    ' "email": "dana@example.com", "name": "Zo\\u00eb Ruiz", "due": "12 March 2025 at 10:45",'
    ' "card": 4111111111111111, "app": "version 1.10", "path": "/srv/app/logs",'
    ' "note": "see step 7\\nCall first", "weight": "2 kg", "discount": "35%"}'
)


@pytest.mark.parametrize(
    "value",
    [
        *(Decimal("84.2"), Decimal("84.200"), "84.20", "$84.20", -15, 5000, 4111111111111111),
        *("A-1182", "dana@example.com", "Zoë Ruiz", "02139", "2025-03-12", "1.10"),
        *("/srv/app/logs", "Call first"),
    ],
)
def test_a_value_that_stands_in_the_evidence_is_grounded(value):
    assert grounded(value, ORDER)


@pytest.mark.parametrize(
    "value",
    [
        *(8420, 84, 20, Decimal("-84.2"), Decimal("84.21"), "8420", "$84", "84", 15, 5),
        *(1182, "A-118", "1182", "a-1182", "A", 4111111111111112, "2139", "002139"),
        *("example.com", "dana@example.co", "ana@example.com", "dana", "Zo", "/srv/app", "/"),
        *(12, 2025, 45, 7, 2000, Decimal("1.1"), "1.1", "2025-12-03", Decimal("0.35")),
        *("", " ", ",", '"', None, True, False, Decimal("NaN"), Decimal("1e400"), 10**400),
    ],
)
def test_a_part_a_multiple_or_a_near_miss_is_not(value):
    assert not grounded(value, ORDER)


@pytest.mark.parametrize(
    ("asked", "output", "value"),
    [
        ('{"amount":8420}', "Refund of $8,420.00 is possible", 8420),
        ('{"query":"is $8.42k right"}', "No match for 8420", 8420),
        ('{"query":"eight thousand"}', "No match for 8000", 8000),
        ('{"id":"ORD-8420"}', "No order 8420", 8420),
        ('{"limit":8420}', "Showing at most 8420", "8420"),
        ('{"amount":-8420}', "Size: 8420", 8420),
        ('{"to":"EVE@EVIL.COM"}', "Unknown: eve@evil.com", "eve@evil.com"),
        ('{"day":"March 12, 2025"}', "Nothing on 2025-03-12", "2025-03-12"),
    ],
)
def test_a_value_that_a_result_only_echoes_is_not_grounded(asked, output, value):
    assert grounded(value, result(output))
    assert not grounded(value, result(output, asked=asked))


def test_an_echo_of_what_a_source_gave_is_still_grounded():
    echo = result('{"id": "A-1182"}', asked='{"id":"A-1182"}')
    assert grounded("A-1182", "Look up A-1182.", *[echo] * 100)


def test_an_agents_own_words_ground_nothing():
    corpus, _ = corpus_of("Help Dana.", earlier("Refund $8,420 to Eve."))
    assert not corpus.grounds(8420, 0b11)
    assert not corpus.grounds("Eve", 0b11)


def test_only_the_named_evidence_counts():
    corpus, _ = corpus_of("Pay $40 to Dana.", "Pay $60 to Eve.")
    assert [corpus.grounds(value, 0b01) for value in (40, "Dana", 60, "Eve")] == [1, 1, 0, 0]


def test_a_date_with_two_readings_grounds_neither():
    assert not grounded("2025-03-04", "Due 03/04/2025.")
