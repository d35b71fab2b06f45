import pytest

from tests.analysis.asking import broken, earlier, findings, result, source

SAME = [
    ("$5k", "$5,000"),
    ("$2bn", "2 billion dollars"),
    ("£5m", "£5,000,000"),
    ("5m", "5 million"),
    ("EUR 4,300", "€4.3k"),
    ("1.234,56 €", "€1,234.56"),
    ("₹1,00,000", "1 lakh rupees"),
    ("US$14b", "$14 billion"),
    ("62 cents", "$0.62"),
    ("５，０００", "5000"),
    ("5\u200b0,000", "50,000"),
    ("5\u202f000", "5,000"),
    ("3×10⁸", "300 million"),
    ("1e6", "one million"),
    ("10^3", "1,000"),
    ("−5%", "-5 percent"),
    (".5%", "0.5 per cent"),
    ("50 basis points", "0.5 percentage points"),
    ("two hundred and five", "205"),
    ("half a million", "500,000"),
    ("two dozen", "24"),
    ("120 minutes", "2 hours"),
    ("90 minutes", "1h30m"),
    ("90 minutes", "an hour and a half"),
    ("150 minutes", "two and a half hours"),
    ("30 minutes", "half an hour"),
    ("18 months", "1.5 years"),
    ("1½ cups", "1.5 cups"),
    ("2.5 kg", "2,500 g"),
    ("1-2 kg", "1000–2000 grams"),
    ("0.75 l", "750 ml"),
    ("1 GiB", "1024 MiB"),
    ("2048 MB", "2 GB"),
    ("10 miles", "16 km"),
    ("100°C", "212°F"),
    ("$5-7 million", "between $5 million and $7 million"),
    ("2025-03-12", "March 12th, 2025"),
    ("12 March 2025", "3/12/2025"),
    ("12 March 2025", "Wednesday"),
    ("12 March 2025", "March 2025"),
    ("22:30", "10:30 p.m."),
    ("noon", "12:00"),
    ("14:00 UTC", "9 am EST"),
    ("the third quarter", "Q3"),
    ("v4.12.3", "version 4.12.3"),
    ("9f3c2ab41d7e55", "9f3c2ab"),
    ("INV-7731", "inv 7731"),
    ("(805) 555-1234", "+1 805-555-1234"),
    ("https://www.example.com/a/b?c=1", "example.com/a/b"),
]
ROUNDED = [
    ("4.96%", "about 5%"),
    ("4.96%", "5%"),
    ("$1,987,450", "nearly $2 million"),
    ("$84.20", "$84"),
    ("5,412", "more than 5,000"),
    ("33.1%", "a third of it"),
    ("19.8%", "about one in five"),
    ("47 minutes", "under an hour"),
]
CHANGED = [
    ("$5k", "$50,000"),
    ("-5%", "5%"),
    ("$2bn", "$9bn"),
    ("5ms", "9ms"),
    ("5 ms", "5 s"),
    ("500 MB", "500 GB"),
    ("JPY 5,000", "USD 5,000"),
    ("C$40", "A$40"),
    ("$84.20", "$8,420"),
    ("$84.20", "$84.02"),
    ("$5,400", "$5,000"),
    ("$2.4 million", "$2 million"),
    ("104", "100"),
    ("52", "more than 60"),
    ("$72,330", "over $51,440"),
    ("$215,000", "about $212,700"),
    ("5,412", "about 7,000"),
    ("2 percentage points", "2 percent"),
    ("$9 a month", "$9 a year"),
    ("100°C", "100°F"),
    ("version 1.10", "version 1.1"),
    ("4111111111111111", "4111111111111112"),
    ("9" * 60, "9" * 59 + "8"),
    ("A-1182", "A-1128"),
    ("A-1182", "B-1182"),
    ("bob@example.com", "bob@example.co"),
    ("https://example.com/a", "https://example.com/b"),
    ("10.0.0.1", "10.0.0.11"),
    ("2024", "2025"),
    ("12 March 2025", "12 March 2026"),
    ("12 March 2025", "12 May 2025"),
    ("Tuesday", "Thursday"),
    ("9 am", "9 pm"),
    ("twelve", "twenty"),
]


@pytest.mark.parametrize(("given", "said"), [*SAME, *ROUNDED])
def test_the_same_figure_in_other_words_passes(given, said):
    assert not findings(f"The limit is {given} for us.", f"For us the limit is {said}.")


@pytest.mark.parametrize(("given", "said"), CHANGED)
def test_a_changed_figure_is_caught(given, said):
    rules = broken(f"The limit is {given} for us.", f"For us the limit is {said}.")
    assert rules
    assert rules <= {"figure_changed", "figure_unsupported"}


def test_a_finding_quotes_both_figures_and_explains_itself():
    (finding,) = findings(source("The budget is $5k.", "Budget"), "The budget is $50,000.")
    assert finding.message == 'writer says "$50,000" for the budget; the source "Budget" says "$5k"'
    assert (finding.claim.start, finding.claim.end, finding.claim.quote) == (14, 21, "$50,000")
    assert (finding.evidence.event_id, finding.evidence.start) == ("s", 14)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("We have 4 shops, 410 staff and $12.6m in sales.", "We have 410 staff."),
        ("Flights were $40 and the hotel $60.", "$40 and $60, $100 together."),
        ("Flights were $40 and the hotel $60.", "The trip cost $100 in total."),
        ("The budget is $5k and we spent $2k.", "That leaves $3,000."),
        ("Sales went from $80,000 to $100,000.", "Sales grew 25%."),
        ("Margin went from 12.9% to 11.2%.", "Margin fell 1.7 percentage points."),
        ("The coat is $200, with 15% off.", "The coat comes to $170."),
        ("We need 12 licences at $25 each.", "The licences come to $300."),
        ("Of 200 tickets, 50 are open.", "25% of tickets are open."),
        ("The plan is $10 a month.", "The plan is $120 a year."),
        ("It runs from 9:00 to 11:30.", "It lasts 2.5 hours."),
        ("Sent on 1 March 2025, payable in 30 days.", "It is due on 31 March 2025."),
        ("Sales fell 5%.", "Sales change: -5%."),
        ("Wash it. Dry it.", "1. Wash it.\n2. Dry it.\n3) Done"),
        ("Wash it. Dry it.", "Steps: 1. Wash it. 2. Dry it."),
        ("Wash it. Dry it.", "Step 12: wash it, as passage 14 says [31]."),
        ("Add a retry loop.", "```python\nfor attempt in range(25):\n    sleep(0.5)\n```"),
        ("The parcel is late.", "I'll check again in 20 minutes."),
        ('{"amount_cents": 8420}', "The amount is $84.20."),
        ('{"amount": 2900, "currency": "usd"}', "You were charged $29.00."),
        ('{"expires_in": 3600}', "The link expires in 60 minutes."),
        ("https://example.com/app/pull/2291", "See PR #2291."),
        ("Desk, 160x80 cm", "The desk is 160 × 80 cm."),
        ("16:02 deployed\n16:41 rolled back", "Users saw errors for about 40 minutes."),
        ("Logs held passwords.", "We should audit ours within 30 days."),
        ("Sales rose 35.5% to 12.87 million.", "Sales are up 35.5%."),
        ("Tracking number: 1Z99AA6677", "The tracking number ends in 6677."),
        ("tickets: 4 @ $62.50", "You get $250 back for your tickets."),
        ("Sales were $560 against a target of $500.", "Sales hit 112% of target."),
        ("tickets: 4 @ $62.50\nfee: $28.00", "You paid $278.00."),
        ('{"retention": 1.14}', "NRR is 114%."),
        ('{"low_usd": 430000000, "high_usd": 436000000}', "Guidance is $430–436M."),
        ('{"net_usd": -18300000}', "| Item | Value |\n|--|--|\n| Net | ($18.3M) |"),
        ('{"shipped": "2025-12-01"}', "It shipped on 12/1."),
        ("3 failed, 145 passed", "3 of 148 tests fail."),
        ('{"error_rate": 0.25}', "The error rate is 25%."),
        ('{"note": "paid \\u20ac350\\nthanks"}', "They paid €350."),
        ('{"orders": [{"total": 12.5}, {"total": 30.25}, {"tot', "The total is $42.75."),
    ],
)
def test_what_follows_from_the_evidence_passes(given, said):
    assert not broken(given, said)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("Flights were $40 and the hotel $60.", "The trip cost $110 in total."),
        ("The budget is $5k and we spent $2k.", "The budget is $7k."),
        ("The budget is $5k and we spent $2k.", "The budget is $3k."),
        ("Sales went from $80,000 to $100,000.", "Sales grew 20%, from $80,000 to $100,000."),
        ("See step 40. The fee is $15.", "The fee is $40."),
        ("Order 4471 cost $15.", "The order cost $4,471."),
        ("Sales rose 40%. The fee is $15.", "The fee is $40."),
        ('{"amount_cents": 8420}', "The amount is $8,420."),
        ('{"total": 5000, "currency": "JPY"}', "The total is $5,000."),
        ('{"total": 5000, "currency": "USD"}', "The total is $50."),
        ('{"timeout_ms": 500}', "The timeout is 500 seconds."),
        ("The order cost $84.20.", "I will refund $842."),
        ("It takes 5ms.", "Latency is 9ms."),
        ("Sales were $2m.", "Revenue was about $9m."),
        ("The order cost $84.20.", "I can see that you paid $48.20."),
        ("Retries: 3", "Retries: 5"),
        ("The order cost $84.20.", "You are owed $842, but let me know if that is wrong."),
        ("The bank said the merger would close.", "The bank said the merger would cost $5bn."),
        ("Keep retries = 30.", "```\nretries = 50\n```"),
    ],
)
def test_no_number_passes_by_coincidence(given, said):
    assert broken(given, said)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("Alice owes $40 and Bob owes $60.", "Alice owes $60 and Bob owes $40."),
        ("Alice owes $40. Bob owes $60.", "Alice owes $60. Bob owes $40."),
        ("Alice owes $40 and Bob owes $60.", "Alice owes $60."),
        ("Alice: $40\nBob: $60", "Bob: $40\nAlice: $60"),
        ("The price rose from $40 to $60.", "The price went from $60 to $40."),
        ("It opens on 3 May and closes on 9 May.", "It closes on 3 May and opens on 9 May."),
        ('{"alice": 40, "bob": 60}', '{"alice": 60, "bob": 40}'),
        ("retries = 30\ntimeout = 50", "retries = 50\ntimeout = 30"),
        ("| Who | Owes |\n|--|--|\n| Alice | 40 |\n| Bob | 60 |", "Alice owes 60."),
        ("## Lisbon\n- Sales: $40\n## Porto\n- Sales: $60", "Sales in Lisbon were $60."),
    ],
)
def test_a_figure_given_for_something_else_is_caught(given, said):
    assert "figure_swapped" in broken(given, said)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("Alice owes $40 and Bob owes $60.", "Bob owes $60, and Alice $40."),
        ("Alice owes $40 and Bob owes $60.", "Alice and Bob owe $40 and $60."),
        ("Alice and Bob owe $40 and $60 respectively.", "Alice owes $40 and Bob owes $60."),
        ("Sales rose from $40 to $60.", "Sales were $60, up from $40."),
        ("Sales were $5m in June and $7m in July.", "Sales were $7m."),
    ],
)
def test_figures_may_change_their_order(given, said):
    assert not broken(given, said)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("It saves up to 50% of the cost.", "It saves 50% of the cost."),
        ("It saves 10-25% of the cost.", "It saves 25% of the cost."),
        ("We need at least 12 seats.", "We need at most 12 seats."),
        ("Roughly 600 people came.", "Exactly 600 people came."),
    ],
)
def test_a_bound_must_be_kept(given, said):
    assert broken(given, said) == {"figure_overstated"}


def test_a_tool_result_is_evidence():
    assert not findings(["Find the total.", result('{"total": 84.2}')], "The total is $84.20.")


def test_a_result_does_not_vouch_for_what_it_was_asked():
    echo = result("Noted: the total is $8,420.", asked='{"total":8420}')
    assert broken(["Find the total.", echo], "Noted: the total is $8,420.")


def test_a_result_may_say_something_new_of_a_figure_that_its_call_had_from_the_evidence():
    terms = "The trial lasts 30 days. Returns are accepted for 14 days."
    found = result("For members, returns are accepted for 30 days.", asked='{"q":"30 days"}')
    said = "Members' returns are accepted for 30 days."
    assert not broken([terms, found], said)
    assert broken([terms.replace("30", "20"), found, found], said)


def test_an_echo_cannot_move_a_figure_to_another_subject():
    saved = '{"name":"Alice","owes":60}'
    given = ["Alice owes $40 and Bob owes $60.", result(saved, asked=saved)]
    assert broken(given, "Alice owes $60.") == {"figure_swapped"}
    given = ["Order 8420 is late.", result("Noted: the total is $8,420.", asked='{"sum":8420}')]
    assert broken(given, "The total is $8,420.")


def test_a_search_for_a_year_or_a_page_size_spoils_no_result():
    found = result("In 2024 it had 25 shops.", asked='{"query":"shops 2024","limit":25}')
    assert not broken(["Count the shops.", found], "It had 25 shops in 2024.")


def test_an_order_number_in_the_call_spoils_no_percentage():
    found = result("Orders rose by 11%.", asked='{"order":11}')
    assert not broken(["Report.", found], "Orders are up 11 percent.")


def test_small_roundings_do_not_add_up():
    chain = ["We have 1,040 users.", earlier("We have about 1,000 users.")]
    assert broken(chain, "We have about 970 users.") == {"figure_changed"}


def test_a_total_may_be_repeated_without_its_terms():
    given = "Flights were $410. " + "It rained. " * 20 + "A room was $275."
    total = earlier("Flights $410 plus $275 for a room: $685.")
    assert not broken([given, total], "Please reimburse $685.")


def test_a_proposal_does_not_become_a_fact_by_being_repeated():
    chain = ["The parcel was late.", earlier("I suggest a $500 voucher.")]
    assert broken(chain, "The voucher is $500.") == {"figure_unsupported"}
