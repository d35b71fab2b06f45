"""The rules for figures. `_judge` reads from the top, and the first step that applies decides."""

from collections.abc import Iterator

from handrail.analysis.checks import arithmetic, support
from handrail.analysis.checks.bounds import overstated
from handrail.analysis.checks.claims import Claim, Handoff, Objection
from handrail.analysis.checks.excuses import is_advice, is_estimate, is_own, shows_working
from handrail.analysis.checks.figure_messages import against, alone
from handrail.analysis.checks.hours import check_hours
from handrail.analysis.checks.matching import comparable, equal
from handrail.analysis.checks.operands import is_given
from handrail.analysis.checks.rivals import is_only_candidate, is_outdated, is_plain_rival, replaces
from handrail.analysis.checks.subjects import Rival, best_rival, neighbours
from handrail.analysis.checks.swaps import rightful_figure
from handrail.analysis.checks.workings import may_be_worked_out
from handrail.analysis.reading.figures import Form, Role
from handrail.analysis.readings import Mention

_OBJECTIONS_A_PASSAGE = 20
_RUN_OF_FIGURES = 32
_NOT_GIVEN = "which no source or tool result gives"


def check_figures(claim: Claim) -> Iterator[Objection]:
    grave = 0
    last: Objection | None = None
    for figure in claim.passage.figures:
        if figure.role is Role.IMPLIED or figure.role is Role.LABEL:
            continue
        objection = _judge(claim, Mention(claim.passage, figure))
        # Both ends of a range are one figure to a reader.
        if objection and not (last and figure.bound == "high" and last.rule == objection.rule):
            yield objection
            grave += objection.rule != "figure_unchecked"
            if grave == _OBJECTIONS_A_PASSAGE:
                return
        last = objection
    if not grave:
        yield from check_hours(claim)


def _judge(claim: Claim, mention: Mention) -> Objection | None:
    # In a long run of numbers none has a subject, so there is little to learn from a search.
    if len(claim.passage.figures) > _RUN_OF_FIGURES:
        if is_given(claim, mention):
            return None
        if not claim.handoff.searches_left and not is_own(claim, mention):
            return alone("figure_unsupported", mention, _NOT_GIVEN)
    if _is_settled_nearby(claim, mention):
        return None
    if places := support.places_of(claim, mention):
        if bounded := overstated(mention, places):
            return against("figure_overstated", mention, bounded)
        rightful = rightful_figure(claim, mention, places)
        return against("figure_swapped", mention, rightful) if rightful else None
    if support.is_rounded(claim, mention) or support.is_respelled(claim, mention):
        return None
    if support.was_acted_on(claim, mention):
        return None
    rival = best_rival(claim, mention)
    if arithmetic.follows(claim, mention, rival):
        claim.handoff.derived.append(mention.figure)
        return None
    replaced = (
        rival is not None and replaces(mention, rival) and not is_outdated(claim, mention, rival)
    )
    if _is_inherited(claim, mention, replaced):
        return None
    if _seems_worked_out(claim, mention, rival if replaced else None):
        return alone("figure_unchecked", mention, "which seems worked out, by steps left unchecked")
    if rival and replaced and not is_advice(claim, mention, rival):
        return against("figure_changed", mention, rival.mention)
    if is_own(claim, mention) or is_estimate(claim, mention.figure, rival):
        if mention.figure.role in (Role.CASUAL, Role.ORDINAL):
            return None
        return alone(
            "figure_unchecked", mention, "which the evidence neither gives nor contradicts"
        )
    if rival and not rival.repeated and is_only_candidate(claim, mention, rival.mention):
        return against("figure_changed", mention, rival.mention)
    return alone("figure_unsupported", mention, _NOT_GIVEN)


def _is_settled_nearby(claim: Claim, mention: Mention) -> bool:
    """Whether the closest passages clear the figure, so that the rest need not be scanned."""
    if places := support.places_in(claim.aligned[:3], mention):
        return not overstated(mention, places) and not rightful_figure(claim, mention, places)
    if mention.figure.role not in (Role.CASUAL, Role.ORDINAL):
        return False
    return not any(comparable(mention.figure, m.figure) for m in neighbours(claim, mention))


def _seems_worked_out(claim: Claim, mention: Mention, rival: Rival | None) -> bool:
    figure = mention.figure
    if figure.form is not Form.AMOUNT or (rival and is_plain_rival(mention, rival)):
        return False
    # The evidence's own number, under another unit or period, is the result of no sum.
    same_number = (given.figure for given in claim.evidence.mentions(figure.keys[0]))
    if any(given.face == figure.face and given.role is Role.STATED for given in same_number):
        return False
    return shows_working(claim, mention) or may_be_worked_out(claim, mention)


def _is_inherited(claim: Claim, mention: Mention, contradicted: bool) -> bool:
    """Whether a parent worked the figure out, with operands that this handoff no longer shows."""
    for parent in claim.handoff.parents:
        for given in parent.mentions.get(mention.figure.keys[0], ())[:2]:
            if not equal(mention, given):
                continue
            handoff = Handoff(parent, claim.handoff.context, list)
            handoff.searches_left = claim.handoff.searches_left
            earlier = Claim(handoff, parent.number_of(given.passage), claim.evidence)
            if arithmetic.follows(earlier, given, None):
                return True
            # What a parent only proposed or rounded does not become a fact by being repeated.
            if not (contradicted or given.figure.bound or _was_excused(earlier, given)):
                return True
    return False


def _was_excused(claim: Claim, mention: Mention) -> bool:
    return (
        is_own(claim, mention)
        or is_estimate(claim, mention.figure, None)
        or shows_working(claim, mention)
    )
