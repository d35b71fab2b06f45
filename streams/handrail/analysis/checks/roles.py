"""Two things that changed places: who did it to whom, from where to where, what caused what."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.causes import reason_in
from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.lexicon.acts import PASSIVES
from handrail.analysis.lexicon.grammar import MUTUAL_WORDS, OUTDOING
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, stem, stems_of, words_of

_MOVE = re.compile(r"from ([^,;]{1,80}?) (?:to|into|onto) ([^,;]{1,80})")
_COMPARISON = re.compile(r"([^,;]{1,120}) than ([^,;]{1,80})")
_NAME = r"[A-Z][\w&'-]*+(?: [A-Z][\w&'-]*+){0,3}+"
_DEED = re.compile(
    rf"(?<![\w'-])({_NAME}) (?:(?:has|have|had|will) )?([a-z]{{3,}}+)"
    rf"(?: (?:to|over|against))? (?:the )?({_NAME})",
    re.ASCII,
)
_TWO_NAMES = re.compile(r"[A-Z][\w&'-]{0,30}+(?: [a-z]++){1,4}+ [A-Z]", re.ASCII).search
_OBJECT_WORDS = 4

Sides = tuple[str, Stems, Stems]
"""What joins two things, then the stems of each."""


def check_roles(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if len(mine.stems) - len(claim.novel) >= 3 and (other := _with_roles_reversed(claim)):
        yield claim.contrast("roles_swapped", mine.entire, other, other.entire, "swaps two roles")


def _with_roles_reversed(claim: Claim) -> Passage | None:
    if not claim.novel and _is_transposed(claim.passage, claim.aligned[0]):
        return claim.aligned[0]
    if _differs_in_voice_alone(claim.passage, claim.aligned[0]):
        return claim.aligned[0]
    for joint, left, right in _sides(claim.passage):
        orders = [
            (other, order)
            for other in claim.aligned[:3]
            for its_joint, its_left, its_right in _sides(other)
            if its_joint == joint and (order := _order(left, right, its_left, its_right))
        ]
        if orders and all(order < 0 for _, order in orders):
            return orders[0][0]
    return None


def _is_transposed(mine: Passage, other: Passage) -> bool:
    """Whether two sentences differ only in that two words have changed places across a verb."""
    words, given = mine.words, other.words
    if len(words) != len(given):
        return False
    places = [place for place, word in enumerate(words) if word != given[place]]
    if len(places) != 2 or not all(words[place].isalpha() for place in places):
        return False
    first, last = places
    between = words[first + 1 : last]
    return (
        (words[first], words[last]) == (given[last], given[first])
        and bool(stems_of(between))
        and MUTUAL_WORDS.isdisjoint(between)
        and "," not in mine.text
    )


def _differs_in_voice_alone(mine: Passage, other: Passage) -> bool:
    """Whether "A sued B" has become "A was sued by B", or the other way round."""
    if ("by" in mine.words) == ("by" in other.words):
        return False
    passive, active = (mine, other) if "by" in mine.words else (other, mine)
    at = passive.words.index("by") - 1
    verb = passive.words[at]
    if at < 2 or passive.words[at - 1] not in PASSIVES or verb not in active.words:
        return False
    place = active.words.index(verb)
    if place == 0 or active.words[place - 1] in PASSIVES or verb in MUTUAL_WORDS:
        return False
    return _order(*_around(passive.words, at), *_around(active.words, place)) == 2


def _around(words: list[str], place: int) -> tuple[Stems, Stems]:
    return stems_of(words[:place][-_OBJECT_WORDS:]), stems_of(words[place + 1 :][:_OBJECT_WORDS])


def _sides(passage: Passage) -> Iterator[Sides]:
    text = passage.text
    if "from " in text and (move := _MOVE.search(text)):
        yield "from", _naming(move[1]), _naming(move[2], _OBJECT_WORDS)
    if reason := reason_in(passage):
        yield "because", *reason
    if " than " in text and (compared := _COMPARISON.match(text)):
        degrees = [w for w in words_of(compared[1]) if w.endswith("er") or w in ("more", "less")]
        if degrees:
            left, right = words_of(compared[1])[-8:], words_of(compared[2])[: _OBJECT_WORDS + 1]
            yield degrees[-1], stems_of(left), stems_of(right)
    if not OUTDOING.isdisjoint(passage.words):
        place = next(at for at, word in enumerate(passage.words) if word in OUTDOING)
        yield "beat", stems_of(passage.words[:place][-3:]), stems_of(passage.words[place + 1 :][:5])
    if _TWO_NAMES(passage.cased):
        for deed in _DEED.finditer(passage.cased):
            if stem(deed[2]) and deed[2] not in MUTUAL_WORDS:
                yield stem(deed[2]), _naming(deed[1]), _naming(deed[3])


def _naming(text: str, most: int | None = None) -> Stems:
    return stems_of(word for word in words_of(text)[:most] if not word.isdigit())


def _order(left: Stems, right: Stems, its_left: Stems, its_right: Stems) -> int:
    """How many of the two sides agree, or -1 if both have crossed over."""
    left, right = left - right, right - left
    its_left, its_right = its_left - its_right, its_right - its_left
    kept = len(left & its_left) + len(right & its_right)
    if left & its_right and right & its_left:
        return -1 if len(left & its_right) + len(right & its_left) > kept * 1.5 else 0
    return bool(left & its_left) + bool(right & its_right)
