"""True and false in JSON, in tables and in code, against a claim in words or in another record."""

from collections.abc import Iterator
from itertools import takewhile

from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.checks.negation import denial_in, governing
from handrail.analysis.lexicon.meaning import (
    NEGATIVE_IN_SENSE,
    NEGATORS,
    OFFERING,
    TURNS,
    UNKNOWNS,
    UNREAL,
)
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import stem, stems_of, words_of, words_of_name

_FLAGS = 48
_RULE = "negation_flipped"
_NULLS = ("null", "none")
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
    for field in claim.aligned:
        if field.text in _NULLS and (clause := _affirming_null(claim, field)):
            yield claim.contrast(_RULE, clause, field, field.entire, "affirms an empty field")
            return
    if mine.truth is not None and claim.aligned and not (other := claim.aligned[0]).setting.name:
        stated = _stated(other, mine)
        if stated and stated[1] != mine.truth:
            yield claim.contrast(_RULE, mine.entire, other, stated[0], "reverses a fact")


def _affirming_null(claim: Claim, field: Passage) -> Clause | None:
    """Where the claim says yes to an attribute that is null in a record of yes and no."""
    source = claim.evidence.reading_of(field)
    if source is None or not field.setting.name:
        return None
    record = source.records[field.setting.record][:_FLAGS]
    if not all(other.truth is not None or other.text in _NULLS for other in record):
        return None
    stated = _stated(claim.passage, field)
    if not stated or not stated[1] or not UNKNOWNS.isdisjoint(claim.passage.words):
        return None
    others = claim.evidence.holding(stems_of(_naming(stated[0], field)))
    is_told = any(other.text not in _NULLS and _naming(other.entire, field) for other in others)
    is_set = any(o.setting.named == field.setting.named and o.truth for o in others)
    return None if is_told or is_set else stated[0]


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
        if not UNREAL.isdisjoint(words) or f"can be {naming[0]}" in passage.text:
            return None
        if NEGATORS.isdisjoint(clause.words):
            if _is_in_denied_list(passage, clause, naming):
                return clause, False
            # "Garage and valet parking are not offered" denies from the far end.
            listed = _is_denied_later(passage, clause)
            return None if listed or not _DOUBTS.isdisjoint(words) else (clause, True)
        denial = denial_in(passage, clause)
        reach = (
            [*denial.scope[:2], *(denial.doer if len(denial.scope) == 1 else ())] if denial else []
        )
        return None if stems_of(naming).isdisjoint(reach) else (clause, False)
    return None


def _is_in_denied_list(passage: Passage, clause: Clause, naming: list[str]) -> bool:
    """Whether the clause is a bare item of "does not offer music, seating, or Wi-Fi"."""
    if not clause.stems <= stems_of(naming) or "and" in words_of(passage.text[clause.start :]):
        return False
    is_denied = not NEGATORS.isdisjoint(governing(passage, clause))
    return is_denied and "or" in words_of(passage.text[clause.start :])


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
    # "Takes reservations" names `RestaurantsReservations`: the first word only files the key.
    last = words_of_name(flag.setting.name)[-1:]
    if last and last[0].endswith("s") and stem(last[0]) and last[0] in clause.words:
        return last if not OFFERING.isdisjoint(clause.words) else []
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
