"""Numbers in digits: grouped, with a decimal point or comma, as a power of ten or a fraction."""

import re
from decimal import Decimal

from handrail.analysis.reading.figures import DIGITS, Figure, Form
from handrail.analysis.reading.units import ONE, unit_follows

# A decimal comma is read only where it can be nothing else: 1.234,56 or 84,20 €.
_CONTINENTAL = r"""
    \d{1,3} (?: (?:\.\d{3})++ ,\d\d? | (?:\.\d{3}){2,}+ (?=\ ?(?:€|eur)) ) (?![\d.]\d)
    | \d++,\d\d? (?=\ ?(?:€|%|eur))
    | (?<=€) \d++,\d\d (?!\d)
"""
_WHOLE = r"""
    \d{1,3} (?:,\d\d(?=,\d))*+ (?:[,'_]\d{3}(?!\d))++   # 1,000,000 and 10,00,000
    | \d{1,3} (?:\ \d{3}){0,4}? \ 000\b (?:\ \d{3}\b)*+
    | \d++
"""
_POWER = r"""
    (?: e(?=[+-]?\d{1,3}(?![\w-])) | \ ?[x*]\ ?10(?:\^|\*\*) | (?<=\b10)(?P<ten>\^|\*\*) )
    (?P<power>[+-]?\d{1,3}) (?!\d)
"""
_FRACTION = r"(?:\ {1,2}(?P<over>\d))? / (?P<under>[2348]|16) (?![\d/])"
_NUMERAL = re.compile(
    rf"(?P<continental>{_CONTINENTAL}) | (?P<whole>{_WHOLE})"
    rf"(?:\.(?P<decimals>\d++))? (?:{_POWER}|{_FRACTION})?",
    re.ASCII | re.VERBOSE,
)
_GROUPING = str.maketrans("", "", ",'_ ")
_BEFORE_POINT = ("", " ", "$", "(")


def read_numeral(text: str, start: int) -> Figure | None:
    """The number that starts at this digit, still without sign or unit. None if it is too long."""
    match = _NUMERAL.match(text, start)
    assert match is not None
    continental, whole, decimals, ten, power, over, under = match.groups("")
    if continental:
        whole, _, decimals = continental.replace(".", "").partition(",")
    elif not whole.isdigit():
        whole = whole.translate(_GROUPING)
    if len(whole) + len(decimals) > DIGITS:
        return None
    if text[start - 1 : start] == "." and not decimals and text[:start][-2:-1] in _BEFORE_POINT:
        whole, decimals, start = "0", whole, start - 1
    figure = Figure(Form.AMOUNT, start, match.end())
    figure.face = Decimal(f"{whole}.{decimals}" if decimals else whole)
    if power:
        figure.face, figure.scaled = (ONE if ten else figure.face).scaleb(int(power)), True
    elif decimals:
        figure.step = ONE.scaleb(-len(decimals))
    elif whole[0] == "0" and len(whole) > 2:
        figure.shape = "padded"
    if over:
        figure.face += Decimal(over) / int(under)
    elif under and figure.face < int(under) and unit_follows(text, figure.end):
        figure.face /= int(under)
    elif under:
        figure.end = match.start("under") - 1
    return figure
