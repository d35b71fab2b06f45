"""Prompts that quote a span which, by the clock, has not ended.

An agent may pass its answer on from within its own span, and clocks disagree. Read as evidence,
such a prompt would vouch for the very words that it quotes.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping

from handrail.traces.authors import Authors, key_of
from handrail.traces.conventions import Content, Work
from handrail.traces.pieces import PieceRole
from handrail.traces.span_order import SpanTree


class Quotes:
    def __init__(self, tree: SpanTree, contents: Mapping[str, Content]) -> None:
        self._tree, self._contents = tree, contents
        self._answers = {id: text for id, each in contents.items() if (text := _answer(each))}
        self._said = Counter(self._answers.values())
        self._own = {
            id: answer
            for id, answer in self._answers.items()
            if contents[id].work is not Work.CHAIN
            and not any(answer in key_of(piece.text) for piece in contents[id].inputs)
        }
        """The answers that their spans were not given."""
        self._begun = Authors()

    def followers(self) -> set[str]:
        """The spans whose prompt is another's answer."""
        answers = set(self._own.values())
        return {id for id, each in self._contents.items() if not answers.isdisjoint(_prompts(each))}

    def begin(self, span_id: str, authors: Authors, evidence: Container[str]) -> list[str]:
        """The earlier spans whose answers this one is given, though no node holds them yet."""
        quoted = [
            author
            for prompt in _prompts(self._contents[span_id])
            if prompt not in evidence
            for author in self._begun.strip(prompt)[1]
            if not authors.of(self._own[author]) and self._is_given(author, span_id, prompt)
        ]
        if span_id in self._own:
            self._begun.note(self._own[span_id], span_id)
        return quoted

    def _is_given(self, author: str, reader: str, prompt: str) -> bool:
        answer = self._own[author]
        if not self._tree.is_below(reader, author):
            return answer in prompt
        # An orchestrator may answer with a sentence of its child's prompt, or only relay an echo.
        relays = self._said[answer] > 1 and not self._contents[author].inputs
        return answer == prompt and not relays


def _answer(content: Content) -> str:
    return key_of(
        "\n".join(piece.text for piece in content.outputs if piece.role is PieceRole.MODEL)
    )


def _prompts(content: Content) -> Iterator[str]:
    roles = (PieceRole.SYSTEM, PieceRole.USER)
    return (key_of(piece.text) for piece in content.inputs if piece.role in roles)
