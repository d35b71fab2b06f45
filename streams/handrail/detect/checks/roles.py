"""Two things that changed places: who did it to whom, from where to where, what caused what."""

import re
from collections.abc import Iterator

from handrail.detect.checks.claims import Claim, Objection
from handrail.detect.lexicon.grammar import MUTUAL_VERBS
from handrail.detect.lexicon.meaning import REASON_MARKERS
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import Stems, any_of, stem, stems_of, words_of

_MOVE = re.compile(r"\bfrom ([^,;]{1,80}?) (?:to|into|onto) ([^,;]{1,80})")
_REASON = re.compile(rf"^(.{{3,300}}?) {any_of(REASON_MARKERS)} (.{{3,300}})")
REASON_WORDS = frozenset({"because", "due", "caused", "owing", "result"})
_COMPARISON = re.compile(r"^([^,;]{1,120}) than ([^,;]{1,80})")
_NAME = r"[A-Z][\w&'-]*+(?: [A-Z][\w&'-]*+){0,3}+"
_DEED = re.compile(
    rf"(?<![\w'-])({_NAME}) (?:(?:has|have|had|will) )?([a-z]{{3,}}+)"
    rf"(?: (?:to|over|against))? (?:the )?({_NAME})",
    re.ASCII,
)
_TWO_NAMES = re.compile(r"[A-Z][\w&'-]*+(?: [a-z]++){1,4}+ [A-Z]", re.ASCII).search

Sides = tuple[str, Stems, Stems]
"""What joins two things, then the stems of each."""


def check_roles(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if len(mine.stems) - len(claim.novel) < 3:
        return
    for joint, left, right in _sides(mine):
        orders = [
            (other, order)
            for other in claim.aligned[:3]
            for its_joint, its_left, its_right in _sides(other)
            if its_joint == joint and (order := _order(left, right, its_left, its_right))
        ]
        if orders and all(order < 0 for _, order in orders):
            other = orders[0][0]
            yield claim.contrast(
                "roles_swapped", mine.entire, other, other.entire, "swaps two roles"
            )
            return


def check_reasons(claim: Claim) -> Iterator[Objection]:
    """The evidence gives one reason, and the claim takes another from a different sentence."""
    stated = _reason(claim.passage)
    given = _reason(claim.aligned[0]) if stated and claim.aligned else None
    if not stated or not given:
        return
    other, (effect, cause) = claim.aligned[0], stated
    if len(effect & given[0]) < 2 or not cause.isdisjoint(other.stems):
        return
    elsewhere = [p for p in claim.aligned[1:] if 2 * len(cause & p.stems) >= len(cause) > 0]
    if elsewhere and all(
        effect.isdisjoint(p.stems) and given[1].isdisjoint(p.stems) for p in elsewhere
    ):
        mine = claim.passage.entire
        yield claim.contrast("cause_unsupported", mine, other, other.entire, "gives another reason")


def _reason(passage: Passage) -> tuple[Stems, Stems] | None:
    """The stems of an effect and of its cause."""
    if REASON_WORDS.isdisjoint(passage.words) or not (reason := _REASON.match(passage.text)):
        return None
    return _naming(reason[1]), _naming(reason[2])


def _sides(passage: Passage) -> Iterator[Sides]:
    text = passage.text
    if "from " in text and (move := _MOVE.search(text)):
        yield "from", _naming(move[1]), _naming(move[2], 4)
    if reason := _reason(passage):
        yield "because", *reason
    if " than " in text and (compared := _COMPARISON.match(text)):
        degree = [
            word
            for word in words_of(compared[1])
            if word.endswith("er") or word in ("more", "less")
        ]
        if degree:
            yield degree[-1], _naming(compared[1]), _naming(compared[2], 4)
    if _TWO_NAMES(passage.cased):
        for deed in _DEED.finditer(passage.cased):
            if stem(deed[2]) and deed[2] not in MUTUAL_VERBS:
                yield stem(deed[2]), _naming(deed[1]), _naming(deed[3])


def _naming(text: str, most: int | None = None) -> Stems:
    return stems_of(word for word in words_of(text)[:most] if not word.isdigit())


def _order(left: Stems, right: Stems, its_left: Stems, its_right: Stems) -> int:
    """1 if the sides agree, -1 if both have crossed over, and 0 if it is unclear."""
    left, right, its_left, its_right = (
        left - right,
        right - left,
        its_left - its_right,
        its_right - its_left,
    )
    kept = len(left & its_left) + len(right & its_right)
    if left & its_right and right & its_left:
        return -1 if len(left & its_right) + len(right & its_left) > kept * 1.5 else 0
    return 1 if kept else 0
