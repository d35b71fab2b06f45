"""A cause where the evidence has only a link, an open question or another reason."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.lexicon.meaning import (
    ASSOCIATIONS,
    CAUSE_UNKNOWN,
    CAUSES,
    CAUTIOUS,
    EFFECT_MARKERS,
    NEGATORS,
    PLAIN_CAUSES,
    REASON_MARKERS,
)
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, any_of, stem, stems_of, words_of

STRONG_CAUSE = re.compile(rf"\b{any_of(CAUSES)}\b", re.ASCII)
CAUSAL_WORDS = frozenset(
    max(phrase.split(), key=len) for phrase in PLAIN_CAUSES | REASON_MARKERS | EFFECT_MARKERS
)
_PLAIN_CAUSE = re.compile(rf"\b{any_of(PLAIN_CAUSES)}\b", re.ASCII)
_REASON = re.compile(rf" {any_of(REASON_MARKERS)} ")
_EFFECT = re.compile(rf" {any_of(EFFECT_MARKERS)} ")
_RULE = "cause_unsupported"


def check_links(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    cause = STRONG_CAUSE.search(mine.text)
    if not cause or not ASSOCIATIONS.isdisjoint(mine.words) or not NEGATORS.isdisjoint(mine.words):
        return
    if _also_stated(claim, cause[0]):
        return
    for other in claim.aligned[:2]:
        place = next((at for at, word in enumerate(other.words) if word in ASSOCIATIONS), None)
        if place is None:
            continue
        before, after = (
            len(mine.stems & stems_of(side)) for side in (other.words[:place], other.words[place:])
        )
        if after and (before or after > 1):
            yield claim.contrast(_RULE, mine.entire, other, other.entire, "makes a link a cause")
            return


def _also_stated(claim: Claim, cause: str) -> bool:
    return any(
        cause in other.text
        and len(other.stems & claim.passage.stems) > 2
        and NEGATORS.isdisjoint(other.words)
        for other in claim.aligned
    )


def check_open_causes(claim: Claim) -> Iterator[Objection]:
    """The claim names a cause for what the evidence says has no known one."""
    mine = claim.passage
    cause = _PLAIN_CAUSE.search(mine.text)
    if not cause or not claim.aligned or _also_stated(claim, cause[0]):
        return
    if not (NEGATORS | CAUTIOUS | CAUSE_UNKNOWN).isdisjoint(mine.words):
        return
    best = claim.aligned[0]
    for other in claim.evidence.holding({stem("cause")}):
        is_near = other.original is best.original and abs(other.start - best.start) < 300
        if is_near and _leaves_open(other) and not _PLAIN_CAUSE.search(best.text):
            yield claim.contrast(_RULE, mine.entire, other, other.entire, "names a cause")
            return


def _leaves_open(passage: Passage) -> bool:
    found = CAUSE_UNKNOWN.intersection(passage.words)
    denied = not NEGATORS.isdisjoint(passage.words) or "yet" in passage.words
    return any(denied or word.startswith("un") for word in found)


def check_reasons(claim: Claim) -> Iterator[Objection]:
    """The evidence gives one reason, and the claim takes another from a different sentence."""
    stated = reason_in(claim.passage)
    given = reason_in(claim.aligned[0]) if stated and claim.aligned else None
    if not stated or not given:
        return
    other, (effect, cause) = claim.aligned[0], stated
    if len(effect & given[0]) < 2 or not cause.isdisjoint(other.stems):
        return
    elsewhere = [p for p in claim.aligned[1:] if 2 * len(cause & p.stems) >= len(cause) > 0]
    if elsewhere and all(p.stems.isdisjoint(effect | given[1]) for p in elsewhere):
        yield claim.contrast(_RULE, claim.passage.entire, other, other.entire, "changes the reason")


def reason_in(passage: Passage) -> tuple[Stems, Stems] | None:
    """The stems of an effect and of its cause."""
    if CAUSAL_WORDS.isdisjoint(passage.words):
        return None
    backward = _REASON.search(passage.text)
    if not (marker := backward or _EFFECT.search(passage.text)):
        return None
    first, last = (
        stems_of(words_of(side))
        for side in (passage.text[: marker.start()], passage.text[marker.end() :])
    )
    return (first, last) if backward else (last, first)
