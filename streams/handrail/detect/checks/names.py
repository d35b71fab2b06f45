"""A name that stands where the evidence has another, or that the evidence does not have."""

import re
from collections.abc import Iterator

from msgspec import Struct

from handrail.detect.checks.claims import Claim, Objection, shown, source_of
from handrail.detect.lexicon.calendar import MONTHS, WEEKDAYS
from handrail.detect.lexicon.names import ALIASES, NAMED_THINGS, NOT_NAMES
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.units import CODES, SPELLINGS
from handrail.detect.reading.words import Stems, stem, stems_of, words_of, words_of_name

_CAPITALS = re.compile(
    r"[A-Z](?<![\w.@/-][A-Z])[A-Za-z]++(?![0-9_@]|-[0-9])(?:[ -][A-Z][A-Za-z]++(?![0-9_@]|-[0-9]))*+",
    re.ASCII,
)
_CODE_NAME = re.compile(r"(?<![\w.@/-])[a-z]++(?:[_-][a-z]++)++(?![\w@/])", re.ASCII)
_COMMON = NOT_NAMES | frozenset({*MONTHS, *WEEKDAYS, *CODES, *SPELLINGS})
_ALIASES = {name: stems_of(row) for row in ALIASES for name in row}
_PREFIX = 4
_NAMES = 12


class Name(Struct, frozen=True):
    start: int
    end: int
    words: list[str]
    """Without titles and other common words."""
    before: list[str]
    after: list[str]
    certain: bool
    """False where the capital may only open a sentence."""


def check_names(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if _is_heading(mine):
        return
    for name in names_in(mine):
        if claim.aligned and claim.aligned[0].stems.issuperset(map(stem, name.words)):
            continue
        unknown = [word for word in name.words if not _is_known(claim, word, name)]
        if found := _replaced(claim, name, unknown):
            other, its = found
            said, given = mine.span(name.start, name.end), other.span(its.start, its.end)
            says = f"names {shown(said)} where {source_of(other)} names {shown(given)}"
            yield Objection("name_replaced", says, said, given)
        elif name.certain and len(unknown) == len(name.words) and not claim.is_proposal:
            said = mine.span(name.start, name.end)
            yield Objection(
                "name_unsupported",
                f"names {shown(said)}, which no source or tool result does",
                said,
            )


def _is_heading(passage: Passage) -> bool:
    """Whether capitals here are a matter of style."""
    if passage.setting.name:
        return False
    lower = sum(
        1 for word in passage.cased.split(" ", 12)[:12] if word[:1].islower() and stem(word)
    )
    return lower == 0


def names_in(passage: Passage) -> list[Name]:
    cased, names = passage.cased, []
    for match in _CAPITALS.finditer(cased):
        start, end = match.span()
        words = [word for word in words_of(match[0]) if word not in _COMMON and stem(word)]
        if not words or (cased.startswith((":", "**"), end) and not passage.setting.name):
            continue
        opens = not cased[:start].rstrip(" ")[-1:].isalnum() and cased[start - 2 : start] != ", "
        lone = len(words) == 1 and passage.text.startswith(words[0], start)
        names.append(
            _name(passage, start, end, words, not (opens and lone) or bool(passage.setting.name))
        )
    if "_" in cased or not NAMED_THINGS.isdisjoint(passage.words):
        for match in _CODE_NAME.finditer(cased):
            name = _name(passage, *match.span(), [w for w in words_of(match[0]) if stem(w)], False)
            if name.words and (
                "_" in match[0] or not NAMED_THINGS.isdisjoint(name.before[-1:] + name.after[:1])
            ):
                names.append(name)
    return names[:_NAMES]


def _name(passage: Passage, start: int, end: int, words: list[str], certain: bool) -> Name:
    before = words_of(passage.text[max(0, start - 40) : start])[-3:]
    after = [word for word in words_of(passage.text[end : end + 40]) if word != "s"][:3]
    return Name(start, end, words, before, after, certain)


def _is_known(claim: Claim, word: str, name: Name) -> bool:
    evidence = claim.evidence
    if evidence.knows(stem(word)) or any(map(evidence.knows, _ALIASES.get(word, ()))):
        return True
    initials = "".join(part[0] for part in words_of(claim.passage.text[name.start : name.end]))
    if len(initials) > 1 and (evidence.knows(initials) or evidence.knows("".join(name.words))):
        return True
    labels = [claim.handoff.reading.document.label, *claim.handoff.context.actions][:50]
    for reading in evidence.about(claim.passage.stems):
        labels.append(reading.document.label)
        if word[:_PREFIX] in reading.name_openings or (
            len(word) <= 6 and word.removesuffix("s") in reading.acronyms
        ):
            return True
    return word in words_of_name(" ".join(labels))


def _replaced(claim: Claim, name: Name, unknown: list[str]) -> tuple[Passage, Name] | None:
    mine = claim.passage
    own = stems_of(name.words)
    for other in claim.aligned[:3]:
        shared = len(mine.stems & other.stems - own)
        for its in names_in(other):
            theirs = stems_of(its.words)
            if not theirs - own or not (its.certain or name.certain or _is_never_lower(claim, its)):
                continue
            if unknown:
                if (theirs - own).isdisjoint(claim.handoff.reading.stems) and _fits(
                    mine, name, other, its, shared, unknown
                ):
                    return other, its
            elif theirs.isdisjoint(mine.stems) and _moved(claim, name, own, its, shared):
                return other, its
    return None


def _is_never_lower(claim: Claim, name: Name) -> bool:
    """Whether a capital that opens a sentence is likely to be a name's."""
    word = name.words[0]
    return (
        not word.endswith(("s", "ing", "ed", "ly", "ion", "ent", "al"))
        and not any(word in passage.cased for passage in claim.evidence.holding({stem(word)}))
        and (name.after[:1] == ["will"] or any(w.endswith("ed") for w in name.after[:1]))
        and False
    )


def _fits(
    mine: Passage, name: Name, other: Passage, its: Name, shared: int, unknown: list[str]
) -> bool:
    """Whether a name that the evidence lacks has the neighbours of one that the handoff lacks."""
    if other.setting.name and not its.before and not its.after:
        beside = stems_of(name.before + name.after[:1]) | mine.setting.named
        partial = not stems_of(name.words).isdisjoint(stems_of(its.words))
        return name.certain and (partial or not beside.isdisjoint(other.setting.named))
    left, right = _run(name.before[::-1], its.before[::-1]), _run(name.after, its.after)
    if len(unknown) < len(name.words):
        known = stems_of(name.words) & stems_of(its.words)
        return bool(known) and len(name.words) == len(its.words)
    if not (name.certain and its.certain):
        if "-" in mine.text[name.start : name.end] or "_" in mine.text[name.start : name.end]:
            return left > 0 and right > 0 and not its.certain
        return right >= 2 and shared >= 2 and (its.certain or name.certain)
    return shared >= 2 and (left + right >= 2 or (left + right == 1 and shared >= 3))


def _moved(claim: Claim, name: Name, own: Stems, its: Name, shared: int) -> bool:
    """Whether a name from elsewhere in the evidence was put into this sentence."""
    if not (name.certain and its.certain) or shared < 4:
        return False
    left, right = _run(name.before[::-1], its.before[::-1]), _run(name.after, its.after)
    if left + right < 4:
        return False
    rest = claim.passage.stems - own
    return not any(
        not own.isdisjoint(other.stems) and 2 * len(rest & other.stems) >= shared
        for other in claim.aligned
    )


def _run(one: list[str], other: list[str]) -> int:
    """How far two lists of words agree. A content word counts double."""
    run = 0
    for mine, theirs in zip(one, other, strict=False):
        if (stem(mine) or mine) != (stem(theirs) or theirs):
            break
        run += 2 if stem(mine) else 1
    return run
