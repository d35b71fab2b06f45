"""The rules for figures. `_judge` reads from the top, and the first step that applies decides."""

from collections.abc import Iterator

from handrail.detect.checks import arithmetic, support
from handrail.detect.checks.bounds import overstated
from handrail.detect.checks.claims import Claim, Handoff, Objection
from handrail.detect.checks.figure_messages import against, alone
from handrail.detect.checks.matching import approximates, comparable, equal, is_money
from handrail.detect.checks.subjects import (
    Rival,
    best_rival,
    subject,
    word_before,
)
from handrail.detect.checks.swaps import rightful_figure
from handrail.detect.lexicon.meaning import FUTURE
from handrail.detect.lexicon.numbers import SELF_ASSESSMENTS, TECHNICAL_LABELS
from handrail.detect.reading.figures import Form, Role
from handrail.detect.reading.words import stems_of
from handrail.detect.readings import Mention

_SELF_ASSESSMENTS = stems_of(SELF_ASSESSMENTS)
_SMALL_COUNT = 10
_OBJECTIONS_A_PASSAGE = 20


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


def _judge(claim: Claim, mention: Mention) -> Objection | None:
    if places := support.places_of(claim, mention):
        if bounded := overstated(mention, places):
            return against("figure_overstated", mention, bounded)
        rightful = rightful_figure(claim, mention, places)
        if rightful and not approximates(mention, rightful):
            derived = arithmetic.follows(claim, mention, Rival(rightful, 0, False, False))
            return None if derived else against("figure_swapped", mention, rightful)
        return None
    if support.is_rounded(claim, mention) or support.is_respelled(claim, mention):
        return None
    rival = best_rival(claim, mention)
    if arithmetic.follows(claim, mention, rival):
        claim.handoff.derived.append(mention.figure)
        return None
    replaced = rival is not None and _replaces(mention, rival)
    if _is_inherited(claim, mention, replaced):
        return None
    if rival and replaced and not _is_advice(claim, mention, rival):
        return against("figure_changed", mention, rival.mention)
    if _is_own(claim, mention):
        if mention.figure.role in (Role.CASUAL, Role.ORDINAL):
            return None
        return alone(
            "figure_unchecked", mention, "which the evidence neither gives nor contradicts"
        )
    if rival and not rival.repeated and _is_only_candidate(claim, mention, rival.mention):
        return against("figure_changed", mention, rival.mention)
    return alone("figure_unsupported", mention, "which no source or tool result gives")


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
            if not (contradicted or _is_own(earlier, given) or given.figure.bound):
                return True
    return False


def _is_only_candidate(claim: Claim, mention: Mention, given: Mention) -> bool:
    """With no subject in common, a rival is worth quoting only from a brief text or a like one."""
    if not comparable(mention.figure, given.figure) and mention.figure.face != given.figure.face:
        return False
    reading = claim.evidence.reading_of(given.passage)
    is_all = len(claim.evidence.recent) == 1 and reading is not None and len(reading.passages) <= 2
    return is_all or given.passage in claim.aligned[:1]


def _replaces(mention: Mention, rival: Rival) -> bool:
    """Whether the two figures are plainly about the same thing."""
    figure = mention.figure
    if rival.repeated:
        return False
    if figure.shape == "span":
        same_place = word_before(mention) == word_before(rival.mention)
        return same_place and rival.shared >= 2 and comparable(figure, rival.mention.figure)
    if figure.shape == "fraction":
        return rival.shared >= 2
    if figure.role is Role.NAME and not rival.mention.passage.setting.name:
        return word_before(mention) == word_before(rival.mention)
    if figure.role is Role.ORDINAL:
        return rival.counts_same and rival.shared >= 2
    if figure.role is Role.CASUAL:
        same_kind = comparable(figure, rival.mention.figure)
        return same_kind and rival.counts_same and (figure.face != 1 or rival.shared >= 3)
    alike = len(mention.passage.stems & rival.mention.passage.stems)
    if figure.shape == "weekday":
        # A story names many days, so the sentences must be nearly the same, or both say "since".
        same_lead = word_before(mention) == word_before(rival.mention) != "on"
        return alike >= (1 if same_lead else max(2, 0.4 * len(mention.passage.stems)))
    return rival.counts_same or rival.shared >= 1


def _is_advice(claim: Claim, mention: Mention, rival: Rival) -> bool:
    """A plan may bring its own numbers, but not its own version of the evidence's."""
    figure, stems = mention.figure, claim.passage.stems
    if (
        figure.form is Form.IDENTIFIER
        or not claim.proposes(figure.start)
        or _promises_money(mention)
    ):
        return False
    given = rival.mention.passage
    if (key := claim.passage.setting.named) and key <= given.stems:
        return False
    if given.setting.name:
        return given.setting.named != claim.passage.setting.named
    shared = len(stems & given.stems)
    return shared < 2 or (2 * shared < len(stems) and not subject(rival.mention) <= stems)


def _is_own(claim: Claim, mention: Mention) -> bool:
    """Whether a writer may fairly bring this figure without evidence."""
    figure = mention.figure
    if figure.role in (Role.CASUAL, Role.ORDINAL) or figure.shape == "weekday":
        return True
    is_count = figure.form is Form.AMOUNT and not figure.senses[0].dimension and not figure.step
    if is_count and 0 <= figure.face <= _SMALL_COUNT and figure.role is Role.STATED:
        return True
    if figure.role is Role.NAME and word_before(mention) in TECHNICAL_LABELS:
        return True
    if figure.form is Form.IDENTIFIER and support.is_term(mention):
        return True
    if support.is_echoed(claim, mention):
        return figure.form is not Form.AMOUNT or figure.role in (Role.YEAR, Role.NAME)
    if support.lacks_only_year(claim, mention):
        return True
    if not is_money(figure) and not _SELF_ASSESSMENTS.isdisjoint(subject(mention)):
        return not any(map(claim.evidence.knows, _SELF_ASSESSMENTS & subject(mention)))
    return claim.proposes(figure.start) and not _promises_money(mention)


def _promises_money(mention: Mention) -> bool:
    return is_money(mention.figure) and not FUTURE.isdisjoint(mention.passage.words)
