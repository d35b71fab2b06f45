"""True and false in JSON, in tables and in code, against a claim in words or in another record."""

from collections.abc import Iterator

from handrail.detect.checks.claims import Claim, Objection
from handrail.detect.checks.negation import denied
from handrail.detect.lexicon.meaning import NEGATIVE_IN_SENSE, NEGATORS, UNREAL
from handrail.detect.reading.clauses import Clause
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import stem, words_of_name

_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_FLAGS_A_DOCUMENT = 64


def truth_of(passage: Passage) -> bool | None:
    return (
        _TRUTH.get(passage.words[-1])
        if passage.setting.name
        and passage.words
        and (
            len(passage.words) == 1
            or passage.words[-1] in ("true", "false")
            and passage.setting.opening == passage.start
        )
        else None
    )


def check_flags(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    flags = [
        flag
        for reading in claim.evidence.about(mine.stems)
        if reading.has_fields
        for flag in reading.fields_named(mine.stems)
        if truth_of(flag) is not None
    ]
    for flag in flags[:_FLAGS_A_DOCUMENT]:
        stated = _stated(mine, flag)
        if stated is None or stated[1] == truth_of(flag):
            continue
        fit = len(flag.stems & mine.stems)
        if not any(
            truth_of(other) == stated[1]
            and other.setting.named == flag.setting.named
            and len(other.stems & mine.stems) >= fit
            for other in flags
        ) and not _said_in_prose(claim, flag, stated[1]):
            yield claim.contrast(
                "negation_flipped", stated[0], flag, flag.clauses[0], "reverses a field"
            )
            return
    if (truth := truth_of(mine)) is not None:
        for other in claim.aligned[:1]:
            stated = None if other.setting.name else _stated(other, mine)
            if stated and stated[1] != truth:
                yield claim.contrast(
                    "negation_flipped", mine.clauses[0], other, stated[0], "reverses a fact"
                )


def _stated(passage: Passage, flag: Passage) -> tuple[Clause, bool] | None:
    """Where the passage speaks of the flag, and whether it says yes."""
    if (truth := truth_of(passage)) is not None:
        return (passage.clauses[0], truth) if passage.setting.named == flag.setting.named else None
    name = [word for word in words_of_name(flag.setting.name) if stem(word)][-2:]
    if not name or passage.text.endswith("?"):
        return None
    earlier: list[str] = []
    for clause in passage.clauses:
        earlier = [] if clause.words[0] in ("but", "however", "while", "although") else earlier
        earlier += clause.words
        # One word must keep its form, since "refunded" is not "a refund".
        if not (
            name[0] in clause.words if len(name) == 1 else clause.stems.issuperset(map(stem, name))
        ):
            continue
        if not UNREAL.isdisjoint(set(earlier) - set(name)):
            return None
        if NEGATORS.isdisjoint(clause.words):
            doubts = NEGATIVE_IN_SENSE.intersection(earlier + passage.setting.lead.split()) - {
                "free",
                *name,
            }
            later = NEGATORS.intersection(passage.words) and passage.words[-1] in (
                "available",
                "offered",
            )
            return None if doubts or later else (clause, True)
        scope = denied(clause)
        return (
            (clause, False) if stem(name[0]) in scope[:2] or stem(name[-1]) in scope[:2] else None
        )
    return None


def _said_in_prose(claim: Claim, flag: Passage, truth: bool) -> bool:
    for other in claim.evidence.holding(flag.setting.named):
        stated = None if truth_of(other) is not None else _stated(other, flag)
        if stated and stated[1] == truth and not other.setting.named >= flag.setting.named:
            return True
    return False
