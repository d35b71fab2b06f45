"""Neighbouring amounts that are read together: ranges, ratios and "1 hour 30 minutes"."""

from decimal import Decimal

from handrail.analysis.lexicon import listed
from handrail.analysis.reading.amounts import measured, rescale
from handrail.analysis.reading.figures import Figure, Form, Role, Sense, key_of
from handrail.analysis.reading.units import MONEY, ONE, same_dimension

_RANGE_GAPS = listed("- -- to or and -to- through")
_RATIO_GAPS = listed("/ in out_of of in_every of_every -in- of_the out_of_the")
_COMPOUND_GAPS = frozenset({"", "and"})
_COMPOUND_DIMENSIONS = ("time", "length", "mass")
_RATING_SCALES = (5, 10, 100)
_LONGEST_GAP = 12
_SCALE_STEP = 1000


def joined(text: str, figures: list[Figure]) -> list[Figure]:
    kept = figures[:1]
    for right in figures[1:]:
        left = kept[-1]
        if left.form is right.form is Form.AMOUNT and 0 <= right.start - left.end <= _LONGEST_GAP:
            gap = text[left.end : right.start].strip()
            if gap in _COMPOUND_GAPS and _compound(left, right):
                continue
            if left.role is Role.LABEL and (gap in _RANGE_GAPS or gap in (",", ", and", "&", "of")):
                right.role = Role.LABEL if right.face < 100 and _bare(right) else right.role
            elif gap in _RANGE_GAPS and Role.IMPLIED not in (left.role, right.role):
                _range(text, left, right, gap)
            elif gap in _RATIO_GAPS and _bare(left) and _bare(right):
                _ratio(left, right, gap)
        kept.append(right)
    return kept


def _bare(figure: Figure) -> bool:
    return figure.senses[0].dimension == "" and len(figure.senses) == 1


def _compound(left: Figure, right: Figure) -> bool:
    for large in left.senses:
        for small in right.senses:
            if (
                large.dimension == small.dimension
                and large.dimension in _COMPOUND_DIMENSIONS
                and 0 < small.value < large.size <= 60 * small.size
            ):
                total = large.value + small.value
                left.implies += (*left.keys, *right.keys)
                left.end, left.face, left.step = right.end, total / small.size, ONE
                left.senses, left.keys = (
                    (Sense(large.dimension, total, small.size),),
                    (key_of(total),),
                )
                left.role = Role.STATED
                return True
    return False


def _range(text: str, left: Figure, right: Figure, gap: str) -> None:
    between = text.endswith("between ", 0, left.start)
    if gap == "and" and not between:
        return
    if left.role is Role.YEAR:
        if gap == "-" and right.face < 100 and _bare(right):
            right.face += left.face // 100 * 100
            right.role = Role.YEAR
            measured(right, (("", ONE),))
        if right.role is Role.YEAR or not _bare(right):
            return
    unit = tuple((sense.dimension, sense.size) for sense in left.senses)
    if unit[0][0] in MONEY and not right.senses[0].dimension and right.senses[0].size > 1:
        # After a sum of money, the "m" of "436m" is a million.
        rescale(right, int(right.senses[0].size))
        measured(right, unit)
    other = tuple((sense.dimension, sense.size) for sense in right.senses)
    if not (_bare(left) or _bare(right) or same_dimension(unit[-1][0], other[-1][0])):
        return
    # "Rose by 5 to 20 million" gives a change and a level, which share nothing.
    if text.endswith("by ", 0, left.start) and gap == "to" and right.scaled:
        return
    takes_scale = _bare(left) or unit[0][0] in MONEY or unit[-1] == other[-1]
    if takes_scale and right.scaled and not left.scaled and 0 < left.face < _SCALE_STEP:
        scale = Decimal(_SCALE_STEP) ** (right.face.adjusted() // 3)
        if left.face * scale <= right.face or (gap == "to" and left.face * scale < 3 * right.face):
            rescale(left, int(scale))
            measured(left, unit)
    if _bare(left) and not _bare(right) and text[right.start].isalnum():
        if other[0][0] != "celsius" or other[0][1] == 1:
            measured(left, other)
        else:
            measured(left, (("fahrenheit", ONE),))
    elif _bare(right) and unit[0][0] in MONEY and (gap == "-" or between):
        measured(right, unit)
    if not same_dimension(left.senses[-1].dimension, right.senses[-1].dimension):
        return
    left.period = left.period or right.period
    moves = text.endswith("from ", 0, left.start) and "rang" not in text[: left.start]
    if left.face < right.face and not moves and gap != "or" and Role.NAME is not left.role:
        left.bound, right.bound = "low", "high"


def _ratio(left: Figure, right: Figure, gap: str) -> None:
    if left.face == 24 and right.face == 7 and gap == "/":
        left.role = right.role = Role.IMPLIED
    elif 0 < left.face <= right.face and right.role is not Role.YEAR:
        share = Sense("share", left.face / right.face * 100, ONE)
        left.senses += (share,)
        right.senses += (share,)
        left.keys += (key_of(share.value),)
        right.keys += (key_of(share.value),)
        if right.face in _RATING_SCALES:
            right.role = Role.IMPLIED
