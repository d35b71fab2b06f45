"""Holds each figure of a handoff to the evidence.

A figure that the evidence gives is checked for being said of the right thing. One that it does not
give goes to the check for its type, which looks for another way to trace it.
"""

from collections.abc import Iterator

from handrail.analysis import thresholds
from handrail.analysis.checks.amounts import check_coincidence, check_untraced_amounts
from handrail.analysis.checks.dates import check_untraced_time
from handrail.analysis.checks.identifiers import check_identifier
from handrail.analysis.checks.review import Excerpt, Objection, Review
from handrail.analysis.checks.rivals import changed, check_swap, identity_of, matches_of
from handrail.analysis.facts.figures import NAME_MARK, Amount, Bound, Clock, Day, Figure, Identifier
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import POLES, stem_of
from handrail.analysis.lexicon.numbers import LIMIT_WORDS, NEGATIVE_WORDS
from handrail.analysis.matching.evidence import MAX_OCCURRENCES
from handrail.analysis.matching.scoring import score

_FALLING = POLES[stem_of("fell")]


def check_figures(review: Review, passages: list[Passage]) -> Iterator[Objection]:
    traced: list[Amount] = []
    untraced: list[Amount] = []
    doubtful: list[tuple[Amount, list[Figure]]] = []
    for passage in passages:
        for claim in passage.figures:
            if claim.is_implied:
                continue
            review.evidence.index.trim()
            if review.is_conversation and _is_plainly_given(review, claim):
                continue
            if isinstance(claim, Identifier):
                objection = check_identifier(review, claim)
            elif matches := matches_of(review, claim):
                objection = _check_traced(review, claim, matches)
                if isinstance(claim, Amount):
                    traced.append(claim)
                    if not objection and _is_coincidence(review, claim, matches):
                        doubtful.append((claim, matches))
            elif isinstance(claim, Amount):
                untraced.append(claim)
                continue
            else:
                objection = check_untraced_time(review, claim)
            if objection:
                yield objection
    if untraced:
        yield from check_untraced_amounts(review, untraced, traced)
    for claim, matches in doubtful:
        if objection := check_coincidence(review, claim, matches, traced):
            yield objection


def _is_coincidence(review: Review, claim: Amount, matches: list[Figure]) -> bool:
    """Whether a sum stands only in records that have nothing to do with what it is said of."""
    if not (claim.is_money and review.is_at_work and claim.subject) or claim.passage.is_code:
        return False
    about = claim.subject | identity_of(claim)
    return len(matches) < MAX_OCCURRENCES and all(
        match.passage.is_field
        and score(claim, match) < thresholds.MIN_SCORE_TO_CITE
        and about.isdisjoint(term for term in match.context if term[0] == NAME_MARK)
        for match in matches
    )


def _check_traced(review: Review, claim: Figure, matches: list[Figure]) -> Objection | None:
    if claim.passage.is_code:
        return None
    if isinstance(claim, Amount):
        amounts = [given for given in matches if isinstance(given, Amount)]
        if all(_loses_sign(review, claim, given) for given in amounts):
            return changed(claim, amounts[0])
        if all(_drops_bound(claim, given) for given in amounts):
            wording = "says {claim} with no such limit as {source} gives: {given}"
            return Objection("figure_overstated", wording, claim, _with_bound(amounts[0]))
    return check_swap(review, claim, matches)


def _loses_sign(review: Review, claim: Amount, given: Amount) -> bool:
    if (claim.numeral[0] == "-") == (given.numeral[0] == "-") or review.is_foreign:
        return False
    positive = given if claim.numeral[0] == "-" else claim
    passage = positive.passage
    if passage.block.lowered[max(0, positive.start - 1) : positive.start] == "(":
        return False
    is_destination = passage.block.spaced.endswith(" to ", 0, positive.start)
    is_said_in_words = not NEGATIVE_WORDS.isdisjoint(
        passage.words + passage.label.text.split()
    ) or any(POLES.get(stem) == _FALLING for stem in positive.context)
    if is_said_in_words and not is_destination:
        return False
    # Accounts put a minus on money going out, and prose leaves it off.
    return not claim.is_money or (
        bool(claim.subject) and claim.subject == given.subject - given.passage.scope.names
    )


def _drops_bound(claim: Amount, given: Amount) -> bool:
    if given.bound is Bound.NONE or given.bound is claim.bound:
        return False
    if claim.bound is Bound.NONE:
        is_limit = given.bound in (
            Bound.RANGE,
            Bound.BELOW,
        ) and not given.passage.block.spaced.endswith("within ", 0, given.start)
        is_dropped = (
            is_limit
            and LIMIT_WORDS.isdisjoint(claim.passage.words)
            and len(claim.passage.figures) == 1
        )
    else:
        is_dropped = {claim.bound, given.bound} in (
            {Bound.ABOVE, Bound.BELOW},
            {Bound.EXACTLY, Bound.ABOUT},
        )
    is_retold = len(claim.subject & given.context) >= thresholds.MIN_SHARE_OF_CLAIM * len(
        claim.subject
    )
    return (
        is_dropped and is_retold and score(claim, given) >= thresholds.MIN_SCORE_FOR_A_SMALL_COUNT
    )


def _with_bound(given: Amount) -> Excerpt:
    clause = next(c for c in given.passage.clauses if c.end >= given.start)
    return Excerpt(given.passage, min(clause.start, given.start), max(clause.end, given.end))


def _is_plainly_given(review: Review, claim: Figure) -> bool:
    """A conversation is full of dates, times and small counts. Finding their text is enough."""
    match claim:
        case Day(readings=[(year, _, day)]) if day:
            written = f"{year or ''}-{claim.key}"
            return any(written in block.text for block in review.evidence.blocks_with([claim.key]))
        case Clock(minutes=[minutes, *_]):
            written = f"{minutes // 60:02}:{minutes % 60:02}"
            return any(written in block.text for block in review.evidence.blocks_with(()))
        case Amount() if len(claim.numeral) == 1 and not claim.dimension and not claim.is_money:
            return bool(review.evidence.holders(claim.key))
    return False
