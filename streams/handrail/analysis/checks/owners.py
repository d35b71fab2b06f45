"""A figure put under the wrong name: one airline's fare, given as another's."""

from collections.abc import Iterator
from itertools import pairwise

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.fields import is_value, key_stems, record_of, stems_in
from handrail.analysis.checks.matching import comparable, equal
from handrail.analysis.checks.name_spans import names_in
from handrail.analysis.checks.subjects import clause_of, repeated, subject
from handrail.analysis.lexicon.grammar import CONTRASTING
from handrail.analysis.reading.figures import Form, Role
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import NO_STEMS, Stems, stem, stems_of, words_of
from handrail.analysis.readings import Mention

_SMALL_COUNT = 10
_STEMS = 8
_FIGURES = 12


def in_named_record(claim: Claim, mention: Mention, place: Mention) -> Mention | None:
    """The same field of the record that the claim names, where that is not the one of `place`."""
    figure, key = mention.figure, key_stems(place.passage)
    is_small = figure.form is Form.AMOUNT and abs(figure.face) <= _SMALL_COUNT
    if is_small and not figure.senses[0].dimension and key.isdisjoint(subject(mention)):
        return None
    own = {field.setting.name: field for field in record_of(claim, place.passage)}
    for name in _naming_fields(claim, mention, place):
        if name.setting.name not in own:
            continue
        record = record_of(claim, name)
        if not _adds_little(mention, stems_in(record)):
            continue
        holder = stems_of(own[name.setting.name].words) - stems_of(name.words)
        for field in record:
            if field.setting.name == place.passage.setting.name and field.figures:
                rival = Mention(field, field.figures[0])
                if _displaced(claim, mention, rival, holder):
                    return rival
    return None


def _naming_fields(claim: Claim, mention: Mention, place: Mention) -> Iterator[Passage]:
    """The fields of other records whose value is a name that stands before the figure."""
    reading, lead = claim.evidence.reading_of(place.passage), _lead(mention)
    for word in sorted(lead)[:_STEMS]:
        for field in reading.holding(word) if reading else ():
            value = stems_of(field.words)
            is_name = is_value(field) and field.cased[0].isupper() and word in value
            if is_name and value <= lead and field.setting.record != place.passage.setting.record:
                yield field


def of_named_party(claim: Claim, mention: Mention, place: Mention) -> Mention | None:
    """In a sentence with a figure for each of several names, that of the name in the claim."""
    passage = place.passage
    if mention.figure.form is not Form.AMOUNT or mention.figure.role is not Role.STATED:
        return None
    others = [
        Mention(passage, figure)
        for figure in passage.figures[:_FIGURES]
        if figure is not place.figure and comparable(place.figure, figure)
    ]
    if not others or not _adds_little(mention, passage.stems):
        return None
    holder, named = _owner(place), _owner(mention)
    for rival in others if holder and named and named <= _lead(mention) else ():
        if _owner(rival) == named and _displaced(claim, mention, rival, holder - named):
            return rival
    return None


def _adds_little(mention: Mention, known: Stems) -> bool:
    """Whether the figure's clause has one new word at most, and names no "Chen's opponent"."""
    new, words = subject(mention) - known, mention.passage.words
    return len(new) <= 1 and not any(a == "s" and stem(b) in new for a, b in pairwise(words))


def _owner(mention: Mention) -> Stems:
    """The last name before the figure, if no figure of its kind has taken that name."""
    passage, figure = mention.passage, mention.figure
    name = next((n for n in reversed(names_in(passage)) if n.end <= figure.start), None)
    if name is None:
        return NO_STEMS
    between = (other for other in passage.figures if name.end <= other.start < figure.start)
    return NO_STEMS if any(comparable(figure, other) for other in between) else name.stems


def _lead(mention: Mention) -> Stems:
    """The stems before the figure in its clause. None, if they set one thing against another."""
    clause = clause_of(mention)
    if clause is None or not CONTRASTING.isdisjoint(clause.words):
        return NO_STEMS
    return stems_of(words_of(mention.passage.text[clause.start : mention.figure.start]))


def _displaced(claim: Claim, mention: Mention, rival: Mention, holder: Stems) -> bool:
    """Whether the claim leaves out the figure's true holder, or gives it the rival's figure."""
    if not holder or equal(mention, rival) or not holder.isdisjoint(subject(mention)):
        return False
    if elsewhere := repeated(claim, rival):
        return any(holder <= _lead(other) for other in elsewhere)
    return holder.isdisjoint(mention.passage.stems)
