"""Figures that a writer may bring without evidence: counts, advice and estimates."""

import re

from handrail.analysis.checks import support
from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.matching import is_money
from handrail.analysis.checks.subjects import Rival, subject, word_before
from handrail.analysis.lexicon.meaning import FUTURE
from handrail.analysis.lexicon.numbers import CONCLUSIONS, SELF_ASSESSMENTS, TECHNICAL_LABELS
from handrail.analysis.reading.figures import Figure, Form, Role
from handrail.analysis.reading.words import any_of, stems_of
from handrail.analysis.readings import Mention

_SELF_ASSESSMENTS = stems_of(SELF_ASSESSMENTS)
_CONCLUSION = re.compile(rf"\b{any_of(CONCLUSIONS)} (?:[a-z]+ ){{0,4}}$", re.ASCII)
_SMALL_COUNT = 10


def is_advice(claim: Claim, mention: Mention, rival: Rival) -> bool:
    """A plan may bring its own numbers, but not its own version of the evidence's."""
    figure, stems = mention.figure, claim.passage.stems
    is_name = figure.form is Form.IDENTIFIER and figure.shape != "version"
    if is_name or not claim.proposes(figure.start) or _promises_money(mention):
        return False
    given = rival.mention.passage
    if (key := claim.passage.setting.named) and key <= given.stems:
        return False
    if given.setting.name:
        return given.setting.named != claim.passage.setting.named
    shared = len(stems & given.stems)
    return shared < 2 or (2 * shared < len(stems) and not subject(rival.mention) <= stems)


def is_own(claim: Claim, mention: Mention) -> bool:
    """Whether a writer may fairly bring this figure without evidence."""
    figure = mention.figure
    if figure.role in (Role.CASUAL, Role.ORDINAL) or figure.shape == "weekday":
        return True
    if _is_small_count(figure):
        return True
    if figure.role is Role.NAME and word_before(mention) in TECHNICAL_LABELS:
        return True
    if figure.form is Form.IDENTIFIER and support.is_term(mention):
        return True
    if support.is_echoed(claim, mention):
        return figure.form is not Form.AMOUNT or figure.role in (Role.YEAR, Role.NAME)
    if support.lacks_only_year(claim, mention):
        # A format such as 2025-03-12 cannot leave the year out.
        return " " not in claim.passage.text[figure.start : figure.end] or not claim.retells
    if not is_money(figure) and not _SELF_ASSESSMENTS.isdisjoint(subject(mention)):
        return not any(map(claim.evidence.knows, _SELF_ASSESSMENTS & subject(mention)))
    return claim.proposes(figure.start) and not _promises_money(mention)


def _is_small_count(figure: Figure) -> bool:
    is_whole = figure.form is Form.AMOUNT and not figure.senses[0].dimension and not figure.step
    return is_whole and 0 <= figure.face <= _SMALL_COUNT and figure.role is Role.STATED


def is_estimate(claim: Claim, figure: Figure, rival: Rival | None) -> bool:
    """Writers work these out in more ways than the rules can follow."""
    if claim.retells or figure.form is not Form.AMOUNT:
        return not claim.retells and figure.shape == "month" and rival is None
    if rival and not rival.repeated and _is_alike(figure, rival.mention.figure):
        return False
    dimension = figure.senses[0].dimension
    is_factor = not dimension and figure.step is not None and abs(figure.face) < _SMALL_COUNT
    return figure.bound == "about" or dimension == "time" or is_factor or is_ratio(figure)


def shows_working(claim: Claim, mention: Mention) -> bool:
    """Whether the amount is offered as a conclusion: "that works out at $2.50 a head"."""
    figure, text = mention.figure, claim.passage.text
    if figure.form is not Form.AMOUNT or support.is_echoed(claim, mention):
        return False
    is_factor = text.endswith("x", 0, figure.end)
    return is_factor or bool(_CONCLUSION.search(text, max(0, figure.start - 60), figure.start))


def is_ratio(figure: Figure) -> bool:
    return any(sense.dimension == "share" for sense in figure.senses)


def _is_alike(figure: Figure, given: Figure) -> bool:
    """Whether two amounts have the same unit, or the same number."""
    units = [(sense.dimension, sense.size) for sense in figure.senses if sense.dimension]
    same_number = 2 * abs(figure.face - given.face) <= (figure.step or 0)
    return same_number or any((s.dimension, s.size) in units for s in given.senses)


def _promises_money(mention: Mention) -> bool:
    return is_money(mention.figure) and not FUTURE.isdisjoint(mention.passage.words)
