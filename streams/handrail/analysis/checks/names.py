"""A name that stands where the evidence has another, or that the evidence does not have."""

import re
from collections.abc import Iterator
from itertools import islice

from handrail.analysis.checks.claims import Claim, Objection, shown, source_of
from handrail.analysis.checks.name_spans import Name, Style, after, before, names_in
from handrail.analysis.lexicon.names import ALIASES, GIVEN_NAMES, NAMED_THINGS, PLACE_KEYS
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import stem, stems_of, words_of, words_of_name

_ALIASES = {name: row for row in ALIASES for name in row}
_CAPITALISED = re.compile(r"[A-Z][A-Za-z]+")
_PREFIX = 4
_ACRONYM_LETTERS = 6
_TOOLS = 50


def check_names(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    capitalised = stems_of(words_of(" ".join(_CAPITALISED.findall(mine.cased))))
    if (
        claim.novel.isdisjoint(capitalised)
        and "_" not in mine.text
        and NAMED_THINGS.isdisjoint(mine.words)
    ):
        return
    if _is_heading(mine):
        return
    for name in names_in(mine):
        if name.style is Style.OPENING or claim.novel.isdisjoint(name.stems):
            continue
        unknown = [word for word in name.words if not _is_known(claim, word, name)]
        said = mine.span(name.start, name.end)
        if found := _replaced(claim, name, unknown):
            given = found[0].span(found[1].start, found[1].end)
            says = f"names {shown(said)} where {source_of(found[0])} names {shown(given)}"
            yield Objection("name_replaced", says, said, given)
        elif (
            name.style is Style.PROPER and unknown == name.words and not claim.proposes(name.start)
        ):
            rule = "name_unsupported" if _is_slipped_in(claim, name) else "name_unchecked"
            yield Objection(rule, f"names {shown(said)}, which no source or tool result does", said)


def _is_heading(passage: Passage) -> bool:
    """Whether capitals here are a matter of style."""
    opening = passage.cased.split(" ", 12)[:12]
    return not passage.setting.name and not any(
        word[:1].islower() and stem(word) for word in opening
    )


def _is_known(claim: Claim, word: str, name: Name) -> bool:
    evidence = claim.evidence
    if evidence.knows(stem(word)):
        return True
    aliases = _ALIASES.get(word, frozenset())
    initials = "".join(part[0] for part in words_of(claim.passage.text[name.start : name.end]))
    if len(initials) > 1:
        aliases |= {initials, "".join(name.words)}
    if any(map(evidence.knows, stems_of(aliases))):
        return True
    labels = [claim.handoff.reading.document.label, *islice(claim.handoff.context.actions, _TOOLS)]
    for reading in evidence.about(claim.passage.stems):
        labels.append(reading.document.label)
        if word[:_PREFIX] in reading.name_openings or not aliases.isdisjoint(reading.acronyms):
            return True
        if len(word) <= _ACRONYM_LETTERS and word.removesuffix("s") in reading.acronyms:
            return True
    return word in words_of_name(" ".join(labels))


def _is_slipped_in(claim: Claim, name: Name) -> bool:
    """Whether a sentence that retells the evidence has gained a person."""
    rest = claim.passage.stems - name.stems
    retold = rest & frozenset().union(*(other.stems for other in claim.aligned[:2]))
    written = claim.passage.cased[name.start : name.end]
    is_person = name.words[0] in GIVEN_NAMES or len(name.words) == len(written.split()) == 2
    if len(name.words) > 1 and name.words[0] in GIVEN_NAMES:
        return bool(retold)
    return is_person and len(retold) >= 2 and 2 * len(retold) >= len(rest)


def _replaced(claim: Claim, name: Name, unknown: list[str]) -> tuple[Passage, Name] | None:
    mine = claim.passage
    if not unknown and len(claim.novel - name.stems) > len(mine.stems) // 4:
        return None
    others = claim.aligned[:4] + claim.record if unknown else claim.aligned[:1]
    for other in others:
        for its in names_in(other):
            if not (lost := its.stems - name.stems) or not lost.isdisjoint(mine.stems):
                continue
            if unknown and _takes_place(mine, name, other, its, unknown):
                return other, its
            if not unknown and _moved(claim, name, other, its):
                return other, its
    return None


def _takes_place(mine: Passage, name: Name, other: Passage, its: Name, unknown: list[str]) -> bool:
    """Whether a name that the evidence lacks has the neighbours of one that the claim lacks."""
    if (name.style is Style.CODE) != (its.style is Style.CODE):
        return False
    if len(unknown) < len(name.words) and name.style is not Style.CODE:
        shortened = len(unknown[0]) <= 3 and unknown[0] not in GIVEN_NAMES
        same_length = len(name.words) == len(its.words)
        return same_length and not shortened and not name.stems.isdisjoint(its.stems)
    if other.setting.name and len(other.text) == its.end - its.start:
        beside = stems_of(before(mine, name) + after(mine, name)[:1]) | mine.setting.named
        is_place = other.setting.name in PLACE_KEYS and before(mine, name)[:1] == ["in"]
        return is_place or not beside.isdisjoint(other.setting.named)
    if mine.cased[name.start : name.end].isupper() > other.cased[its.start : its.end].isupper():
        return False
    left, right = _agreement(mine, name, other, its)
    shared = len(mine.stems & other.stems - name.stems)
    if name.style is Style.CODE:
        return left > 0 and right > 0
    if its.style is Style.OPENING:
        return right >= 2 and shared >= 2 and not before(mine, name)
    return (shared >= 2 and left + right >= 2) or (
        left + right == 1 and (shared >= 3 or (shared == 2 and 2 * shared >= len(other.stems)))
    )


def _moved(claim: Claim, name: Name, other: Passage, its: Name) -> bool:
    """Whether a name from elsewhere in the evidence was put into this sentence."""
    mine, source = claim.passage, claim.evidence.reading_of(other)
    if source is None or not claim.evidence.is_short(other):
        return False
    if name.style is not its.style:
        return False
    rest = mine.stems - name.stems
    shared = len(rest & other.stems)
    if shared < 2 or 4 * shared < 3 * len(rest) or sum(_agreement(mine, name, other, its)) < 3:
        return False
    return not any(
        not name.stems.isdisjoint(passage.stems)
        and (len(rest & passage.stems) >= shared or not its.stems.isdisjoint(passage.stems))
        for passage in source.passages
    )


def _agreement(mine: Passage, name: Name, other: Passage, its: Name) -> tuple[int, int]:
    """How far the words before and after two names agree. A content word counts double."""
    return _run(before(mine, name), before(other, its)), _run(after(mine, name), after(other, its))


def _run(one: list[str], other: list[str]) -> int:
    run = 0
    for mine, theirs in zip(one, other, strict=False):
        if (stem(mine) or mine) != (stem(theirs) or theirs):
            break
        run += 2 if stem(mine) else 1
    return run
