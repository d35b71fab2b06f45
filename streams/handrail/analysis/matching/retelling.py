"""Finds the passage that a sentence retells, and pairs their clauses."""

from math import ceil

from handrail.analysis import thresholds
from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.passages import Clause, Passage
from handrail.analysis.facts.terms import with_axes
from handrail.analysis.matching.echoes import repeats_call
from handrail.analysis.matching.evidence import Evidence, best_passages

_PASSAGES_COMPARED = 4
_ENOUGH_WORDS = 4


def retold_passages(
    claim: Passage, evidence: Evidence, among: int, parents: list[Block]
) -> list[Passage]:
    """The best first. Where the evidence is silent, a sentence is held to what its parents said."""
    if not among & evidence.blocks and not parents:
        return []
    topic = with_axes(claim.stems)
    share = (
        thresholds.MIN_SHARE_OF_EVIDENCE
        if evidence.index.has_replies
        else thresholds.MIN_SHARE_TO_FOLLOW
    )
    least = max(
        min(2, len(topic) - 1),
        1,
        min(_ENOUGH_WORDS - 1, ceil(share * len(topic)))
        if not evidence.index.has_replies
        else ceil(share * len(topic)),
    )
    found = best_passages(
        evidence.blocks_about(topic, least, among), topic, least, _PASSAGES_COMPARED
    )
    found = [passage for passage in found if len(passage.words) > 1 and not repeats_call(passage)]
    return found or best_passages(parents, topic, max(2, least), _PASSAGES_COMPARED)


def counterparts(claim: Clause, passages: list[Passage]) -> list[Clause]:
    """The clauses that this one retells equally well, or none if it retells nothing."""
    topic, whole = claim.topic, with_axes(claim.passage.stems)
    scored = [(len(topic & c.topic), c) for passage in passages for c in passage.clauses]
    most = max([shared for shared, _ in scored], default=0)
    share = (
        thresholds.MIN_SHARE_OF_A_LONG_CLAUSE
        if most >= _ENOUGH_WORDS - 1
        else thresholds.MIN_SHARE_OF_CLAIM
    )
    if not most or most < share * len(topic):
        return []
    best = [clause for shared, clause in scored if shared == most]
    for clause in best:
        common = len(whole & with_axes(clause.passage.stems))
        is_retold = (
            len(whole & clause.topic) >= thresholds.MIN_SHARE_OF_EVIDENCE * len(clause.topic)
            or most >= _ENOUGH_WORDS
        )
        if is_retold and (most >= 2 or (common >= 2 and len(clause.topic) <= 2)):
            return [clause, *[other for other in best if other is not clause]]
    return []
