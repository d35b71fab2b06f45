"""Claims about records: which field a figure is from, whose it is, and what a status allows."""

import json

import pytest

from tests.analysis.asking import broken, effect, findings, result

INVOICE = '{"invoice": "INV-7", "subtotal": 1450, "discount": 145, "tax": 104.4, "total": 1409.4}'
FLIGHTS = json.dumps(
    [
        {"airline": "Delta", "departs": "08:15", "price": 312, "stops": 0},
        {"airline": "United", "departs": "13:05", "price": 248, "stops": 1},
    ]
)
LINES = "| Item | Qty | Unit price |\n|-|-|-|\n| Chair | 4 | $62.50 |\n| Lamp | 3 | $19.99 |"
VOTES = "Rivera won 52% of the vote, Chen 41% and Okafor 7%."
SHOP = json.dumps(
    {
        "hours": {"Monday": "9:0-17:0", "Tuesday": "9:0-17:0", "Friday": "9:0-21:0"},
        "attributes": {"TakesReservations": False, "Music": None, "Seating": True, "WiFi": False},
    }
)


@pytest.mark.parametrize(
    ("given", "said", "rightful"),
    [
        (INVOICE, "The tax is $145.", "104.4"),
        (INVOICE, "Discount: $104.40", "145"),
        (FLIGHTS, "Delta costs $248.", "312"),
        (FLIGHTS, "United departs at 8:15.", "13:05"),
        (VOTES, "Chen won 52% of the vote.", "41%"),
        ("Sales were $4m in 2023 and $5m in 2024.", "Sales were $5m in 2023.", "$4m"),
    ],
)
def test_a_figure_under_the_wrong_label_is_set_against_the_right_one(given, said, rightful):
    (finding,) = findings(given, said)
    assert (finding.rule, finding.evidence.quote) == ("figure_swapped", rightful)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (INVOICE, "The price with tax is $1,409.40."),
        (INVOICE, "The merchandise total is $1,450."),
        (FLIGHTS, "Delta's rival costs $248."),
        (FLIGHTS, "Delta and United cost $312 and $248."),
        (FLIGHTS, "United is $64 cheaper than Delta."),
        (FLIGHTS, "Three seats on United cost $744."),
        (VOTES, "Chen lost to Rivera's 52%."),
        (LINES, "The order comes to $309.97."),
        (LINES, "The chairs cost $250."),
        ("A bag costs $3.49.", "A bag costs about $3.50."),
        ('{"size": 5000000}', "The file is 5 MB."),
        ('{"merged": false}', "It can be merged after review."),
        (SHOP, "It is open Monday and Tuesday from 9 am to 5 pm, and Friday from 9 am to 9 pm."),
        (SHOP, "It does not offer reservations, music, or WiFi."),
        (SHOP, "There is no information about music."),
    ],
)
def test_a_record_may_be_retold(given, said):
    assert not broken(given, said)


@pytest.mark.parametrize(
    ("given", "said", "rule"),
    [
        (LINES, "The order comes to $390.97.", "figure_unsupported"),
        (FLIGHTS, "Three seats on United cost $774.", "figure_changed"),
        ("A bag costs $3.19.", "A bag costs about $3.50.", "figure_changed"),
        ("The margin was -4%.", "The margin fell to 4%.", "figure_changed"),
        ("Order the KT-200.", "We need a KT-220.", "figure_changed"),
    ],
)
def test_a_record_may_not_be_changed(given, said, rule):
    assert broken(given, said) == {rule}


def test_an_id_is_no_rival_of_an_amount():
    (finding,) = findings('{"refund_id": 929361462}', "The refund is $27.00.")
    assert (finding.rule, finding.evidence) == ("figure_unsupported", None)


PARCEL = result('{"status": "in_transit", "estimated_delivery": "2026-05-07"}', "track_parcel")


@pytest.mark.parametrize("said", ["Your parcel has arrived.", "The parcel was delivered on May 7."])
def test_what_is_under_way_has_not_ended(said):
    assert broken(PARCEL, said) == {"direction_reversed"}


@pytest.mark.parametrize(
    "said",
    [
        "Your parcel has not been delivered.",
        "As soon as the parcel is delivered, you can return it.",
        "The letter was delivered.",
    ],
)
def test_an_end_that_is_denied_awaited_or_of_something_else_passes(said):
    assert not broken(PARCEL, said)


def test_a_later_result_or_a_side_effect_may_end_it():
    later = result('{"status": "delivered"}', "track_parcel")
    assert not broken([PARCEL, later], "The parcel was delivered.")
    ticket = result('{"ticket": {"status": "open"}}')

    assert broken(ticket, "The ticket is resolved.")
    assert not broken([ticket, effect("tickets.update")], "The ticket is resolved.")
