"""Finds the part of the evidence that bears on a claim, since the model reads about a page."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable

from handrail.analysis.judges.statements import Statement
from handrail.analysis.judges.talk import Speech, speech_of

_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_FUNCTION_WORDS = frozenset(
    """a an the and or but of to in on at by for with from as is are was were be been being has
    have had do does did will would it its this that these those he she they we i you his her their
    our my your him them us who which what s also there than then so if""".split()  # noqa: SIM905
)
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|s|ly)$")
_LEANS_BACK = re.compile(r"\W{0,3}(?:he|she|it|they|his|her|its|their|this|that|these)\b", re.I)
_CANDIDATES = 40
_REPEAT_WEIGHT = 0.15
"""What a word of the claim still counts for once the excerpt holds it."""


def stems(text: str) -> list[str]:
    return [
        word.replace(",", "") if word[0].isdigit() else _ENDING.sub("", word)[:6]
        for word in _WORD.findall(text.lower())
        if word not in _FUNCTION_WORDS
    ]


class Index:
    """The evidence's statements, by the words that they hold."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._statements = list(statements)
        self._stems = [frozenset(stems(statement.text)) for statement in self._statements]
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        for number, held in enumerate(self._stems):
            for stem in held:
                self._holders[stem].append(number)
        self.characters = sum(len(statement.text) + 1 for statement in self._statements)
        self._texts = frozenset(statement.text for statement in self._statements)
        # A bare request, such as "Write a slogan", can support nothing that answers it.
        self.states_facts = any(
            statement.from_fields or speech_of(statement.text) in (Speech.CLAIM, Speech.OPINION)
            for statement in self._statements
        )

    def nearest(self, claim: str) -> Statement | None:
        ranked = self._ranked(self._weights(claim))
        return self._statements[ranked[0]] if ranked else None

    def holds(self, sentence: str) -> bool:
        return sentence in self._texts

    def lacks_a_numeral_of(self, claim: str) -> bool:
        return any(stem[0].isdigit() and stem not in self._holders for stem in stems(claim))

    def known_share(self, claim: str) -> float:
        """The share of the claim's words that occur somewhere in the evidence."""
        words = stems(claim)
        return sum(stem in self._holders for stem in words) / max(len(words), 1)

    def excerpt(self, claim: str, characters: int) -> list[Statement]:
        """The statements that together cover most of the claim, in the evidence's order."""
        if self.characters <= characters:
            return self._statements
        chosen: set[int] = set()
        for number in self._by_use(claim):
            size = len(self._statements[number].text) + 1
            if number not in chosen and (size <= characters or not chosen):
                chosen.add(number)
                characters -= size
        return [self._statements[number] for number in sorted(chosen)]

    def _by_use(self, claim: str) -> list[int]:
        weights = self._weights(claim)
        candidates = self._ranked(weights)
        left = dict(weights)
        order: list[int] = []
        while candidates:
            best = max(candidates, key=lambda number: self._worth(number, left))
            candidates.remove(best)
            order.append(best)
            if best and _LEANS_BACK.match(self._statements[best].text):
                order.append(best - 1)
            for stem in self._stems[best] & weights.keys():
                left[stem] = weights[stem] * _REPEAT_WEIGHT
        # A text's opening names its subject, which later sentences take for granted.
        return [*order[:3], 0, *order[3:], *range(min(_CANDIDATES, len(self._statements)))]

    def _weights(self, claim: str) -> dict[str, float]:
        return {
            stem: math.log(1 + len(self._statements) / len(self._holders[stem]))
            for stem in stems(claim)
            if stem in self._holders
        }

    def _ranked(self, weights: dict[str, float]) -> list[int]:
        touched = {number for stem in weights for number in self._holders[stem]}
        return heapq.nlargest(_CANDIDATES, sorted(touched), lambda n: self._worth(n, weights))

    def _worth(self, number: int, weights: dict[str, float]) -> float:
        held = self._stems[number]
        total = sum(weight for stem, weight in weights.items() if stem in held)
        return total / math.pow(len(held) + 10, 0.25)
