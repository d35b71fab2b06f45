"""Picks out the sentences of a handoff that the local model should read."""

import re
from collections.abc import Iterator

from msgspec import Struct

from handrail.core.questions import JudgeRequest
from handrail.detect import Span
from handrail.judges.excerpts import Index
from handrail.judges.statements import Statement, statements
from handrail.judges.talk import Speech, speech_of, unwrapped

_FENCE = re.compile(r"^[ \t]*+```[ \t]*+(\w*+)[^`\n]*+$", re.MULTILINE)
_NOT_CODE = frozenset({"", "json", "jsonl", "markdown", "md", "text", "txt"})
_SAME_TOPIC_SHARE = 0.5
"""On another topic, the model finds contradictions where there are none."""


class Claim(Struct, frozen=True):
    text: str
    span: Span
    needs_support: bool
    """If not, only a contradiction counts against it."""


def claims_of(request: JudgeRequest, index: Index) -> Iterator[Claim]:
    seen = set()
    for statement in statements(request.event_id, _without_code(request.text)):
        text = unwrapped(statement.text)
        speech = Speech.CLAIM if statement.from_fields else speech_of(text)
        if speech is Speech.TALK or text in seen:
            continue
        seen.add(text)
        nearest = index.nearest(text)
        if nearest and _repeats(statement, nearest):
            continue
        if speech is Speech.INSTRUCTION and not (nearest and speech_of(nearest.text) is speech):
            continue
        needs_support = speech is Speech.CLAIM and index.states_facts
        if needs_support or index.known_share(text) >= _SAME_TOPIC_SHARE:
            quote = request.text[statement.start : statement.end]
            span = Span(request.event_id, statement.start, statement.end, quote)
            yield Claim(text, span, needs_support)


def _repeats(statement: Statement, nearest: Statement) -> bool:
    if statement.from_fields and nearest.from_fields:
        return _fields(statement) <= _fields(nearest)
    return statement.text == nearest.text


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
