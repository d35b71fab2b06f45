"""Finds the part of the evidence that bears on a claim, since the model reads about a page."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable

from handrail.analysis.judges.sentence_kinds import SentenceKind, kind_of
from handrail.analysis.judges.statements import Statement
from handrail.analysis.text.words import stem, words

_NUMERAL = re.compile(r"\d+(?:[.,]\d+)*")
_FUNCTION_WORDS = frozenset(
    """a an the and or but of to in on at by for with from as is are was were be been being has
    have had do does did will would it its this that these those he she they we i you his her their
    our my your him them us who which what s also there than then so if""".split()  # noqa: SIM905
)
_LEANS_BACK = re.compile(r"\W{0,3}(?:he|she|it|they|his|her|its|their|this|that|these)\b", re.I)
_CANDIDATES = 40
_REPEAT_WEIGHT = 0.15
"""What a word of the claim still counts for once the excerpt holds it."""


def terms_of(text: str) -> list[str]:
    numerals = [numeral.replace(",", "") for numeral in _NUMERAL.findall(text)]
    return numerals + [stem(word) for word in words(text) if word not in _FUNCTION_WORDS]


class ExcerptIndex:
    """The evidence's statements, by the words that they hold."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._statements = list(statements)
        self._terms = [frozenset(terms_of(statement.text)) for statement in self._statements]
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        for number, held in enumerate(self._terms):
            for term in held:
                self._holders[term].append(number)
        self.characters = sum(len(statement.text) + 1 for statement in self._statements)
        self._texts = frozenset(statement.text for statement in self._statements)
        # A bare request, such as "Write a slogan", can support nothing that answers it.
        self.states_facts = any(
            statement.from_fields
            or kind_of(statement.text) in (SentenceKind.CLAIM, SentenceKind.OPINION)
            for statement in self._statements
        )

    def nearest(self, claim: str) -> Statement | None:
        ranked = self._ranked(self._weights(claim))
        return self._statements[ranked[0]] if ranked else None

    def holds(self, sentence: str) -> bool:
        return sentence in self._texts

    def lacks_a_numeral_of(self, claim: str) -> bool:
        return any(term[0].isdigit() and term not in self._holders for term in terms_of(claim))

    def known_share(self, claim: str) -> float:
        """The share of the claim's words that occur somewhere in the evidence."""
        terms = terms_of(claim)
        return sum(term in self._holders for term in terms) / max(len(terms), 1)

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
            for term in self._terms[best] & weights.keys():
                left[term] = weights[term] * _REPEAT_WEIGHT
        # A text's opening names its subject, which later sentences take for granted.
        return [*order[:3], 0, *order[3:], *range(min(_CANDIDATES, len(self._statements)))]

    def _weights(self, claim: str) -> dict[str, float]:
        return {
            term: math.log(1 + len(self._statements) / len(self._holders[term]))
            for term in terms_of(claim)
            if term in self._holders
        }

    def _ranked(self, weights: dict[str, float]) -> list[int]:
        touched = {number for term in weights for number in self._holders[term]}
        return heapq.nlargest(_CANDIDATES, sorted(touched), lambda n: self._worth(n, weights))

    def _worth(self, number: int, weights: dict[str, float]) -> float:
        held = self._terms[number]
        total = sum(weight for term, weight in weights.items() if term in held)
        return total / math.pow(len(held) + 10, 0.25)
