"""A name that stands where the retold passage has another, or that the evidence does not have."""

import re
from collections.abc import Iterator

from handrail.analysis import thresholds
from handrail.analysis.checks.review import Excerpt, Objection, Review, is_suggested, whole
from handrail.analysis.facts.amounts import UNIT_SENSES
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import Terms, stem_of, stems_of
from handrail.analysis.lexicon.calendar import MONTHS, WEEKDAYS
from handrail.analysis.lexicon.names import ALIASES, GIVEN_NAMES, NAMED_THINGS, NOT_NAMES

_CAPITALISED = re.compile(
    r"(?<![\w'-])[A-Z][a-z][A-Za-z]*(?:[ -][A-Z][a-z][A-Za-z]*)*(?![\w])"
).finditer
_HYPHENATED = re.compile(
    rf"(?<![\w-])[a-z]+(?:[-_][a-z]+)+(?= (?:{'|'.join(sorted(NAMED_THINGS))})\b)"
).finditer
_NAMELESS = frozenset({*NOT_NAMES, *MONTHS, *WEEKDAYS})
_ALIASES = {name: row for row in ALIASES for name in row}
_SHARED_OPENING = 4
_LONGEST_ENDING = 5
_NEIGHBOURS = 3
_TITLE_WORDS = 12
_BLOCKS_SEARCHED = 4


def check_names(review: Review, claim: Passage, retold: list[Passage]) -> Iterator[Objection]:
    holders = review.evidence.holders
    given = [passage for passage in retold if not passage.is_field]
    if not (given and len(claim.stems - given[0].stems) == 1) and all(map(holders, claim.stems)):
        return
    for name in _names_in(claim):
        words = _words_of(name)
        unknown = [word for word in words if not _is_known(review, word, words)]
        stems = stems_of(words)
        is_retold = not unknown and (not given or stems <= given[0].stems)
        if is_retold or is_suggested(name):
            continue
        for passage in given if unknown else given[:1]:
            if replaced := _replaced(review, name, stems, unknown, passage):
                wording = "names {claim} where {source} names {given}"
                yield Objection("name_replaced", wording, name, replaced)
                return
        if unknown == words and (field := _field_beside(review, name)):
            yield Objection(
                "name_replaced", "names {claim} where {source} names {given}", name, whole(field)
            )
            return
        if unknown == words and (name.start > claim.start or len(words) > 1):
            rule = (
                "name_unsupported"
                if _is_slipped_in(review, claim, words, given)
                else "name_unchecked"
            )
            yield Objection(rule, "names {claim}, which no source or tool result does", name)


def _names_in(passage: Passage, *, openings: bool = False) -> Iterator[Excerpt]:
    """A capital proves nothing at the start of a sentence, in a label or in a title."""
    text = passage.block.text
    opening = text[passage.start : passage.end].split()[:_TITLE_WORDS]
    if not any(word[:1].islower() and stem_of(word.strip(".,")) for word in opening):
        return
    for found in _CAPITALISED(text, passage.value_start, passage.end):
        name = Excerpt(passage, *found.span())
        words = _words_of(name)
        before = text[passage.value_start : found.start()].rstrip(" *_")
        is_opening = not before or before[-1] in ":\"'`(-|"
        if (
            words
            and words[0] not in UNIT_SENSES
            and (not is_opening or openings or words[0] in GIVEN_NAMES)
        ):
            yield name
    if "-" in passage.text or "_" in passage.text:
        for found in _HYPHENATED(text, passage.start, passage.end):
            yield Excerpt(passage, *found.span())


def _words_of(name: Excerpt) -> list[str]:
    words = name.passage.block.spaced[name.start : name.end].split()
    return [word for word in words if word not in _NAMELESS and stem_of(word)]


def _is_known(review: Review, word: str, words: list[str]) -> bool:
    evidence = review.evidence
    if evidence.holders(stem_of(word)):
        return True
    aliases = {*_ALIASES.get(word, ()), "".join(words), "".join([each[0] for each in words])}
    if any(
        evidence.holders(stem_of(alias)) for alias in aliases if len(alias) > 1 and stem_of(alias)
    ):
        return True
    # "Syria" gives "Syrian", and "Citi" gives "Citigroup".
    opening = word[: max(_SHARED_OPENING, len(word) - _LONGEST_ENDING)].title()
    blocks = list(evidence.blocks_with(()))[:_BLOCKS_SEARCHED]
    return any(opening in block.text or opening.upper() in block.text for block in blocks) or any(
        word in block.spaced for block in review.earlier[:1] if review.is_conversation
    )


def _replaced(
    review: Review, name: Excerpt, stems: Terms, unknown: list[str], given: Passage
) -> Excerpt | None:
    claim = name.passage
    rest = claim.stems - stems
    shared = len(rest & given.stems)
    if not unknown and (
        shared < max(2, len(rest)) or stems <= given.stems or review.is_conversation
    ):
        return None
    if review.is_conversation and shared < thresholds.MIN_SHARE_OF_CLAIM * len(rest):
        return None
    for its in _names_in(given, openings=True):
        lost = stems_of(_words_of(its)) - stems
        if not lost or not lost.isdisjoint(claim.stems):
            continue
        if its.start == given.start and name.start != claim.start:
            continue
        agreement = _agreement(name, its)
        if not unknown:
            if agreement >= 4 and not _is_said_elsewhere(review, claim):
                return its
        elif name.passage.block.text[name.start].islower():
            if agreement >= 4:
                return its
        elif len(unknown) < len(stems):
            if not stems.isdisjoint(stems_of(_words_of(its))) and len(lost) == len(unknown):
                return its
        elif (agreement >= 2 and shared >= 2) or (agreement == 1 and shared >= 3) or agreement >= 3:
            return its
    return None


def _is_said_elsewhere(review: Review, claim: Passage) -> bool:
    return (
        len(review.evidence.about(claim.stems, len(claim.stems) - 1, 2)) > 1
        or review.block.text.count(". ") > 1
    )


def _agreement(name: Excerpt, its: Excerpt) -> int:
    """How far the words before and after two names agree. A content word counts double."""
    points = 0
    for mine, theirs in zip(_neighbours(name), _neighbours(its), strict=True):
        for one, other in zip(mine, theirs, strict=False):
            if (stem_of(one) or one) != (stem_of(other) or other):
                break
            points += 2 if stem_of(one) else 1
    return points


def _neighbours(name: Excerpt) -> tuple[list[str], list[str]]:
    passage = name.passage
    before = passage.block.spaced[passage.start : name.start].split()
    return before[::-1][:_NEIGHBOURS], passage.block.spaced[name.end : passage.end].split()[
        :_NEIGHBOURS
    ]


def _is_slipped_in(review: Review, claim: Passage, words: list[str], given: list[Passage]) -> bool:
    """Whether a sentence that retells the evidence has gained a person."""
    rest = claim.stems - stems_of(words)
    shared = len(rest & given[0].stems) if given else 0
    if len(words) != 2 or review.is_conversation:
        return False
    if words[0] in GIVEN_NAMES and not review.is_at_work:
        return any(map(review.evidence.holders, rest))
    return (
        shared > 0
        if words[0] in GIVEN_NAMES
        else shared >= max(2, thresholds.MIN_SHARE_OF_CLAIM * len(rest))
    )


def _field_beside(review: Review, name: Excerpt) -> Passage | None:
    """The one field whose key follows the name, as in "the Dallas warehouse"."""
    key = stems_of(_neighbours(name)[1][:1])
    if not key or review.is_conversation:
        return None
    fields = [p for p in review.evidence.about(key, 1, _BLOCKS_SEARCHED) if p.label.stems == key]
    if (
        len(fields) != 1
        or not fields[0].is_wordy
        or not fields[0].stems.isdisjoint(name.passage.stems)
    ):
        return None
    written = fields[0].block.text[fields[0].start : fields[0].end]
    return fields[0] if written.istitle() else None
