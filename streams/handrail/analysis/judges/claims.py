"""Picks out the sentences of a handoff that the local model should read."""

import functools
import re
from collections.abc import Iterator

from msgspec import Struct

from handrail.analysis import Corpus
from handrail.analysis.judges.excerpts import ExcerptIndex
from handrail.analysis.judges.scope import ReadingScope, is_foreign
from handrail.analysis.judges.sentence_kinds import SentenceKind, kind_of, unwrapped
from handrail.analysis.judges.statements import Statement, statements
from handrail.core.documents import Context, Document, Kind
from handrail.core.findings import Span
from handrail.core.limits import FINDINGS
from handrail.core.questions import JudgeRequest

_FENCE = re.compile(r"^[ \t]*+```[ \t]*+(\w*+)[^`\n]*+$", re.MULTILINE)
_NOT_CODE = frozenset({"", "json", "jsonl", "markdown", "md", "text", "txt"})
_SAME_TOPIC_SHARE = 0.5
"""On another topic, the model finds contradictions where there are none."""


class JudgedClaim(Struct, frozen=True):
    text: str
    span: Span
    needs_support: bool
    """If not, only a contradiction counts against it."""
    restates_figure: bool = False
    """It rounds, converts or derives a figure, and the rules find that it does so correctly."""
    passage: Statement | None = None
    """Outside a retelling, the one sentence that it closely follows."""


def claims_of(
    request: JudgeRequest, index: ExcerptIndex, scope: ReadingScope
) -> Iterator[JudgedClaim]:
    seen, retelling = set(), scope.is_retelling
    faulty = functools.cache(lambda: _faulty_figures(request))
    said = list(statements(request.event_id, _without_code(request.text)))
    for statement in () if is_foreign(said) else said:
        text = unwrapped(statement.text)
        kind = SentenceKind.CLAIM if statement.from_fields else kind_of(text)
        if kind is SentenceKind.TALK or text in seen or index.holds(statement.text):
            continue
        seen.add(text)
        nearest = index.nearest(text)
        if nearest and _repeats_fields(statement, nearest):
            continue
        if kind is SentenceKind.INSTRUCTION and not (nearest and kind_of(nearest.text) is kind):
            continue
        if not retelling and not (nearest and scope.closely_follows(text, nearest)):
            continue
        needs_support = retelling and kind is SentenceKind.CLAIM and index.states_facts
        if needs_support or index.known_share(text) >= _SAME_TOPIC_SHARE:
            quote = request.text[statement.start : statement.end]
            span = Span(request.event_id, statement.start, statement.end, quote)
            restates = index.lacks_a_numeral_of(text) and not any(
                figure.start < span.end and span.start < figure.end for figure in faulty()
            )
            yield JudgedClaim(text, span, needs_support, restates, None if retelling else nearest)


def _faulty_figures(request: JudgeRequest) -> list[Span]:
    corpus = Corpus()
    numbers = [corpus.add(document) for document in request.evidence]
    handoff = Document(request.event_id, Kind.HANDOFF, request.agent_id, request.text)
    findings = corpus.check(handoff, Context(parents=numbers, evidence=2 ** len(numbers) - 1))
    if len(findings) == FINDINGS:
        # The list was cut, so it clears no part of the text.
        return [Span(request.event_id, 0, len(request.text), "")]
    return [found.claim for found in findings if found.claim and found.rule.startswith("figure_")]


def _repeats_fields(statement: Statement, nearest: Statement) -> bool:
    return statement.from_fields and nearest.from_fields and _fields(statement) <= _fields(nearest)


def _fields(statement: Statement) -> set[str]:
    return set(statement.text.rstrip(".").split("; "))


def _without_code(text: str) -> str:
    """Blanks each closed block of source code, which asserts nothing. Offsets are kept."""
    pieces: list[str] = []
    position = 0
    fences = _FENCE.finditer(text)
    for opening, closing in zip(fences, fences, strict=False):
        is_code = opening[1].lower() not in _NOT_CODE
        for start, end in [(opening.start(), closing.end())] if is_code else [opening.span()]:
            pieces += text[position:start], "\n" * (end - start)
            position = end
    return "".join(pieces) + text[position:]
