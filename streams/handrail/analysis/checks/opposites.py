"""A direction or an outcome turned into its opposite: fell to rose, failed to passed."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from handrail.analysis.checks.claims import Claim, Objection, topic
from handrail.analysis.lexicon.meaning import (
    CONDITIONS,
    DENIED_BY_PREFIX,
    NEGATORS,
    NEGATORS_BEFORE_TO,
    NOT_DENIED_BY_PREFIX,
    OPPOSITES,
    UNREAL,
)
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, stem, words_of

Pole = tuple[int | str, bool]
"""An axis, and one of its ends."""


def _poles() -> dict[str, tuple[Pole, ...]]:
    found: dict[str, tuple[Pole, ...]] = {}
    for axis, ends in enumerate(OPPOSITES):
        for end, words in zip((True, False), ends, strict=True):
            for word in dict.fromkeys(stem(word) or word for word in words.split()):
                found[word] = (*found.get(word, ()), (axis, end))
    return found


_POLES = _poles()
_CANCELLING = CONDITIONS | {"zero"}
_ZERO = re.compile(r"(?<![0-9.,:])0(?![0-9]|[.,:][0-9])")
_NO_PREFIX = re.compile(r"under|uni(?![dmn])")
_PREFIXES = ("un", "non", "dis", "in", "im", "il", "ir", "ab")


def check_opposites(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    best = _poles_in(claim.aligned[0])
    # What the closest passage says too, and does not also oppose, is settled.
    held = {pole for pole in _poles_in(mine) if pole not in best or (pole[0], not pole[1]) in best}
    if not (held or best) or mine.text.endswith("?") or "except" in mine.words:
        return
    others = (
        claim.aligned[:3] + [field for field in claim.record if len(field.words) == 1]
        if held
        else claim.aligned[:1]
    )
    contested = set()
    for other in others:
        for axis, end in _poles_in(other):
            if (axis, not end) in held or axis in mine.stems:
                contested.add((axis, not end))
        contested.update(pole for pole in held if pole[0] in other.stems)
    for pole in sorted(contested, key=str):
        for clause in _clauses(mine, pole):
            if found := _reversal(claim, clause, pole, others):
                yield claim.contrast("direction_reversed", clause, *found, "reverses the meaning")
                return


def _clauses(passage: Passage, pole: Pole) -> list[Clause]:
    """The words "before" and "after" stand between clauses, so the whole passage is read."""
    return [passage.entire] if pole[0] == _poles_of("before")[0][0] else passage.clauses


def negators_in(words: list[str]) -> list[int]:
    return [
        place
        for place, word in enumerate(words)
        if word in NEGATORS
        or (word in NEGATORS_BEFORE_TO and words[place + 1 : place + 2] == ["to"])
    ]


def opposed(one: Clause, other: Clause) -> bool:
    poles = {pole for word in one.words for pole in _poles_of(word)}
    return any((axis, not end) in poles for word in other.words for axis, end in _poles_of(word))


def _root(word: str) -> str:
    """The stem that a prefix denies, or nothing."""
    if word in DENIED_BY_PREFIX:
        return stem(word.removeprefix(next(p for p in _PREFIXES if word.startswith(p))))
    if len(word) <= 5 or word in NOT_DENIED_BY_PREFIX or _NO_PREFIX.match(word):
        return ""
    return stem(word[2:]) if word[:2] == "un" else stem(word[3:]) if word[:3] == "non" else ""


@lru_cache(maxsize=20_000)
def _poles_of(word: str) -> tuple[Pole, ...]:
    poles = _POLES.get(stem(word) or word, ())
    return (*poles, (root, False)) if (root := _root(word)) else poles


def _poles_in(passage: Passage) -> frozenset[Pole]:
    if passage.poles is None:
        poles = chain.from_iterable(filter(None, map(_poles_of, passage.words)))
        passage.poles = frozenset(poles)
    return passage.poles


def _place(words: list[str], pole: Pole) -> int | None:
    for place, word in enumerate(words):
        if word in ("most", "least") and words[place - 1] == "at":
            continue
        if pole in _poles_of(word) or (pole[1] and pole[0] == stem(word)):
            return place
    return None


def _is_cancelled(passage: Passage, clause: Clause) -> bool:
    """Whether the word is denied, supposed or counted as none, as in "0 failed"."""
    is_zero = "0" in clause.stems and _ZERO.search(passage.text, clause.start, clause.end)
    return bool(is_zero or negators_in(clause.words)) or not _CANCELLING.isdisjoint(clause.words)


def _reversal(
    claim: Claim, clause: Clause, pole: Pole, others: list[Passage]
) -> tuple[Passage, Clause] | None:
    opposite = (pole[0], not pole[1])
    place = _place(clause.words, pole)
    if place is None or _place(clause.words, opposite) is not None:
        return None
    if _is_cancelled(claim.passage, clause):
        return None
    word = clause.words[place]
    about = topic(claim.passage, clause) - {stem(word)}
    best, best_fit, agreeing_fit = None, 0, -1
    for other, its in (
        (p, c) for p in dict.fromkeys(claim.aligned + others) for c in _clauses(p, pole)
    ):
        theirs = topic(other, its)
        fit = len(about & theirs)
        if not fit and other is not claim.aligned[0]:
            continue
        if _place([*its.words, *words_of(other.setting.name)], pole) is not None:
            agreeing_fit = max(agreeing_fit, fit + (other is not claim.aligned[0] and fit > 0))
            continue
        at = _place(its.words, opposite)
        if _is_converse(claim.passage, other):
            continue
        if at is None or other not in others or _is_cancelled(other, its):
            continue
        # "Chen lost to Rivera" is "Rivera won".
        is_passed_on = clause.words[place + 1 : place + 2] in (["to"], ["from"])
        if is_passed_on and _beside(clause.words, place)[1] == _beside(its.words, at)[0] != "":
            continue
        fit += _beside(its.words, at)[1].isdigit() and len(about & other.stems) > fit
        if fit > best_fit and (
            _same_slot(clause, place, about, its, at, theirs)
            or _same_field(claim, clause, word, other)
        ):
            best, best_fit = (other, its), fit
    return best if best_fit > agreeing_fit else None


def _is_converse(mine: Passage, other: Passage) -> bool:
    """Whether two comparisons may run opposite ways: A is slower than B, B faster than A."""
    if "than" not in mine.words or "than" not in other.words:
        return False
    objects = (_beside(p.words, p.words.index("than"))[1] for p in (mine, other))
    return len(set(objects)) == 2


def _same_field(claim: Claim, clause: Clause, word: str, other: Passage) -> bool:
    """Whether a record's one-word value has become an opposite that the evidence never uses."""
    is_value = bool(other.setting.name) and len(other.words) == 1
    return is_value and not claim.evidence.knows(stem(word)) and UNREAL.isdisjoint(clause.words)


def _same_slot(mine: Clause, place: int, about: Stems, its: Clause, at: int, theirs: Stems) -> bool:
    """Whether the two words are said of the same thing."""
    theirs -= {stem(its.words[at])}
    shared = len(about & theirs)
    before, after = _beside(mine.words, place)
    its_before, its_after = _beside(its.words, at)
    same_before, same_after = (
        bool(before and before == its_before),
        bool(after and after == its_after),
    )
    if not stem(mine.words[place]) or not stem(its.words[at]):
        if same_after and after.isdigit():
            return True
        return shared >= 2 and (same_before or not before) and (same_after or not after)
    if shared == min(len(about), len(theirs)):
        return True
    if shared < 2:
        return False
    crossed = bool(before and before == its_after) or bool(after and after == its_before)
    if same_before and same_after:
        return True
    if same_before or same_after or crossed:
        return 5 * shared >= 2 * len(about)
    return 3 * shared >= 2 * len(about) and before in theirs


def _beside(words: list[str], place: int) -> tuple[str, str]:
    before = next(filter(None, map(stem, reversed(words[:place]))), "")
    return before, next(filter(None, map(stem, words[place + 1 :])), "")
