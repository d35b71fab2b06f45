"""An amount that the evidence does not give may be converted, rounded, repeated or worked out."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter

from handrail.analysis import thresholds
from handrail.analysis.checks.derivations import is_announced, is_derived, is_in_a_sum
from handrail.analysis.checks.review import Objection, Review, is_suggested
from handrail.analysis.checks.rivals import best_rival, changed, unchecked, unsupported
from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.figures import Amount, Bound, Figure
from handrail.analysis.facts.terms import stems_in
from handrail.analysis.lexicon.grammar import ADVICE, PEOPLE_SPEAKING
from handrail.analysis.lexicon.numbers import SELF_ASSESSMENTS
from handrail.analysis.matching.echoes import is_echo
from handrail.analysis.matching.scoring import score
from handrail.analysis.matching.values import is_rounded, is_same

_NEIGHBOURS = 12
_ROUNDS = 3
"""A total may be stated before the figures that it is worked out from."""
_LAST_DIGITS = range(3, 17)
_MOST_IN_ONE_CALCULATION = 24
_START = attrgetter("start")

Pending = tuple[Amount, float, Figure | None]
"""An amount, with its best rival's score and that rival."""


def check_untraced_amounts(
    review: Review, untraced: list[Amount], traced: list[Amount]
) -> Iterator[Objection]:
    pending: list[Pending] = []
    for claim in untraced:
        review.evidence.index.trim()
        is_repeated = _is_repeated(review, claim)
        if (is_repeated and review.is_conversation) or _is_restated(review, claim):
            traced.append(claim)
            continue
        points, rival = best_rival(review, claim)
        if is_repeated and _may_be_derived(review, claim, points, rival):
            traced.append(claim)
        else:
            pending.append((claim, points, rival))
    traced.sort(key=_START)
    pending = _not_derived(review, pending, traced)
    if 1 < len(pending) <= _MOST_IN_ONE_CALCULATION:
        unknown = [claim for claim, _, _ in pending]
        vouched = [
            claim
            for claim in unknown
            if is_in_a_sum(
                review,
                claim,
                sorted(traced + [a for a in unknown if a.key != claim.key], key=_START),
            )
        ]
        pending = _not_derived(review, pending, traced, vouched) if vouched else pending
    for claim, points, rival in pending:
        if objection := _verdict(review, claim, points, rival):
            yield objection


def check_coincidence(
    review: Review, claim: Amount, matches: list[Figure], traced: list[Amount]
) -> Objection | None:
    """A sum that only unrelated records hold is theirs, if the evidence has another for this."""
    if _is_repeated(review, claim) or is_suggested(claim):
        return None
    points, rival = best_rival(review, claim)
    if rival is None or points < thresholds.MIN_SCORE_TO_SWAP:
        return None
    if rival.passage.is_field:
        paragraph = claim.context.union(
            *[p.stems for p in claim.passage.scope.passages[:_NEIGHBOURS]]
        )
        if any(len(paragraph & m.context) >= len(paragraph & rival.context) for m in matches):
            return None
    elif len(claim.subject & rival.context) < thresholds.MIN_SHARED_WITH_A_SENTENCE or (
        review.is_conversation and not review.is_instruction(rival.passage)
    ):
        return None
    others = sorted([amount for amount in traced if amount.key != claim.key], key=_START)
    if is_derived(review, claim, others, None, is_vouched=True):
        return None
    return changed(claim, rival, "figure_swapped")


def _not_derived(
    review: Review, pending: list[Pending], traced: list[Amount], vouched: Sequence[Amount] = ()
) -> list[Pending]:
    """Adds to `traced` each that follows from it, and returns the rest."""
    derived: dict[str, Amount] = {}
    known_when_tried: dict[Amount, int] = {}
    for _ in range(_ROUNDS):
        left = []
        for claim, points, rival in pending:
            review.evidence.index.trim()
            is_repeated = claim.key in derived and is_same(claim, derived[claim.key])
            is_worth_a_try = known_when_tried.get(claim) != len(traced)
            known_when_tried[claim] = len(traced)
            if (is_worth_a_try and _may_be_derived(review, claim, points, rival)) and (
                is_repeated or is_derived(review, claim, traced, rival, is_vouched=claim in vouched)
            ):
                insort(traced, claim, key=_START)
                derived[claim.key] = claim
            else:
                left.append((claim, points, rival))
        pending = left
    return pending


def _is_repeated(review: Review, claim: Amount) -> bool:
    """Whether an earlier handoff stated it, and so had it checked."""
    earlier = (said for block in review.earlier for said in block.figures.get(claim.key, ()))
    return any(is_same(claim, s) and not is_suggested(s) and not _is_advice(s) for s in earlier)


def _is_restated(review: Review, claim: Amount) -> bool:
    blocks = review.evidence.nearby(claim.context)
    effects = [block.call for block in blocks if block.call and _acted(review, block)]
    for given in _of_like_size(claim, blocks + effects):
        is_argument = given.passage.block not in review.evidence.index.numbers
        if given.passage.stems if is_argument else is_echo(review.evidence, given):
            continue
        if is_same(claim, given) or (is_rounded(claim, given) and _may_round(claim, given)):
            return True
    is_bare = claim.text.isdigit() and len(claim.text) in _LAST_DIGITS
    return is_bare and any(
        f" {claim.text} " in block.runs
        for block in blocks
        if not block.call or claim.text not in block.call.text
    )


def _acted(review: Review, block: Block) -> bool:
    document = review.evidence.index.documents[review.evidence.index.numbers[block]]
    return document.side_effect and not document.is_error


def _of_like_size(claim: Amount, blocks: Iterable[Block]) -> Iterator[Amount]:
    sizes = {abs(size) for _, size in claim.senses} | {abs(claim.face)}
    if claim.dimension == "percent":
        sizes.add(claim.size / 100)
    if claim.scale != 1:
        sizes.update([abs(claim.face) / magnitude for magnitude in (1e3, 1e6, 1e9)])
    factor = (
        thresholds.MAX_FACTOR_TO_A_BOUND
        if claim.bound is not Bound.NONE
        else 1 + thresholds.MAX_ROUNDING_OF_DECIMALS
    )
    for block in blocks:
        amounts = block.amounts
        for size in sorted(sizes) if amounts else ():
            middle = bisect_left(amounts, size, key=lambda sized: sized[0])
            for its, given in amounts[
                max(0, middle - _NEIGHBOURS // 2) : middle + _NEIGHBOURS // 2
            ]:
                if size / factor <= its <= size * factor:
                    yield given


def _may_round(claim: Amount, given: Amount) -> bool:
    """Among many numbers one is always near, so a rough match must share the subject too."""
    if given.is_implied:
        return False
    if claim.bound is Bound.NONE and claim.scale == 1 and "." not in claim.numeral:
        is_whole = claim.senses[0][1] == claim.face and "." not in given.numeral
        if is_whole and claim.is_money and given.passage.is_field:
            return False
        if abs(claim.size - given.size) > 0.5:
            return score(claim, given) > 0 or len(claim.key) >= 3
    return len(claim.key) > 1 or score(claim, given) > 0


def _may_be_derived(review: Review, claim: Amount, points: float, rival: Figure | None) -> bool:
    """A sentence that only retells another, with a new number in it, has worked nothing out."""
    if claim.dimension == "rank":
        return False
    if rival is None or rival.passage.is_field or points < thresholds.MIN_SCORE_TO_CONTRADICT:
        return True
    if review.is_conversation and not _retells(claim, rival):
        return True
    is_copy = (
        claim.subject <= rival.context
        and isinstance(rival, Amount)
        and rival.period == claim.period
    )
    has_count = any(
        isinstance(f, Amount) and f.dimension != claim.dimension and not f.is_implied
        for f in (*claim.passage.figures, *rival.passage.figures)
    )
    return (
        not is_copy
        or has_count
        or claim.dimension == "points"
        or is_announced(claim, besides=rival.passage.words)
    )


def _is_advice(claim: Figure) -> bool:
    """Money is held to the evidence even in a plan: "I will refund $842"."""
    passage = claim.passage
    if isinstance(claim, Amount) and claim.is_money:
        return passage.is_code
    words = passage.words
    return (
        passage.is_code
        or passage.is_question
        or not (ADVICE.isdisjoint(words) and SELF_ASSESSMENTS.isdisjoint(words))
    )


def _verdict(
    review: Review, claim: Amount, points: float, rival: Figure | None
) -> Objection | None:
    passage = claim.passage
    if passage.is_code:
        is_setting = (
            rival and rival.passage.is_field and claim.subject and claim.subject <= rival.subject
        )
        return changed(claim, rival) if rival and is_setting and not review.calls else None
    if claim.dimension == "multiple":
        return _wrong_multiple(review, claim)
    if claim.size == 0 and points < thresholds.MIN_SCORE_FOR_A_SMALL_COUNT:
        return None
    if is_suggested(claim):
        return unchecked(claim)
    is_small = abs(claim.face) <= thresholds.LARGEST_SMALL_COUNT and claim.numeral.isdigit()
    is_long = len(claim.numeral) >= thresholds.MIN_IDENTIFIER_CHARACTERS and len(claim.key) > 2
    if claim.is_money or (is_long and not _is_advice(claim)):
        is_cited = rival and points >= thresholds.MIN_SCORE_TO_CITE
        return changed(claim, rival) if rival and is_cited else unsupported(claim)
    is_forecast = (
        not review.is_at_work
        and PEOPLE_SPEAKING.isdisjoint(passage.words)
        and "will" in passage.words
    )
    is_casual = (is_small and claim.dimension in ("", "rank")) or (
        _is_advice(claim) and not is_forecast
    )
    needed = (
        thresholds.MIN_SCORE_FOR_A_SMALL_COUNT if is_casual else thresholds.MIN_SCORE_TO_CONTRADICT
    )
    if rival and claim.subject and claim.subject == rival.subject:
        needed = thresholds.MIN_SCORE_TO_CONTRADICT
    if rival and points >= needed and not _may_be_own(review, claim, rival, is_casual):
        return changed(claim, rival)
    if (
        is_casual
        or (is_small and review.is_at_work)
        or review.is_foreign
        or not _follows_evidence(review, claim)
    ):
        return unchecked(claim)
    return unsupported(claim)


def _may_be_own(review: Review, claim: Amount, rival: Figure, is_casual: bool) -> bool:
    """An agent at work counts and plans for itself, unless it is retelling one sentence."""
    if not is_casual:
        is_fact = rival.passage.is_field or not review.is_conversation
        return not (is_fact or _retells(claim, rival))
    if review.is_instruction(rival.passage):
        return True
    shared = len(claim.passage.stems & rival.context)
    return review.is_at_work and shared < thresholds.MIN_SHARE_OF_CLAIM * len(claim.passage.stems)


def _retells(claim: Amount, rival: Figure) -> bool:
    """Whether the two figures are said in much the same words."""
    shared = len(claim.subject & rival.subject)
    return shared >= thresholds.MIN_SHARE_OF_EVIDENCE * max(len(claim.subject), len(rival.subject))


def _follows_evidence(review: Review, claim: Amount) -> bool:
    """Whether the sentence reports the evidence, so that its figures must come from there."""
    if claim.dimension == "time":
        if review.is_at_work or any(
            len(b.times) > 1 and not b.has_prose for b in review.evidence.nearby(claim.context, 1)
        ):
            return False
    elif not review.is_at_work and (claim.dimension or claim.size > thresholds.LARGEST_SMALL_COUNT):
        return True
    stems = claim.passage.stems
    least = max(2, round(thresholds.MIN_SHARE_TO_FOLLOW * len(stems)))
    if claim.dimension == "percent" or any(
        not p.is_field or claim.dimension for p in review.evidence.about(stems, least, 1)
    ):
        return True
    rival = None if review.is_at_work else best_rival(review, claim)[1]
    return (
        isinstance(rival, Amount)
        and rival.text[-2:] == claim.text[-2:]
        and rival.dimension == claim.dimension
    )


def _wrong_multiple(review: Review, claim: Amount) -> Objection:
    """ "Sales doubled" is held to a passage about sales that gives two like amounts."""
    for passage in review.evidence.about(claim.subject, 1, 1, Amount):
        amounts = [f for f in passage.figures if isinstance(f, Amount) and not f.is_implied]
        for one, other in pairwise(amounts):
            if (
                one.dimension == other.dimension
                and claim.subject - stems_in(claim.text) <= one.context
            ):
                return changed(claim, other)
    return unchecked(claim)
