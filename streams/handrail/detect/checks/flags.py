"""True and false in JSON, in tables and in code, against a claim in words or in another record."""

from collections.abc import Iterator
from itertools import takewhile

from handrail.detect.checks.claims import Claim, Objection
from handrail.detect.checks.negation import denial_in, governing
from handrail.detect.lexicon.meaning import NEGATIVE_IN_SENSE, NEGATORS, TURNS, UNREAL
from handrail.detect.reading.clauses import Clause
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import stem, stems_of, words_of

_FLAGS = 48
_RULE = "negation_flipped"
_VERBS = frozenset({"is", "are", "was", "were", "has", "have", "offers", "provides"})
_DOUBTS = NEGATIVE_IN_SENSE - {"free", "out"}


def check_flags(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    flags = [
        flag
        for reading in claim.evidence.about(mine.stems)
        if reading.flags
        for word in sorted(mine.stems & reading.flags.keys())
        for flag in reading.flags[word][:_FLAGS]
    ][:_FLAGS]
    for flag in dict.fromkeys(flags):
        stated = _stated(mine, flag)
        if stated and stated[1] != flag.truth and not _also_given(claim, flag, flags):
            yield claim.contrast(_RULE, stated[0], flag, flag.entire, "reverses a field")
            return
    if mine.truth is not None and claim.aligned and not (other := claim.aligned[0]).setting.name:
        stated = _stated(other, mine)
        if stated and stated[1] != mine.truth:
            yield claim.contrast(_RULE, mine.entire, other, stated[0], "reverses a fact")


def _stated(passage: Passage, flag: Passage) -> tuple[Clause, bool] | None:
    """Where the passage speaks of the flag, and whether it says yes."""
    if passage.truth is not None:
        same_key = passage.setting.named == flag.setting.named
        return (passage.entire, passage.truth) if same_key else None
    if passage.text.endswith("?"):
        return None
    for clause in passage.clauses:
        if not (naming := _naming(clause, flag)):
            continue
        words = governing(passage, clause).difference(naming)
        if not UNREAL.isdisjoint(words):
            return None
        if NEGATORS.isdisjoint(clause.words):
            # "Garage and valet parking are not offered" denies from the far end.
            listed = _is_denied_later(passage, clause)
            return None if listed or not _DOUBTS.isdisjoint(words) else (clause, True)
        denial = denial_in(passage, clause)
        reach = (
            [*denial.scope[:2], *(denial.doer if len(denial.scope) == 1 else ())] if denial else []
        )
        return None if stems_of(naming).isdisjoint(reach) else (clause, False)
    return None


def _is_denied_later(passage: Passage, clause: Clause) -> bool:
    rest = takewhile(lambda word: word not in TURNS, words_of(passage.text[clause.end :]))
    return _VERBS.isdisjoint(clause.words) and not NEGATORS.isdisjoint(rest)


def _naming(clause: Clause, flag: Passage) -> list[str]:
    """The words by which a clause names the flag's key."""
    for naming in flag.setting.namings:
        # One word must keep its form, since "refunded" is not "a refund".
        if len(naming) == 1 and naming[0] in clause.words:
            return naming
        if len(naming) > 1 and all(stem(w) in clause.stems or w in clause.words for w in naming):
            return naming
    return []


def _also_given(claim: Claim, flag: Passage, flags: list[Passage]) -> bool:
    """Whether another record that fits as well, or a sentence, bears the claim out."""
    stems = claim.passage.stems
    fit = len(flag.stems & stems)
    for other in flags:
        same_key = other.setting.named == flag.setting.named
        if same_key and other.truth != flag.truth and len(other.stems & stems) >= fit:
            return True
    return any(
        other.truth is None
        and not other.setting.named >= flag.setting.named
        and _naming(other.entire, flag)
        and (_stated(other, flag) or (None, None))[1] != flag.truth
        and other.original is flag.original
        for other in claim.evidence.holding(flag.setting.named)
    )
