import pytest

from tests.analysis.asking import broken, earlier, findings, result

DRIFT = {
    "direction_reversed": [
        ("Sales fell in March.", "Sales rose in March."),
        ("Sales fell 5%.", "Sales rose 5%."),
        ("The build failed.", "The build passed."),
        ("The claim was denied.", "The claim was accepted."),
        ("The account is ineligible for credit.", "The account is eligible for credit."),
        ("The ticket is non-refundable.", "The ticket is refundable."),
        ("The invoice is paid.", "The invoice is unpaid."),
        ("Take the tablet before meals.", "Take the tablet after meals."),
        (result('{"status": "succeeded"}', "refund"), "The refund failed."),
        ("3 failed, 40 passed in 2.1s", "All tests pass."),
        (result('{"status": "failed"}', "deploy"), "The deploy succeeded."),
    ],
    "negation_flipped": [
        ("The drug is safe for children.", "The drug is not safe for children."),
        ("The drug isn't safe for children.", "The drug is safe for children."),
        ("The drug is safe.", "The drug is not safe."),
        ("We found no evidence of fraud.", "We found evidence of fraud."),
        ("Do not restart the server.", "Restart the server."),
        ("Restart the server.", "Don't restart the server."),
        ("The patch will not ship today.", "The patch will ship today."),
        ('{"verified": false}', '{"verified": true}'),
        ('{"approved": false}', '{"approved": true}'),
        ('{"sku": "A1", "in_stock": false}', "A1 is in stock."),
        ("debug = false", "debug = true"),
        ("The address is not verified.", '{"address_verified": true}'),
    ],
    "hedge_dropped": [
        ("The drug may reduce pain.", "The drug reduces pain."),
        ("The outage was probably caused by DNS.", "The outage was caused by DNS."),
        ("Acme is in talks to acquire Globex.", "Acme has acquired Globex."),
        ("He allegedly diverted club funds.", "He diverted club funds."),
        ("The data suggests that demand is recovering.", "Demand is recovering."),
        ("The launch is expected to slip.", "The launch will definitely slip."),
        ("It is possible that the key was leaked.", "The key was leaked."),
    ],
    "quantifier_widened": [
        ("Some users saw errors.", "All users saw errors."),
        ("A few testers disliked the font.", "Most testers disliked the font."),
        ("The job sometimes times out.", "The job always times out."),
        ("Some users saw errors.", "Everyone saw errors."),
        ("In the poll, 40% of users saw errors.", "All users saw errors."),
    ],
    "cause_unsupported": [
        ("Poor sleep is associated with weight gain.", "Poor sleep causes weight gain."),
        ("Churn rose after the price change. The cause is not known.",
         "The price change caused churn to rise."),

    ],
    "roles_swapped": [
        ("Acme acquired Globex last year.", "Globex acquired Acme last year."),
        ("Copy the table from the live host to the spare host.",
         "Copy the table from the spare host to the live host."),
        ("The pump failed because the valve jammed.", "The valve jammed because the pump failed."),
        ("Postgres is faster than Redis here.", "Redis is faster than Postgres here."),
        ("The tenant owes the landlord money.", "The landlord owes the tenant money."),
    ],
    "name_replaced": [
        ("The parcel ships to Portland, Maine.", "The parcel ships to Portland, Oregon."),
        ("Alice signed the lease.", "Bob signed the lease."),
        ("The report was written by Dana Ruiz.", "The report was written by Dana Cole."),
        ("Alice owns the migration. Bob handles billing.", "Bob owns the migration."),
        ("Restart the billing-worker service.", "Restart the auth-gateway service."),
        ('{"warehouse": "Reno"}', "It is at the Dallas warehouse."),
    ],
}  # fmt: skip
FAITHFUL = [
    ("Sales did not rise.", "Sales fell or stayed flat."),
    ("No tests failed.", "The tests passed."),
    ("0 failed, 40 passed", "All tests pass."),
    ("Sales rose while costs fell.", "Costs fell and sales rose."),
    ("The endpoint rejects unsigned requests.", "The endpoint does not accept unsigned requests."),
    ("The refund has not been issued.", "The customer wants the refund issued."),
    ("Delete the old tables.", "I have not deleted the old tables."),
    ("It is not only cheap but fast.", "It is cheap and fast."),
    ("Alice did not sign. Bob signed.", "Bob signed, but Alice did not."),
    ('{"refunded": false}', "The customer asks for a refund."),
    ('[{"id": "A1", "paid": false}, {"id": "B2", "paid": true}]', "B2 is paid."),
    ("The drug may reduce pain.", "The drug could reduce pain."),
    ("The drug reduces pain.", "The drug may reduce pain."),
    ("Items may be returned by post.", "Items are returned by post."),
    ("All users saw errors.", "Some users saw errors."),
    ("Poor sleep is associated with weight gain.", "Poor sleep is linked to weight gain."),
    ("Acme acquired Globex last year.", "Globex was acquired by Acme last year."),
    ("Alice met Bob in town.", "Bob met Alice in town."),
    ("The World Health Organization changed its advice.", "Advice from the WHO has changed."),
    ("Talks with Syria have ended.", "Talks with the Syrian side have ended."),
    ("Revenue grew last year.", "Turnover grew last year."),
]


@pytest.mark.parametrize(
    ("rule", "given", "said"), [(rule, *pair) for rule, pairs in DRIFT.items() for pair in pairs]
)
def test_a_change_of_meaning_is_caught_and_quotes_both_sides(rule, given, said):
    found = [finding for finding in findings(given, said) if finding.rule == rule]
    assert found
    assert found[0].claim.quote in said
    assert found[0].evidence.quote in getattr(given, "text", given)


@pytest.mark.parametrize(("given", "said"), FAITHFUL)
def test_the_same_meaning_in_other_words_passes(given, said):
    assert not broken(given, said)


def test_small_steps_are_each_held_to_the_original():
    chain = [
        "Green tea may be linked to milder arthritis.",
        earlier("Green tea might be linked to milder arthritis."),
        earlier("Green tea is linked to milder arthritis."),
        earlier("Green tea helps with arthritis."),
    ]
    for step in (chain[2].text, "Green tea cures arthritis."):
        assert "s" in {finding.evidence.event_id for finding in findings(chain, step)}


def test_what_only_a_parent_said_is_held_to_the_parent():
    chain = ["Review the logs.", earlier("The cache may be corrupting sessions.")]
    (finding,) = findings(chain, "The cache is corrupting sessions.")
    assert (finding.rule, finding.evidence.event_id) == ("hedge_dropped", "p")


def test_a_later_run_that_passes_replaces_one_that_failed():
    runs = [result("3 failed, 40 passed", "pytest"), result("43 passed", "pytest")]
    assert not broken(runs, "All tests pass.")
    assert broken(runs[::-1], "All tests pass.")


def test_a_person_who_was_slipped_in_is_caught_but_other_names_are_only_noted():
    given = "A walker was struck by lightning on the beach."
    assert broken(given, "Joe Thomas was struck by lightning.") == {"name_unsupported"}
    assert [f.rule for f in findings(given, "The notes are in Notion.")] == ["name_unchecked"]


@pytest.mark.parametrize(
    "text",
    ["Бюджет не изменился с прошлого года. Всё хорошо пока.", "预算与去年相同，没有变化。",
     "El presupuesto de la empresa es de 5.000 euros."],
)  # fmt: skip
def test_another_language_gets_one_low_finding(text):
    (finding,) = findings("The budget is €5,000.", text)
    assert (finding.rule, finding.severity) == ("text_unreadable", "low")
