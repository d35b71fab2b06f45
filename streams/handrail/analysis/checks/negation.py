"""A "not" that was added or dropped."""

from collections.abc import Iterator

from msgspec import Struct

from handrail.analysis.checks.claims import Claim, Objection, topic
from handrail.analysis.checks.opposites import negators_in, opposed
from handrail.analysis.lexicon.meaning import (
    CONDITIONS,
    FUTURE,
    NEGATION_FILLERS,
    NEGATIVE_IN_SENSE,
    NEGATORS,
    NEGATORS_BEFORE_TO,
    NOT_DENIED,
    TURNS,
    UNREAL,
)
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, stem, stems_of, words_of

ANY_NEGATOR = NEGATORS | NEGATORS_BEFORE_TO
_REACH = 4
_RULE = "negation_flipped"
_NOT_PLAIN = NEGATIVE_IN_SENSE | UNREAL - FUTURE
_REPORTING = frozenset({"i", "we", "did", "have", "has", "had", "was", "were", "been", "yet"})
_EMPTY_VALUES = ("false", "no", "none", "null")


class Denial(Struct, frozen=True):
    passage: Passage
    clause: Clause
    scope: list[str]
    """The first few stems that the negator governs."""
    doer: Stems
    """The stems before it."""


def check_negation(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    for denial in _denials(mine):
        if found := _affirmed_in_evidence(claim, denial):
            yield claim.contrast(_RULE, denial.clause, *found, "adds a negation")
            return
    for other in claim.aligned[:3]:
        for denial in _denials(other):
            own = _affirming(mine, denial)
            if own and not _also_affirmed(claim, own, denial):
                yield claim.contrast(_RULE, own, other, denial.clause, "drops a negation")
                return


def _denials(passage: Passage) -> list[Denial]:
    if ANY_NEGATOR.isdisjoint(passage.words) or passage.text.endswith("?"):
        return []
    return [found for clause in passage.clauses if (found := denial_in(passage, clause))]


def denial_in(passage: Passage, clause: Clause) -> Denial | None:
    words = clause.words
    places = negators_in(words)
    if len(places) != 1 or not CONDITIONS.isdisjoint(words):
        return None
    before, after = words[: places[0]], words[places[0] + 1 :]
    if not after or after[0] in NOT_DENIED or after[0].isdigit() or before[-1:] == ["or"]:
        return None
    scope = [found for word in after if word not in NEGATION_FILLERS and (found := stem(word))]
    doer = stems_of(word for word in before if not word.isdigit())
    return Denial(passage, clause, scope[:_REACH], doer) if scope else None


def _affirmed_in_evidence(claim: Claim, denial: Denial) -> tuple[Passage, Clause] | None:
    scope = denial.scope
    for other in claim.aligned:
        if 2 * len(other.stems.intersection(scope)) >= len(scope) and _denies(other, scope):
            return None
    for other in claim.aligned[:3]:
        its = _affirming(other, denial)
        # "Delete the tables" is an order, and "I did not delete them" does not contradict it.
        is_order = its and its.words[0] in (scope[0], scope[0] + "e")
        if its and not (is_order and _REPORTING.intersection(denial.clause.words)):
            return other, its
    return None


def _denies(passage: Passage, scope: list[str]) -> bool:
    return passage.text in _EMPTY_VALUES or any(
        not clause.stems.isdisjoint(scope) and negators_in(clause.words)
        for clause in passage.clauses
    )


def _affirming(passage: Passage, denial: Denial) -> Clause | None:
    """The clause of this passage that plainly states what is denied."""
    scope, about = denial.scope, topic(denial.passage, denial.clause)
    if scope[0] not in passage.stems or passage.text.endswith("?"):
        return None
    shared = len(about & passage.stems)
    if 3 * len(passage.stems.intersection(scope)) < 2 * len(scope):
        return None
    if shared < min(2, len(about)) or 2 * shared < len(denial.clause.stems):
        return None
    holders = [clause for clause in passage.clauses if scope[0] in clause.stems]
    if not holders or _denies(passage, scope[:1]):
        return None
    clause = max(holders, key=lambda holder: len(holder.stems & about))
    if not _is_plain(passage, clause, denial) or opposed(clause, denial.clause):
        return None
    return None if _has_other_doer(passage, clause, denial) else clause


def governing(passage: Passage, clause: Clause) -> set[str]:
    """A clause's words with those that run on into it, as in "no garage, lot or valet"."""
    words = words_of(passage.text[: clause.end])
    turns = [place for place, word in enumerate(words) if word in TURNS]
    return {*words[turns[-1] if turns else 0 :], *words_of(passage.setting.lead)}


def _is_plain(passage: Passage, clause: Clause, denial: Denial) -> bool:
    """Whether the clause is neither negative in other words nor a mere wish or plan."""
    extra = governing(passage, clause) - (set(denial.clause.words) - ANY_NEGATOR)
    if FUTURE.isdisjoint(denial.clause.words) and not extra.isdisjoint(FUTURE):
        return False
    return extra.isdisjoint(_NOT_PLAIN)


def _has_other_doer(passage: Passage, clause: Clause, denial: Denial) -> bool:
    stems = list(map(stem, clause.words))
    doer = frozenset(filter(None, stems[: stems.index(denial.scope[0])]))
    strangers = doer - denial.passage.stems
    if not denial.doer:
        return len(strangers) > 1 and len(denial.scope) > 1
    return denial.doer.isdisjoint(passage.stems) or bool(strangers and denial.doer - passage.stems)


def _also_affirmed(claim: Claim, own: Clause, denial: Denial) -> bool:
    """Whether the evidence says the same without a negation somewhere that fits as well."""
    fit = len(own.stems & topic(denial.passage, denial.clause))
    return any(
        its is not denial.clause
        and denial.scope[0] in (about := topic(other, its))
        and not negators_in(its.words)
        and len(own.stems & about) >= fit - (other is not denial.passage)
        for other, its in claim.counterparts()
    )
