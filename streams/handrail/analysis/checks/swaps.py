"""A figure that the evidence gives, but for something else."""

import re
from itertools import islice

from handrail.analysis.checks.arithmetic import follows
from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.fields import is_value, named_field
from handrail.analysis.checks.matching import approximates, comparable, equal
from handrail.analysis.checks.owners import in_named_record, of_named_party
from handrail.analysis.checks.subjects import (
    Rival,
    clause_of,
    counted,
    neighbours,
    passages_near,
    repeated,
    subject,
    word_before,
)
from handrail.analysis.reading.figures import Form, Role
from handrail.analysis.reading.words import Stems, stems_of, words_of
from handrail.analysis.readings import Mention

_END_OF_MOVE = re.compile(r"\b(from|to) (?:[a-z]+ )?$")
_RIVALS = 12
_PLACES = 8
_FIGURES = 32


def rightful_figure(claim: Claim, mention: Mention, places: list[Mention]) -> Mention | None:
    """The figure that the evidence gives for this subject, if `places` all give it for others."""
    figure = mention.figure
    if len(places) > _PLACES or figure.role is Role.ORDINAL or figure.bound in ("low", "high"):
        return None
    if len(claim.passage.figures) > _FIGURES or figure.shape == "span":
        return None
    if "respectively" in claim.passage.words:
        return None
    if rival := _by_label(claim, mention, places):
        return None if approximates(mention, rival) else rival
    rival = _by_subject(claim, mention, places)
    # A subject is a looser hint than a label, and the figure may be a sum that happens to recur.
    if rival is None or approximates(mention, rival):
        return None
    return None if follows(claim, mention, Rival(rival, 0, False, False)) else rival


def _by_subject(claim: Claim, mention: Mention, places: list[Mention]) -> Mention | None:
    figure = mention.figure
    if _plainly_in_place(claim, mention, places):
        return None
    rivals = (
        other
        for other in neighbours(claim, mention)
        if comparable(figure, other.figure) and not equal(mention, other)
    )
    mine = _bearings(mention)
    for rival in islice(rivals, _RIVALS):
        if "respectively" in rival.passage.words:
            continue
        if all(_has_tail_of(mention, rival, place) for place in places):
            return rival
        if not all(_points_to(mine, rival, place) for place in places):
            continue
        elsewhere = [other for other in repeated(claim, rival) if other.figure is not figure]
        if elsewhere:
            if any(_points_to(_bearings(other), places[0], rival) for other in elsewhere):
                return rival
        elif all(_takes_place_of(mention, rival, place) for place in places):
            return rival
    return _in_same_slot(claim, mention, places)


def _by_label(claim: Claim, mention: Mention, places: list[Mention]) -> Mention | None:
    """The figure for the key or the name that the claim uses, if no place has that key or name."""
    rival = None
    for place in reversed(places):
        if is_value(place.passage):
            rival = named_field(claim, mention, place) or in_named_record(claim, mention, place)
        else:
            rival = of_named_party(claim, mention, place)
        if rival is None:
            break
    return rival


def _has_tail_of(mention: Mention, rival: Mention, place: Mention) -> bool:
    """In "$4m in 2023 and $5m in 2024", only what follows each figure tells the two apart."""
    if rival.passage is not place.passage or mention.figure.form is not Form.AMOUNT:
        return False
    later = max(rival, place, key=lambda each: each.figure.start)
    if not later.passage.text.endswith((" and ", ", "), 0, later.figure.start):
        return False
    theirs, its = _tail(rival), _tail(place)
    return (
        bool(theirs - its and its - theirs)
        and theirs - its <= _tail(mention)
        and (its - theirs).isdisjoint(mention.passage.stems)
    )


def _tail(mention: Mention) -> Stems:
    clause = clause_of(mention)
    return stems_of(
        words_of(mention.passage.text[mention.figure.end : clause.end if clause else 0])
    )


def _in_same_slot(claim: Claim, mention: Mention, places: list[Mention]) -> Mention | None:
    """The figure of a sentence that the claim retells, where the claim's comes from far away."""
    if not claim.evidence.is_short(claim.aligned[0]):
        return None
    own = subject(mention)
    about = frozenset(stem for stem in own if not stem.isdigit())
    elsewhere = max(len(about & place.passage.stems) for place in places)
    for passage in passages_near(claim, mention)[:3]:
        fit = len(about & passage.stems)
        if fit < max(2, 0.75 * len(about)) or 2 * elsewhere > fit or passage.setting.name:
            continue
        for figure in passage.figures[:_RIVALS]:
            rival = Mention(passage, figure)
            if not comparable(mention.figure, figure) or repeated(claim, rival):
                continue
            if len(about & subject(rival)) >= 2 and (
                word_before(mention) == word_before(rival)
                or counted(mention) & counted(rival)
                or about <= subject(rival)
            ):
                return rival
    return None


def _plainly_in_place(claim: Claim, mention: Mention, places: list[Mention]) -> bool:
    """Whether the passage most like the claim gives this figure and no other of its kind."""
    if not claim.aligned:
        return True
    best = claim.aligned[0]
    own = next((place.figure for place in places if place.passage is best), None)
    if own is None or best.setting.name:
        return False
    if len(best.figures) > 1 and any(
        other is not own and comparable(mention.figure, other) for other in best.figures
    ):
        return False
    if len(claim.aligned) == 1 or claim.passage.stems == best.stems:
        return True
    # The figure's own digits are among the shared stems, and prove nothing about its subject.
    figure = mention.figure
    rest = claim.passage.stems - stems_of(words_of(claim.passage.text[figure.start : figure.end]))
    fit = len(rest & best.stems)
    return fit == len(rest) or all(len(rest & other.stems) <= fit for other in claim.aligned[1:])


def _bearings(mention: Mention) -> Stems:
    """A figure's subject, and whether a change runs from it or to it."""
    start = mention.figure.start
    moves = "from" in mention.passage.words
    end = moves and _END_OF_MOVE.search(mention.passage.text, max(0, start - 20), start)
    stems = subject(mention)
    for other in mention.passage.figures[:_RIVALS]:
        if other is not mention.figure and comparable(mention.figure, other):
            stems -= stems_of(words_of(mention.passage.text[other.start : other.end]))
    return stems | {f"<{end[1]}>"} if end else stems


def _points_to(mine: Stems, rival: Mention, place: Mention) -> bool:
    """Whether some of these stems are the rival's alone, and none are the place's alone."""
    if not (mine & place.passage.stems) <= rival.passage.stems:
        return False
    theirs, its = _bearings(rival), _bearings(place)
    return bool(mine & theirs - its) and not mine & its - theirs


def _takes_place_of(mention: Mention, rival: Mention, place: Mention) -> bool:
    """With no second figure swapped back, the subjects must leave no doubt."""
    mine, theirs, its = subject(mention), subject(rival), subject(place)
    if rival.passage.setting.name and place.passage.setting.name:
        field, other = rival.passage.setting, place.passage.setting
        if field.name == other.name:
            return True
        return (
            bool(field.named)
            and all(s in mine for s in field.named if s.isalpha())
            and field.record == other.record
            and counted(mention) <= rival.passage.stems
        )
    if mention.figure.role is not Role.STATED or not theirs <= mention.passage.stems:
        return False
    if rival.passage is not place.passage:
        return (
            len(mine - theirs) <= 1 and bool(its - theirs) and (len(theirs) > 1 or mine == theirs)
        )
    # "Sales were $5m in May and $7m in June": the second clause borrows the first one's subject.
    clause = clause_of(place)
    opening = place.passage.text[clause.start : place.figure.start] if clause else ""
    return (
        bool(stems_of(words_of(opening)) - theirs)
        and "<to>" not in _bearings(place)
        and not (" to " in opening[-12:] or mine - theirs)
    )
