"""A claim about all or most, where the evidence speaks of some."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.lexicon.meaning import QUANTIFIERS
from handrail.analysis.lexicon.numbers import CARDINALS
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import stem, stems_of, words_of

_SOME, _MOST = "1", "3"
WIDE_WORDS = frozenset(w for scale in QUANTIFIERS for w, rank in scale.items() if rank >= _MOST)
# "At most", "the most" and "in all" quantify nothing.
_IDIOMS = frozenset({"at", "the", "in", "of", "after", "above"})
_SHARE = re.compile(r"(?<![0-9.])([0-9]{1,2})(?:\.[0-9]++)? ?(?:%|percent) of ([a-z ]{3,40})")
_PART = re.compile(r"([0-9]{1,9}) (?:out )?of (?:[a-z]{3,5} )?([0-9]{1,9}) ([a-z ]{3,40})")
_MAJORITY = 50

Quantified = tuple[str, list[str]]
"""A rank on a scale, and the stems of what it counts."""


def check_quantifiers(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if mine.text.endswith("?"):
        return
    for scale in QUANTIFIERS:
        for clause in mine.clauses:
            for rank, nouns in _quantified(clause, scale):
                if rank >= _MOST and (found := _narrower(claim, clause, scale, rank, nouns)):
                    yield claim.contrast("quantifier_widened", clause, *found, "widens a claim")
                    return


def _quantified(clause: Clause, scale: dict[str, str]) -> Iterator[Quantified]:
    words = clause.words
    for place, word in enumerate(words):
        following = words[place + 1 : place + 3]
        if "all" in scale and following == ["of", "the"] and _is_part(words, place):
            yield _SOME, _nouns(words[place + 1 :])
        if word not in scale or following[:1] == ["about"]:
            continue
        before = words[place - 1] if place else ""
        if before == "not":
            yield _SOME, _nouns(words[place + 1 :])
        elif not following:
            yield scale[word], _nouns(words[place - 1 :: -1])
        elif before not in _IDIOMS or word not in ("most", "all", "always"):
            rank = min(scale[word], _MOST) if before in ("almost", "nearly") else scale[word]
            yield rank, _nouns(words[place + 1 :])


def _is_part(words: list[str], place: int) -> bool:
    """Whether this is the count of "two of the branches", and not of "all but two of the"."""
    return (words[place].isdigit() or words[place] in CARDINALS) and words[place - 1] not in (
        "but",
        "except",
    )


def _shares(passage: Passage, clause: Clause) -> Iterator[Quantified]:
    for share in _SHARE.finditer(passage.text, clause.start, clause.end):
        yield _MOST if int(share[1]) >= _MAJORITY else _SOME, _nouns(words_of(share[2]))
    for part in _PART.finditer(passage.text, clause.start, clause.end):
        count, whole = int(part[1]), int(part[2])
        if count < whole:
            yield _MOST if 2 * count >= whole else _SOME, _nouns(words_of(part[3]))


def _nouns(words: list[str]) -> list[str]:
    return [found for word in words[:5] if (found := stem(word))][:2]


def _narrower(
    claim: Claim, clause: Clause, scale: dict[str, str], rank: str, nouns: list[str]
) -> tuple[Passage, Clause] | None:
    found, found_fit, wide_fit = None, 0, 0
    about = clause.stems - stems_of(scale)
    for other, its in claim.counterparts():
        fit = len(about & its.stems)
        shares = _shares(other, its) if "all" in scale and 2 * fit >= len(about) else ()
        for its_rank, its_nouns in (*_quantified(its, scale), *shares):
            if set(nouns).isdisjoint(its_nouns) or (its_rank == _SOME and "only" in clause.words):
                continue
            if its_rank >= rank:
                wide_fit = max(wide_fit, fit)
            elif fit >= max(2, len(about) / 2, found_fit + 1):
                found, found_fit = (other, its), fit
    return found if found_fit > wide_fit else None
