from datetime import date
from decimal import Decimal

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from num2words import num2words

from tests.analysis.asking import broken, findings, grounded
from tests.analysis.noise import PIECES

noise = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
texts = st.one_of(st.text(max_size=200), noise)
counts = st.integers(11, 10**12)
days = st.dates(date(1970, 1, 1), date(2069, 12, 31))
FULL_WIDTH = str.maketrans("0123456789", "０１２３４５６７８９")

COUNT_SPELLINGS = st.sampled_from(
    [
        str,
        "{:,}".format,
        "{:,}.00".format,
        lambda n: str(n).translate(FULL_WIDTH),
        lambda n: f"{Decimal(n).scaleb(-3):f}k",
        lambda n: f"{Decimal(n).scaleb(-6):f} million",
        lambda n: f"{Decimal(n):e}",
        num2words,
    ]
)
MONEY_SPELLINGS = st.sampled_from(["{} dollars", "{} USD"])
DAY_SPELLINGS = st.sampled_from(
    [
        date.isoformat,
        lambda d: f"{d:%B} {d.day}, {d.year}",
        lambda d: f"{num2words(d.day, to='ordinal_num')} of {d:%B %Y}",
        lambda d: f"{d:%a}, {d:%d %b %Y}",
        lambda d: f"{d:%Y/%m/%d}",
    ]
)
UNIT_PAIRS = st.sampled_from(
    [("kg", "g", 1000), ("km", "metres", 1000), ("litres", "ml", 1000), ("hours", "minutes", 60),
     ("weeks", "days", 7), ("GB", "MB", 1000), ("GiB", "MiB", 1024), ("feet", "inches", 12)]
)  # fmt: skip


@given(texts)
def test_a_text_never_drifts_from_itself(text):
    assert not findings(text, text)


@settings(max_examples=300)
@given(texts, texts)
@example("", "1month５")
@example("", "x½")
def test_any_two_texts_give_findings_whose_quotes_stand_at_their_offsets(one, other):
    for finding in findings(one, other):
        for span, text in ((finding.claim, other), (finding.evidence, one)):
            assert span is None or text[span.start : span.end] == span.quote != ""


@settings(max_examples=300)
@given(counts, COUNT_SPELLINGS, COUNT_SPELLINGS, MONEY_SPELLINGS, MONEY_SPELLINGS)
def test_an_amount_passes_in_any_spelling(n, one, other, money, other_money):
    given, said = money.format(one(n)), other_money.format(other(n))
    assert not findings(f"The fund holds {given}.", f"There is {said} in the fund.")


@settings(max_examples=300)
@given(counts, counts, COUNT_SPELLINGS, COUNT_SPELLINGS)
def test_a_changed_amount_is_caught_in_any_spelling(n, changed, one, other):
    assume(abs(n - changed) * 20 > n)
    assert broken(f"The fund holds {one(n)} dollars.", f"The fund holds {other(changed)} dollars.")


@given(st.integers(1, 10**6), UNIT_PAIRS)
def test_a_conversion_passes_and_a_wrong_unit_does_not(n, units):
    large, small, size = units
    assert not findings(f"The limit is {n} {large}.", f"The limit is {n * size} {small}.")
    assert broken(f"The limit is {n} {large}.", f"The limit is {n} {small}.")


@given(days, days, DAY_SPELLINGS, DAY_SPELLINGS)
def test_a_date_passes_in_any_spelling_only_if_it_is_the_same(day, other_day, one, other):
    assert not broken(f"It is due on {one(day)}.", f"The due date is {other(day)}.")
    assume(day != other_day)
    assert broken(f"It is due on {one(day)}.", f"The due date is {other(other_day)}.")


@given(st.lists(st.integers(11, 9999), min_size=5, max_size=5, unique=True))
def test_a_changed_figure_is_not_explained_away_by_its_neighbours(values):
    template = "Rent is ${}, food is ${}, fuel is ${} and tax is ${}."
    *kept, old, new = values
    assume(abs(old - new) * 20 > old)
    assert broken(template.format(*kept, old), template.format(*kept, new))


@given(st.integers(1, 10**9), st.integers(1, 10**9))
def test_only_the_amount_that_is_written_is_grounded(cents, other):
    amount = Decimal(cents).scaleb(-2)
    text = f"The total is ${amount:,}."
    assert grounded(amount, text)
    assert not grounded(cents, text)
    assert grounded(Decimal(other).scaleb(-2), text) == (other == cents)
