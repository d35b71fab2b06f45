"""A "not" that was added or dropped, in words or as a JSON `false`."""

from collections.abc import Iterator

from handrail.detect.checks.claims import Claim, Objection, topic
from handrail.detect.checks.opposites import opposed
from handrail.detect.lexicon.meaning import (
    CONDITIONS,
    NEGATION_FILLERS,
    NEGATIVE_IN_SENSE,
    NEGATORS,
    NOT_DENIED,
    UNREAL,
)
from handrail.detect.reading.clauses import Clause
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import stem

_REACH = 4
_RULE = "negation_flipped"


def check_negation(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if not NEGATORS.isdisjoint(mine.words):
        for clause in mine.clauses:
            if (scope := denied(clause)) and (found := _affirmed_in_evidence(claim, clause, scope)):
                yield claim.contrast(_RULE, clause, *found, "adds a negation")
                return
    for other in claim.aligned[:3]:
        if NEGATORS.isdisjoint(other.words):
            continue
        for its in other.clauses:
            if (scope := denied(its)) and (own := _affirming(mine, other, its, scope)):
                if not _also_affirmed(claim, own, other, its, scope):
                    yield claim.contrast(_RULE, own, other, its, "drops a negation")
                    return


def denied(clause: Clause) -> list[str]:
    """The first few stems that the clause's negator governs."""
    words = clause.words
    places = [place for place, word in enumerate(words) if word in NEGATORS]
    if len(places) != 1 or not CONDITIONS.isdisjoint(words):
        return []
    after = words[places[0] + 1 :]
    if not after or after[0] in NOT_DENIED or after[0].isdigit() or words[places[0] - 1] == "or":
        return []
    return [found for word in after if word not in NEGATION_FILLERS and (found := stem(word))][
        :_REACH
    ]


def _affirmed_in_evidence(
    claim: Claim, clause: Clause, scope: list[str]
) -> tuple[Passage, Clause] | None:
    for other in claim.aligned:
        shared = len(other.stems.intersection(scope))
        if 2 * shared >= len(scope) and _negative_about(other, scope):
            return None
    for other in claim.aligned[:3]:
        if its := _affirming(other, claim.passage, clause, scope):
            return other, its
    return None


def _negative_about(passage: Passage, scope: list[str]) -> bool:
    return any(
        not clause.stems.isdisjoint(scope) and not NEGATORS.isdisjoint(clause.words)
        for clause in passage.clauses
    ) or passage.text in ("false", "no", "none", "null")


def _affirming(
    passage: Passage, denier: Passage, denial: Clause, scope: list[str]
) -> Clause | None:
    """The clause of this passage that plainly states what `denial` denies."""
    if scope[0] not in passage.stems or "?" in (passage.text[-1], denier.text[-1]):
        return None
    if 3 * len(passage.stems.intersection(scope)) < 2 * len(scope):
        return None
    about = topic(denier, denial)
    shared = len(about & passage.stems)
    if shared < min(2, len(about)) or 2 * shared < len(denial.stems):
        return None
    holders = [clause for clause in passage.clauses if scope[0] in clause.stems]
    if not holders or any(_negative_about(passage, scope[:1]) for _ in (0,)):
        return None
    clause = max(holders, key=lambda holder: len(holder.stems & about))
    # A negation or a wish runs on through a list: "no garage, street parking or valet".
    words = [word for c in passage.clauses if c.start <= clause.start for word in c.words]
    turns = [place for place, word in enumerate(words) if word in ("but", "however", "while")]
    extra = {*words[turns[-1] if turns else 0 :], *passage.setting.lead.strip(":*").split()}
    extra -= set(denial.words) - NEGATORS
    if not extra.isdisjoint(NEGATIVE_IN_SENSE) or not extra.isdisjoint(UNREAL - _FUTURE):
        return None
    if _FUTURE.isdisjoint(denial.words) and not extra.isdisjoint(_FUTURE):
        return None
    is_order = clause.words[0] in (scope[0], scope[0] + "e") and passage is not denier
    if is_order or opposed(clause, denial):
        return None
    # Another subject may well do what this one does not.
    doer = about - set(scope) - denial.stems.intersection(map(stem, _after_negator(denial)))
    if doer and doer.isdisjoint(passage.stems):
        return None
    if len(doer - passage.stems) and _subject_of(clause, scope[0]) - denier.stems:
        return None
    return clause


_FUTURE = frozenset({"will", "wo", "ll"})


def _after_negator(clause: Clause) -> list[str]:
    place = next(place for place, word in enumerate(clause.words) if word in NEGATORS)
    return clause.words[place + 1 :]


def _subject_of(clause: Clause, verb: str) -> frozenset[str]:
    stems = list(map(stem, clause.words))
    return frozenset(filter(None, stems[: stems.index(verb)]))


def _also_affirmed(
    claim: Claim, own: Clause, denier: Passage, denial: Clause, scope: list[str]
) -> bool:
    """Whether the evidence says the same without a negation somewhere that fits as well."""
    fit = len(own.stems & topic(denier, denial))
    return any(
        its is not denial
        and scope[0] in (about := topic(other, its))
        and NEGATORS.isdisjoint(its.words)
        and len(own.stems & about) >= fit - (other is not denier)
        for other, its in claim.counterparts()
    )
