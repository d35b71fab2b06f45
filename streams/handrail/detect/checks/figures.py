"""The rules for figures. `_judge` reads from the top, and the first step that applies decides."""

from collections.abc import Iterator

from handrail.detect.checks import arithmetic, support
from handrail.detect.checks.claims import Claim, Handoff, Objection, shown, source_of
from handrail.detect.checks.matching import approximates, comparable, equal
from handrail.detect.checks.subjects import Rival, best_rival, subject, subject_in_words
from handrail.detect.checks.swaps import rightful_figure
from handrail.detect.lexicon.numbers import LIMIT_WORDS
from handrail.detect.reading.figures import Form, Role
from handrail.detect.reading.units import MONEY
from handrail.detect.reading.words import words_of_name
from handrail.detect.readings import Mention

_SMALL_COUNT = 10


def check_figures(claim: Claim) -> Iterator[Objection]:
    for figure in claim.passage.figures:
        if figure.role is Role.IMPLIED or figure.role is Role.LABEL:
            continue
        if objection := _judge(claim, Mention(claim.passage, figure)):
            yield objection


def _judge(claim: Claim, mention: Mention) -> Objection | None:
    if places := support.places_of(claim, mention):
        if bounded := _overstated(claim, mention, places):
            return _against("figure_overstated", mention, bounded)
        rightful = rightful_figure(claim, mention, places)
        if rightful and not approximates(mention, rightful):
            derived = arithmetic.follows(claim, mention, Rival(rightful, 0, False, False))
            return None if derived else _against("figure_swapped", mention, rightful)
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
        return _against("figure_changed", mention, rival.mention)
    if _is_own(claim, mention):
        if mention.figure.role in (Role.CASUAL, Role.ORDINAL):
            return None
        return _alone(
            "figure_unchecked", mention, "which the evidence neither gives nor contradicts"
        )
    if rival and not rival.repeated:
        return _against("figure_changed", mention, rival.mention)
    return _alone("figure_unsupported", mention, "which no source or tool result gives")


def _is_inherited(claim: Claim, mention: Mention, contradicted: bool) -> bool:
    """Whether a parent worked the figure out, with operands that this handoff no longer shows."""
    for parent in claim.handoff.parents:
        for given in parent.mentions.get(mention.figure.keys[0], ())[:2]:
            if not equal(mention, given):
                continue
            handoff = Handoff(parent, claim.handoff.context, list)
            earlier = Claim(handoff, parent.number_of(given.passage), claim.evidence)
            if arithmetic.follows(earlier, given, None):
                return True
            # What a parent only proposed or rounded does not become a fact by being repeated.
            if not (contradicted or _is_own(earlier, given) or given.figure.bound):
                return True
    return False


def _replaces(mention: Mention, rival: Rival) -> bool:
    """Whether the two figures are plainly about the same thing."""
    figure = mention.figure
    if rival.repeated:
        return False
    if figure.shape == "fraction":
        return rival.shared >= 2
    if figure.role is Role.ORDINAL:
        return rival.counts_same and rival.shared >= 2
    if figure.role is Role.CASUAL:
        alike = comparable(figure, rival.mention.figure)
        return alike and rival.counts_same and (figure.face != 1 or rival.shared >= 3)
    alike = len(mention.passage.stems & rival.mention.passage.stems)
    return rival.counts_same or rival.shared >= 1 or (figure.form is Form.DATE and alike >= 3)


def _is_advice(claim: Claim, mention: Mention, rival: Rival) -> bool:
    """A plan may bring its own numbers, but not its own version of the evidence's."""
    figure = mention.figure
    if figure.form is Form.IDENTIFIER or _is_money(mention) or not claim.is_proposal:
        return False
    return rival.shared < 2 or not subject(rival.mention) <= claim.passage.stems


def _is_money(mention: Mention) -> bool:
    return any(sense.dimension in MONEY for sense in mention.figure.senses)


def _is_own(claim: Claim, mention: Mention) -> bool:
    """Whether a writer may fairly bring this figure without evidence."""
    figure = mention.figure
    if figure.role in (Role.CASUAL, Role.ORDINAL) or figure.shape == "weekday":
        return True
    if figure.form is Form.AMOUNT and not figure.senses[0].dimension and not figure.step:
        if 0 <= figure.face <= _SMALL_COUNT and figure.role is Role.STATED:
            return True
    if figure.form is Form.IDENTIFIER and support.is_term(mention):
        return True
    if support.is_echoed(claim, mention):
        return figure.form is not Form.AMOUNT or figure.role in (Role.YEAR, Role.NAME)
    if support.lacks_only_year(claim, mention):
        return True
    return claim.is_proposal and not (_is_money(mention) and _promises(claim))


def _promises(claim: Claim) -> bool:
    return not {"will", "ll"}.isdisjoint(claim.passage.words)


def _overstated(claim: Claim, mention: Mention, places: list[Mention]) -> Mention | None:
    """Where the evidence gives the figure only as a limit, a guess or one end of a range."""
    mine = mention.figure.bound
    for place in places:
        theirs = place.figure.bound
        if not theirs or theirs == mine:
            return None
        turned = {mine, theirs} == {"above", "below"}
        hardened = mine == "exactly"
        narrowed = not mine and theirs in ("low", "high", "below")
        if narrowed and claim.passage.text.endswith("to ", 0, mention.figure.start):
            return None
        if narrowed:
            words = (*claim.passage.words, *words_of_name(claim.passage.setting.name))
            own = [f for f in claim.passage.figures if comparable(mention.figure, f)]
            narrowed = (
                LIMIT_WORDS.isdisjoint(words) and len(own) == 1 and not claim.passage.setting.name
            )
            narrowed &= theirs != "below" or place.passage.text.endswith(
                "up to ", 0, place.figure.start
            )
        if turned and {"not", "no", "never", "if", "unless"} & {
            *claim.passage.words,
            *place.passage.words,
        }:
            turned = False
        if not (turned or hardened or narrowed) or not subject(mention) & place.passage.stems:
            return None
    return places[0]


def _against(rule: str, mention: Mention, given: Mention) -> Objection:
    mine, theirs = mention.span, given.span
    if rule == "figure_overstated" or mention.figure.period != given.figure.period:
        said, other = _with_bound(mention), _with_bound(given)
    else:
        said, other = shown(mine), shown(theirs)
    says = f"says {said}{subject_in_words(mention)}; {source_of(given.passage)} says {other}"
    return Objection(rule, says, mine, theirs)


def _with_bound(mention: Mention) -> str:
    """A figure with the few words around it."""
    text, figure = mention.passage.text, mention.figure
    start = (
        len(text[: figure.start].rsplit(" ", 3)[0]) + 1
        if text.count(" ", 0, figure.start) > 2
        else 0
    )
    after = " ".join(text[figure.end :].split(" ", 3)[:3]).rstrip(".,;")
    return shown(mention.passage.span(start, figure.end + len(after)))


def _alone(rule: str, mention: Mention, remark: str) -> Objection:
    span = mention.span
    return Objection(rule, f"says {shown(span)}{subject_in_words(mention)}, {remark}", span)
