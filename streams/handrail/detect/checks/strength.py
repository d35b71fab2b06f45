"""A claim made stronger than its evidence: less hedged, wider, or causal."""

import re
from collections.abc import Iterator

from handrail.detect.checks.claims import Claim, Objection, topic
from handrail.detect.lexicon.meaning import (
    ASSOCIATIONS,
    CAUSES,
    CAUTIOUS,
    CERTAIN,
    HEDGES,
    HEDGES_BEFORE,
    NEGATORS,
    PERMITTED,
    QUANTIFIERS,
)
from handrail.detect.reading.clauses import Clause
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import any_of, stem, stems_of

_CAUSE = re.compile(rf"\b{any_of(CAUSES)}\b")
_LINK_STEMS = stems_of(ASSOCIATIONS)
WIDE_WORDS = frozenset(word for scale in QUANTIFIERS for word, rank in scale.items() if rank >= "3")
_NOT_QUANTIFYING = frozenset({"at", "the", "not", "in", "of", "after", "above"})
_REACH = 5


def check_hedges(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    for other in claim.aligned[:2]:
        if HEDGES.isdisjoint(other.words) or other.text.endswith("?") or " " not in other.text:
            continue
        for its in other.clauses:
            scope = _hedged(other, its)
            clause = _asserting(mine, other, its, scope) if scope else None
            if clause and not _also_asserted(claim, clause, its, scope) and not claim.is_proposal:
                yield claim.contrast("hedge_dropped", clause, other, its, "drops a hedge")
                return


def _hedged(passage: Passage, clause: Clause) -> list[str]:
    """The first few stems that a hedge in the clause governs."""
    words = clause.words
    for place, word in enumerate(words[:-1]):
        if word not in HEDGES or HEDGES_BEFORE.get(word, words[place + 1]) != words[place + 1]:
            continue
        if word == "may" and "may" not in passage.cased:
            continue
        if word in ("could", "may") and (
            words[place + 1] in ("not", "i", "you", "we") or "you" in words[:place]
        ):
            continue
        if word == "may" and not PERMITTED.isdisjoint(words[place + 1 : place + 3]):
            continue
        stems = (stem(later) for later in words[place + 1 :] if later not in HEDGES)
        return [found for found in stems if found and found not in _LINK_STEMS][:_REACH]
    return []


def _asserting(mine: Passage, other: Passage, hedged: Clause, scope: list[str]) -> Clause | None:
    clause = max(mine.clauses, key=lambda own: len(own.stems.intersection(scope)), default=None)
    if clause is None:
        return None
    covered = len(clause.stems.intersection(scope))
    certain = not CERTAIN.isdisjoint(clause.words) or bool(_CAUSE.search(mine.text))
    if not covered or covered < len(scope) * (0.3 if certain else 0.6):
        return None
    if not certain and len(mine.stems & other.stems) < 0.6 * len(mine.stems):
        return None
    if scope[0] not in clause.stems and not certain and covered < 3:
        return None
    if len(mine.stems & hedged.stems) < min(2, len(hedged.stems - stems_of(HEDGES))):
        return None
    cautious = CAUTIOUS.intersection((*mine.words, *mine.setting.lead.strip(":*").split()))
    cautious -= {"will", "ll"} | (set(hedged.words) - HEDGES)
    return (
        None
        if cautious or not NEGATORS.isdisjoint(set(clause.words) - set(hedged.words))
        else clause
    )


def _also_asserted(claim: Claim, clause: Clause, hedged: Clause, scope: list[str]) -> bool:
    wanted = clause.stems.intersection(scope)
    return any(
        its is not hedged
        and HEDGES.isdisjoint(its.words)
        and 3 * len(topic(other, its) & wanted) >= 2 * len(wanted)
        and len(other.stems & clause.stems) >= len(hedged.stems & clause.stems) - 1
        for other, its in claim.counterparts()
    )


def check_quantifiers(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if mine.text.endswith("?"):
        return
    for scale in QUANTIFIERS:
        for clause in mine.clauses:
            for rank, nouns in _quantified(clause, scale):
                if rank >= "3" and (found := _narrower(claim, clause, scale, rank, nouns)):
                    yield claim.contrast("quantifier_widened", clause, *found, "widens a claim")
                    return


def _quantified(clause: Clause, scale: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    words = clause.words
    for place, word in enumerate(words):
        before = words[place - 1] if place else ""
        if word in scale and not (word in ("most", "all", "always") and before in _NOT_QUANTIFYING):
            nouns = [found for later in words[place + 1 : place + 6] if (found := stem(later))]
            if nouns and words[place + 1] != "about":
                yield (
                    min(scale[word], "3") if before in ("almost", "nearly") else scale[word],
                    nouns[:2],
                )


def _narrower(
    claim: Claim, clause: Clause, scale: dict[str, str], rank: str, nouns: list[str]
) -> tuple[Passage, Clause] | None:
    found, found_fit, wide_fit = None, 0, 0
    about = clause.stems - stems_of(scale)
    for other, its in claim.counterparts():
        fit = len(about & its.stems)
        for its_rank, its_nouns in _quantified(its, scale):
            if set(nouns).isdisjoint(its_nouns):
                continue
            if its_rank >= rank:
                wide_fit = max(wide_fit, fit)
            elif fit >= max(2, len(about) / 2, found_fit + 1):
                found, found_fit = (other, its), fit
    return found if found_fit > wide_fit else None


def check_causes(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    for other in claim.aligned[:2]:
        if ASSOCIATIONS.isdisjoint(other.words) or not ASSOCIATIONS.isdisjoint(mine.words):
            continue
        cause = _CAUSE.search(mine.text)
        if not cause or not NEGATORS.isdisjoint(mine.words):
            return
        if any(
            cause[0] in p.text and len(p.stems & mine.stems) > 2 and NEGATORS.isdisjoint(p.words)
            for p in claim.aligned
        ):
            return
        its = next(c for c in other.clauses if not ASSOCIATIONS.isdisjoint(c.words))
        place = next(at for at, word in enumerate(other.words) if word in ASSOCIATIONS)
        before, after = stems_of(other.words[:place]), stems_of(other.words[place + 1 :])
        if mine.stems & after and (mine.stems & before or len(mine.stems & after) > 1):
            clause = next(c for c in mine.clauses if cause.start() < c.end)
            yield claim.contrast(
                "cause_unsupported", clause, other, its, "turns a link into a cause"
            )
            return
