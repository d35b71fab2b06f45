"""Whether a tool's argument stands in the evidence. Nothing is rounded, converted or worked out."""

import json
import re
from collections.abc import Iterator
from decimal import Context, Decimal

from handrail.analysis.facts.amounts import label_of
from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.figures import Amount, Day, Figure, Identifier
from handrail.analysis.facts.passages import Label
from handrail.analysis.facts.terms import digits_of, stems_in
from handrail.analysis.lexicon.units import CURRENCIES
from handrail.analysis.matching.calls import reports_failure
from handrail.analysis.matching.evidence import Evidence
from handrail.analysis.matching.index import bits
from handrail.analysis.matching.values import is_one_dimension
from handrail.analysis.text.folding import Folded, spaced
from handrail.analysis.text.records import name_in_words

MAX_BLOCKS_READ = 200
_OCCURRENCES_A_BLOCK = 1_000
_LARGEST_POWER = 100
_EXACT = Context(prec=2 * _LARGEST_POWER)
_NUMERAL = re.compile(r"-?(?:0|[1-9][0-9]{0,60})(?:\.[0-9]{1,60})?").fullmatch
_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})").fullmatch
# Anything but spaces and punctuation.
_LETTER = r"[^\x00-/:-@\[-^`{-\xbf\u2000-\u2bff\u3000-\u303f]"
_HAS_LETTER = re.compile(_LETTER).search
# What makes an occurrence only a part of a longer word, number, ID, address or path.
_GOES_BACK = re.compile(rf"(?:{_LETTER}|[@-]|[A-Za-z0-9][.+/']|[0-9][,:])$").search
_GOES_ON = re.compile(rf"{_LETTER}|@|[-.+/][A-Za-z0-9]|(?<=[0-9])[,:][0-9]").match


def grounds(evidence: Evidence, value: str | int | Decimal | bool | None, name: str) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if not isinstance(value, str) or _NUMERAL(value):
        label = label_of(name_in_words(name.rpartition(".")[2]))
        return _has_number(evidence, Decimal(value), value if isinstance(value, str) else "", label)
    return _has_date(evidence, value) or _has_text(evidence, value)


def _blocks(evidence: Evidence, among: int) -> Iterator[Block]:
    """A value's origin comes before its echoes, so the oldest blocks end the search soonest."""
    index = evidence.index
    for _ in range(MAX_BLOCKS_READ):
        if not among:
            return
        place = (among & -among).bit_length() - 1
        among &= among - 1
        index.trim()
        if not reports_failure(index.documents[index.numbers[index.blocks[place]]]):
            yield index.opened(place)


def _figures(evidence: Evidence, key: str, *, also: int = 0) -> Iterator[Figure]:
    """Those that their call did not supply. The index lacks the keys of numbers in words."""
    for among in (evidence.holders(key), also & ~evidence.holders(key)):
        for block in _blocks(evidence, among):
            if not (block.call and (key in block.call.figures or key in block.call.terms())):
                yield from block.figures.get(key, ())


def _has_number(evidence: Evidence, number: Decimal, written: str, label: Label) -> bool:
    if not number.is_finite() or abs(number.adjusted()) > _LARGEST_POWER:
        return False
    plain = f"{number:f}"
    for figure in _figures(evidence, digits_of(plain.lstrip("-")), also=evidence.blocks):
        if isinstance(figure, Amount) and _is_written(figure, number) and _fits(figure, label):
            return True
    named = written or plain
    is_sum = label.is_money or bool(label.units)
    blocks = () if is_sum else _blocks(evidence, evidence.holders(digits_of(named)))
    return any(
        isinstance(figure, Identifier) and figure.text == named
        for block in blocks
        if not (block.call and digits_of(named) in block.call.terms())
        for figure in block.figures.get(named, ())
    )


def _is_written(amount: Amount, number: Decimal) -> bool:
    """Whether the figure is this number, and no piece of a date, an ID or a numbered list."""
    is_year = amount.is_implied and len(amount.numeral) == 4 and amount.text == amount.numeral
    if (amount.is_implied and not is_year and amount.text != "one") or amount.dimension == "rank":
        return False
    return _EXACT.multiply(Decimal(amount.numeral), Decimal(int(amount.scale))) == number


def _fits(amount: Amount, label: Label) -> bool:
    """A share grounds no sum of money, and a sum in euros no `amount_usd`."""
    wanted = [dimension for dimension, _ in label.units] or ["money"] * label.is_money
    if not wanted or not amount.dimension:
        return True
    if not label.units and amount.dimension not in CURRENCIES:
        # An `amount` may be of anything that can be measured out.
        return amount.dimension not in ("percent", "points") and "amount" in label.text
    return any(is_one_dimension(one, its) for one in wanted for its, _ in amount.senses)


def _has_date(evidence: Evidence, value: str) -> bool:
    if not (found := _DATE(value)):
        return False
    reading = tuple(map(int, found.groups()))
    figures = _figures(evidence, value[5:], also=evidence.holders(digits_of(found[1])))
    return any(
        isinstance(f, Day) and set(f.readings) == {reading} and not f.is_implied for f in figures
    )


def _has_text(evidence: Evidence, value: str) -> bool:
    if not _HAS_LETTER(value):
        return False
    folded = Folded(value).text
    terms = [*stems_in(folded), *[token for token in spaced(folded).split() if not token.isalpha()]]
    among = evidence.blocks
    # A long value may lie across two blocks, so only its first word need be in one.
    for term in terms if len(value) < 100 and folded.isascii() else ():
        holders = evidence.holders(term)
        among &= holders | holders >> 1
    in_json = (json.dumps(value, ensure_ascii=to_ascii)[1:-1] for to_ascii in (False, True))
    spellings = list(dict.fromkeys((value, *in_json)))
    index = evidence.index
    for number in dict.fromkeys(index.numbers[index.blocks[place]] for place in bits(among)):
        document = index.documents[number]
        is_found = any(_stands_in(document.text, spelled) for spelled in spellings)
        if is_found and not (reports_failure(document) or _is_echoed(document.asked or "", folded)):
            return True
    return False


def _is_echoed(asked: str, value: str) -> bool:
    if not asked:
        return False
    call = Block(asked)
    keys = [
        figure.key
        for figures in Block(value).figures.values()
        for figure in figures
        if not figure.is_implied
    ]
    is_figure = bool(keys) and not stems_in(value) and all(key in call.figures for key in keys)
    return is_figure or value.lower() in call.text.lower()


def _stands_in(text: str, value: str) -> bool:
    start = 0
    for _ in range(_OCCURRENCES_A_BLOCK):
        if (start := text.find(value, start)) < 0:
            break
        before = text[max(0, start - 2) : start]
        starts_word = (
            before in ("\\n", "\\t")
            or not _GOES_BACK(before)
            or (before[-1] == "," and value[0].isalpha())
        )
        start += len(value)
        is_cell = text[start : start + 1] == "," and any(map(str.isalpha, value))
        if starts_word and (is_cell or not _GOES_ON(text, start)):
            return True
    return False
