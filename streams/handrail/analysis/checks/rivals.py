"""A figure's matches are the evidence's figures of the same value. Its rivals are the others that
are about the same thing, and the best of them is the proof that it was changed or swapped."""

from collections.abc import Iterator
from itertools import islice

from handrail.analysis import thresholds
from handrail.analysis.checks.review import Objection, Review, is_suggested
from handrail.analysis.facts.figures import NAME_MARK, Amount, Bound, Figure
from handrail.analysis.facts.terms import NO_TERMS, Terms, stem_of, stems_of
from handrail.analysis.lexicon.numbers import WORKING_WORDS
from handrail.analysis.lexicon.units import MONEY_WORDS
from handrail.analysis.matching.echoes import is_echo
from handrail.analysis.matching.evidence import MAX_OCCURRENCES, best_passages
from handrail.analysis.matching.scoring import score, subject_of
from handrail.analysis.matching.values import is_comparable, is_rounded, is_same

RIVAL_PASSAGES = 12
_FIGURES_A_PASSAGE = 16
_MONEY_STEMS = stems_of(MONEY_WORDS)
_WORKING_STEMS = stems_of(WORKING_WORDS)
_INDIRECT = WORKING_WORDS | {"s", "other", "unlike", "than", "without", "with", "not"}
_WORDS_THAT_VARY = 2
_USUAL_MULTIPLES = range(2, 10)


def matches_of(review: Review, claim: Figure) -> list[Figure]:
    """It stops at a match that has the claim's whole subject, since that settles it."""
    found = []
    for given in review.evidence.occurrences(claim):
        if is_same(claim, given) and not is_echo(review.evidence, given):
            found.append(given)
            if len(found) == MAX_OCCURRENCES or _settles(claim, given):
                break
    return found


def rivals_of(review: Review, claim: Figure, terms: Terms) -> Iterator[Figure]:
    for passage in review.evidence.about(
        terms, int(review.is_at_work), RIVAL_PASSAGES, type(claim)
    ):
        for given in islice(passage.figures, _FIGURES_A_PASSAGE):
            is_rival = (
                not given.is_implied and is_comparable(claim, given) and not is_same(claim, given)
            )
            if is_rival and not is_echo(review.evidence, given):
                yield given


def best_rival(review: Review, claim: Figure) -> tuple[float, Figure | None]:
    """A figure that the sentence also states has not been replaced, and so is no rival."""
    others = [
        figure for figure in claim.passage.figures[:_FIGURES_A_PASSAGE] if figure is not claim
    ]
    best: tuple[float, Figure | None] = (0, None)
    for rival in rivals_of(review, claim, subject_of(claim) | identity_of(claim)):
        points = score(claim, rival)
        if points > best[0] and not any(is_same(other, rival) for other in others):
            best = points, rival
    return best


def identity_of(claim: Figure) -> Terms:
    """The IDs that it is said of: those beside it, or else those of its paragraph."""
    names = claim.subject if claim.passage.identifiers else claim.passage.scope.terms
    return frozenset([term for term in names if term[0] == NAME_MARK])


def changed(claim: Figure, given: Figure, rule: str = "figure_changed") -> Objection:
    shared = claim.subject & given.context
    word = next((word for word in claim.passage.words if stem_of(word) in shared), "")
    is_noun = word and f" the {word} " in f" {' '.join(claim.passage.words)} "
    detail = f" for the {word}" if is_noun else ""
    return Objection(rule, "says {claim}{detail}; {source} says {given}", claim, given, detail)


def unsupported(claim: Figure) -> Objection:
    return Objection(
        "figure_unsupported", "says {claim}, which no source or tool result gives", claim
    )


def unchecked(claim: Figure) -> Objection:
    return Objection("figure_unchecked", "says {claim}, which could not be checked", claim)


def check_swap(review: Review, claim: Figure, matches: list[Figure]) -> Objection | None:
    """Whether the evidence gives this value only for other things, and another for this one."""
    if _settles(claim, matches[-1]) or len(matches) == MAX_OCCURRENCES or is_suggested(claim):
        return None
    identity = identity_of(claim) if isinstance(claim, Amount) and claim.is_money else NO_TERMS
    # A rival needs a word of the claim that every match lacks.
    lacking = claim.subject.difference(*[match.subject for match in matches])
    is_shared = len(matches) > 1
    if (
        not identity
        and not is_shared
        and not any(term[0] == "<" or review.evidence.holders(term) for term in lacking)
    ):
        return None
    if not identity and (review.is_conversation or review.is_instruction(matches[0].passage)):
        return _check_named(review, claim, matches)
    for rival in rivals_of(review, claim, claim.subject | identity):
        if review.is_instruction(rival.passage):
            continue
        if _is_other_records(review, claim, identity, rival, matches) or all(
            _is_misplaced(claim, rival, match) for match in matches
        ):
            return changed(claim, rival, "figure_swapped")
    return None


def _settles(claim: Figure, given: Figure) -> bool:
    wanted = claim.subject | identity_of(claim) if isinstance(claim, Amount) else claim.subject
    scope = given.passage.scope
    return wanted <= given.subject or (
        given.passage.is_field and wanted <= given.subject | scope.terms
    )


def _is_misplaced(claim: Figure, rival: Figure, match: Figure) -> bool:
    """The claim has the rival's words and none of the match's, and the two are of one series."""
    mine, its, theirs = claim.subject, _headed(rival), _headed(match)
    if mine.isdisjoint(its - theirs) or not theirs - its or not mine.isdisjoint(theirs - its):
        return False
    one, other = rival.passage, match.passage
    if (
        match.is_implied
        or (one.is_field and one.block is not other.block)
        or not _are_alike(rival, match)
    ):
        return False
    # "Before the discount" and "Delta's rival" name one thing in order to speak of another.
    lead = claim.passage.block.spaced[claim.passage.start : claim.start].split()
    if not _INDIRECT.isdisjoint(set(lead).difference(one.words, one.label.text.split())):
        return False
    unexplained = mine - rival.context
    if one.is_field and other.is_field:
        if one.scope is other.scope:
            return not unexplained and (one.label.stems <= mine or not one.scope.is_record)
        return one.label.stems == other.label.stems and len(unexplained - _MONEY_STEMS) <= (
            len(mine) > 1
        )
    is_series = one is other or (
        bool(its & theirs) and len(one.stems ^ other.stems) <= _WORDS_THAT_VARY
    )
    return is_series and len(unexplained) <= (1 - thresholds.MIN_SHARE_OF_CLAIM) * len(mine)


def _is_other_records(
    review: Review, claim: Figure, identity: Terms, rival: Figure, matches: list[Figure]
) -> bool:
    """The claim names a record by its ID, and gives it a sum that only other records have."""
    if not (identity and isinstance(claim, Amount) and isinstance(rival, Amount)):
        return False
    record = rival.passage.scope
    if not (
        rival.passage.is_field and rival.is_money and record.is_record and identity & record.names
    ):
        return False
    if any(
        not identity.isdisjoint(match.context) or not match.passage.is_field for match in matches
    ):
        return False
    words = claim.subject - identity
    if not words.isdisjoint(_WORKING_STEMS) or any(
        claim.size == rival.size * n for n in _USUAL_MULTIPLES
    ):
        return False
    if identity & claim.subject:
        return len(identity) == 1 and not any(is_same(f, rival) for f in claim.passage.figures)
    is_stated = any(is_same(f, rival) for p in claim.passage.scope.passages for f in p.figures)
    return (
        len(identity & record.names) == len(identity)
        and words <= _MONEY_STEMS | rival.context
        and not is_stated
    )


def _headed(given: Figure) -> Terms:
    """A line such as "Sales: $40" is about what its heading names."""
    section = given.passage.scope.outer
    is_line = given.passage.is_field and not given.passage.scope.is_record
    return given.subject | section.heading if is_line and section else given.subject


def _are_alike(rival: Figure, match: Figure) -> bool:
    """Two items of a series, and not a range, a bound, or one length in two units."""
    if not (isinstance(rival, Amount) and isinstance(match, Amount)):
        return True
    is_plain = rival.bound is match.bound is not Bound.RANGE and rival.period == match.period
    is_outcome = "<to" in match.subject and "<from" not in rival.subject
    is_one_form = (
        ("." in rival.numeral) == ("." in match.numeral)
        or bool(match.dimension)
        or match.passage.is_field
    )
    return (
        is_plain
        and is_one_form
        and not is_outcome
        and rival.dimension == match.dimension
        and not is_rounded(match, rival)
    )


def _check_named(review: Review, claim: Figure, matches: list[Figure]) -> Objection | None:
    """With no ID to go by, only a sum of money is held to the record that its words name."""
    if not (
        isinstance(claim, Amount) and claim.is_money and all(m.passage.is_field for m in matches)
    ):
        return None
    blocks = dict.fromkeys(match.passage.block for match in matches)
    for passage in best_passages(blocks, claim.subject, 1, RIVAL_PASSAGES, Amount):
        for rival in passage.figures[:1]:
            if not is_same(claim, rival) and all(_is_misplaced(claim, rival, m) for m in matches):
                return changed(claim, rival, "figure_swapped")
    return None
