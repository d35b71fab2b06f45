"""Amounts that are read together: ranges, lengths of time in two units, and shares."""

import re
from itertools import pairwise

from msgspec.structs import replace

from handrail.analysis.facts.amounts import senses_of
from handrail.analysis.facts.figures import Amount, Bound, Figure
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import digits_of
from handrail.analysis.lexicon.units import CURRENCIES

_LARGEST_DENOMINATOR = 10
_RANGE_JOINT = re.compile(r" ?- ?| to | and ").fullmatch
_ONE_IN = re.compile(r" (?:in|out of) (?:every )?").fullmatch


def join_neighbours(passage: Passage, figures: list[Figure]) -> None:
    """Reads "$5-7 million" as a range, "2 hours 30 minutes" as one length, "1 in 4" as a share."""
    text = passage.block.lowered
    for first, second in pairwise([figure for figure in figures if type(figure) is Amount]):
        joint = text[first.end : second.start]
        if len(joint) > 14 or first.end > second.start:
            continue
        if not joint and first.dimension == "time":
            second.senses = tuple(sorted(second.senses, key=lambda sense: sense[0] != "time"))
        if first.dimension == second.dimension == "time" and joint in ("", " ", " and ", ", "):
            if first.size > second.size and not second.is_implied:
                second.senses, second.start = (
                    (("time", first.size + second.size), *second.senses),
                    first.start,
                )
                first.is_implied = True
        elif _ONE_IN(joint) and not first.dimension and 0 < first.face < second.face:
            if first.is_implied or second.face <= _LARGEST_DENOMINATOR:
                share = replace(first, end=second.end, is_implied=False)
                make_share(share, first.face / second.face)
                first.is_implied = second.is_implied = True
                share.senses += first.senses
                figures.append(share)
        elif _RANGE_JOINT(joint) and float(first.numeral) >= 0:
            _join_range(first, second, joint)


def _join_range(first: Amount, second: Amount, joint: str) -> None:
    lead = first.passage.block.spaced[
        max(first.passage.start, first.start - 9) : first.start
    ].split()
    is_rising = float(first.numeral) < float(second.numeral)
    if joint == " and " and lead[-1:] != ["between"]:
        return
    is_bare = first.text[-1].isdigit()
    if is_bare and not first.dimension and second.face:
        units = tuple([(dimension, size / second.face) for dimension, size in second.senses])
        first.senses = (
            senses_of([first.numeral], second.scale if is_rising else 1, units) + first.senses
        )
        first.scale = second.scale if is_rising else 1
    elif is_bare and first.dimension in CURRENCIES and joint != " - ":
        if not second.dimension or second.text[-1] in "mb":
            second.senses = (
                tuple([(first.dimension, s) for d, s in second.senses if not d]) + second.senses
            )
        if is_rising and second.size > float(second.numeral):
            first.senses = (
                (first.dimension, first.size * second.size / float(second.numeral)),
                *first.senses,
            )
    if (
        is_rising
        and lead[-1:] != ["from"]
        and first.dimension == second.dimension
        and joint != " - "
    ):
        first.bound = second.bound = Bound.RANGE


def make_share(amount: Amount, fraction: float) -> None:
    amount.numeral = str(round(100 * fraction, 1)).removesuffix(".0")
    amount.key, amount.senses = digits_of(amount.numeral), (("percent", amount.face),)
    amount.numeral, amount.bound = str(round(100 * fraction)), Bound.ABOUT
