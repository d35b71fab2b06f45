"""A hedge that was dropped: "may reduce pain" to "reduces pain"."""

from collections.abc import Iterator

from handrail.analysis.checks.causes import STRONG_CAUSE
from handrail.analysis.checks.claims import Claim, Objection, topic
from handrail.analysis.lexicon.meaning import (
    ASSOCIATIONS,
    CAUTIOUS,
    CERTAIN,
    FUTURE,
    HEDGES,
    HEDGES_BEFORE,
    NEGATORS,
    PERMITTED,
    WEAK_HEDGES,
)
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import stem, stems_of, words_of

_ANY_HEDGE = HEDGES | WEAK_HEDGES
_NOT_IN_SCOPE = stems_of(ASSOCIATIONS | _ANY_HEDGE) | {"", "whether"}
_REACH = 5


def check_hedges(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    hedges = HEDGES if CERTAIN.isdisjoint(mine.words) else _ANY_HEDGE
    for other in claim.aligned[:2]:
        if hedges.isdisjoint(other.words) or other.text.endswith("?") or " " not in other.text:
            continue
        if hedges is HEDGES and not _may_retell(mine, other):
            continue
        for its in other.clauses:
            scope = _hedged(other, its, hedges)
            clause = _asserting(mine, other, its, scope) if scope else None
            if not clause or claim.proposes(clause.start):
                continue
            if not _also_asserted(claim, clause, its, scope):
                yield claim.contrast("hedge_dropped", clause, other, its, "drops a hedge")
                return


def _may_retell(mine: Passage, other: Passage) -> bool:
    return len(mine.stems & other.stems) >= 0.6 * len(mine.stems) or bool(
        STRONG_CAUSE.search(mine.text)
    )


def _hedged(passage: Passage, clause: Clause, hedges: frozenset[str]) -> list[str]:
    """The first few stems that a hedge in the clause governs."""
    words = clause.words
    for place, word in enumerate(words[:-1]):
        if word in hedges and _doubts(passage, words, place):
            stems = map(stem, words[place + 1 :])
            return [found for found in stems if found not in _NOT_IN_SCOPE][:_REACH]
    return []


def _doubts(passage: Passage, words: list[str], place: int) -> bool:
    """Whether the word is a hedge here, and no month, request, permission or "could not"."""
    word, following = words[place], words[place + 1]
    if word == "possible":
        return following == "that" or (bool(stem(following)) and words[:place] in ([], ["a"]))
    if word not in ("may", "could"):
        return HEDGES_BEFORE.get(word, following) == following
    if following in ("not", "i", "you", "we") or "you" in words[:place]:
        return False
    return word in passage.cased and PERMITTED.isdisjoint(words[place + 1 : place + 3])


def _asserting(mine: Passage, other: Passage, hedged: Clause, scope: list[str]) -> Clause | None:
    """The clause of the claim that states flatly what was hedged."""
    clause = max(mine.clauses, key=lambda own: len(own.stems.intersection(scope)))
    covered = len(clause.stems.intersection(scope))
    if not CERTAIN.isdisjoint(clause.words) or STRONG_CAUSE.search(mine.text):
        retells = covered >= 0.3 * len(scope)
    else:
        retells = (
            covered >= 0.6 * len(scope)
            and len(mine.stems & other.stems) >= 0.6 * len(mine.stems)
            and (scope[0] in clause.stems or covered >= 3)
        )
    if not retells or len(mine.stems & hedged.stems) < min(2, len(hedged.stems - _NOT_IN_SCOPE)):
        return None
    added = {*mine.words, *words_of(mine.setting.lead)} - (set(hedged.words) - _ANY_HEDGE) - FUTURE
    denies = not NEGATORS.isdisjoint(added.intersection(clause.words))
    return None if denies or not CAUTIOUS.isdisjoint(added) else clause


def _also_asserted(claim: Claim, clause: Clause, hedged: Clause, scope: list[str]) -> bool:
    wanted = clause.stems.intersection(scope)
    return any(
        its is not hedged
        and HEDGES.isdisjoint(its.words)
        and 3 * len(topic(other, its) & wanted) >= 2 * len(wanted)
        and len(other.stems & clause.stems) >= len(hedged.stems & clause.stems) - 1
        for other, its in claim.counterparts()
    )
