"""A date or a time of day that the evidence does not give in the same words."""

from itertools import islice

from msgspec.structs import replace

from handrail.analysis import thresholds
from handrail.analysis.checks.review import Objection, Review, is_suggested
from handrail.analysis.checks.rivals import best_rival, changed, check_swap, unchecked, unsupported
from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.figures import Amount, Clock, Day, Figure
from handrail.analysis.lexicon.calendar import RELATIVE_DAYS
from handrail.analysis.lexicon.grammar import ADVICE
from handrail.analysis.matching.values import dates_of, is_same

_TIMES_COMPARED = 256
_LENGTHS_TRIED = 40
_SECONDS_A_DAY = 86_400
_DAYS_A_MONTH = 28
_CALLS_SEARCHED = 20


def check_untraced_time(review: Review, claim: Figure) -> Objection | None:
    blocks = review.evidence.nearby(claim.context)
    calls = [block.call for block in blocks[:_CALLS_SEARCHED] if block.call]
    times = (f for block in blocks + calls for f in block.times if type(f) is type(claim))
    known = list(islice(times, _TIMES_COMPARED))
    earlier = [f for block in review.earlier for f in block.figures.get(claim.key, ())]
    if matches := [given for given in known if is_same(claim, given)]:
        is_evidence = all(given.passage.block in blocks for given in matches)
        return check_swap(review, claim, matches) if is_evidence and not review.is_at_work else None
    if any(is_same(claim, said) and not is_suggested(said) for said in earlier):
        return None
    if claim.passage.is_code:
        return None
    if is_suggested(claim):
        return unchecked(claim)
    if isinstance(claim, Day) and any(claim.readings[0][::2]):
        return _check_date(review, claim, [day for day in known if isinstance(day, Day)], blocks)
    points, rival = best_rival(review, claim)
    is_advice = not ADVICE.isdisjoint(set(claim.passage.words) - {"will", "may"})
    if (
        rival
        and points >= thresholds.MIN_SCORE_TO_CONTRADICT
        and not is_advice
        and not (
            isinstance(claim, Clock) and _lengths_in([claim.passage.block, rival.passage.block])
        )
    ):
        return changed(claim, rival)
    is_month = isinstance(claim, Day) and claim.readings[0][1] and not is_advice
    return unsupported(claim) if is_month and not review.is_at_work else unchecked(claim)


def _check_date(
    review: Review, claim: Day, known: list[Day], blocks: list[Block]
) -> Objection | None:
    year, month, day = claim.readings[0]
    undated = replace(claim, readings=tuple([(0, *reading[1:]) for reading in claim.readings]))
    same_day = [given for given in known if month and is_same(undated, given)]
    years = {reading[0]: given for given in known for reading in given.readings if reading[0]}
    is_year_known = year in years or bool(review.evidence.holders(str(year)))
    if not month and is_year_known:
        return None
    if any(not given.readings[0][0] for given in same_day):
        if is_year_known:
            return None
        same_day = [given for given in same_day if given.readings[0][0]]
    elif not day and is_year_known and not same_day:
        return unchecked(claim) if review.is_at_work else unsupported(claim)
    dated = [given for given in same_day if given.readings[0][0]]
    if dated and not is_year_known and not _is_years_on(claim, years, blocks):
        return changed(claim, dated[0])
    if (
        day
        and (is_year_known or not year or month in (1, 12) or same_day)
        and _is_counted_on(review, claim, known, blocks)
    ):
        return unchecked(claim)
    if same_day:
        return changed(claim, same_day[0])
    points, rival = best_rival(review, claim)
    if (
        not day
        and points < thresholds.MIN_SCORE_TO_CONTRADICT
        and _is_years_on(claim, years, blocks)
    ):
        return unchecked(claim)
    if rival and points >= thresholds.MIN_SCORE_TO_CITE:
        return changed(claim, rival)
    if day:
        is_own = claim.passage.is_question or (review.is_foreign and is_year_known)
        return unchecked(claim) if is_own or not known else unsupported(claim)
    is_near = any(abs(year - other) <= thresholds.MAX_YEARS_APART for other in years)
    return unsupported(claim) if is_near or (years and not review.is_at_work) else unchecked(claim)


def _lengths_in(blocks: list[Block]) -> list[Amount]:
    lengths = (a for block in blocks for _, a in block.amounts if a.dimension == "time")
    return list(islice(lengths, _LENGTHS_TRIED))


def _is_years_on(claim: Day, years: dict[int, Day], blocks: list[Block]) -> bool:
    """ "Last year" and "ten years ago" give a year that nobody wrote."""
    lengths = {
        round(a.size / _SECONDS_A_DAY / 365.25)
        for a in _lengths_in([claim.passage.block, *blocks[:1]])
    }
    if any(f"{word} year" in block.spaced for block in blocks[:1] for word in ("last", "next")):
        lengths.add(1)
    return any(abs(claim.readings[0][0] - year) in lengths - {0} for year in years)


def _is_counted_on(review: Review, claim: Day, known: list[Day], blocks: list[Block]) -> bool:
    """Whether it lies a stated length of time from a known date, or a few days if words say so."""
    passage, has_year = claim.passage, bool(claim.readings[0][0])
    lengths = [length.size / _SECONDS_A_DAY for length in _lengths_in([passage.block, *blocks[:1]])]
    last_source = next(
        (block for block in blocks if block.call is None and len(block.text) < 1_000), None
    )
    words = {*passage.words, *(last_source.spaced.split() if last_source else ())}
    is_relative = not RELATIVE_DAYS.isdisjoint(words) or any(
        isinstance(f, Day) and f.weekday for f in passage.figures
    )
    # A journey or a change of time zone may end on the next day.
    slack = (
        thresholds.MAX_DAYS_COUNTED_ON
        if is_relative
        else any(isinstance(f, Clock) for f in passage.figures)
    )
    for mine in dates_of(claim):
        for its in (date for given in known for date in dates_of(given)):
            if not has_year or its.year == 2000:
                apart = abs(mine.timetuple().tm_yday - its.timetuple().tm_yday)
            else:
                apart = abs((mine - its).days)
            if 0 < apart <= slack or any(
                apart and abs(apart - days) <= 1.5 * (days >= _DAYS_A_MONTH and days % 1 > 0)
                for days in lengths
            ):
                return True
    return False
