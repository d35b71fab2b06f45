"""An identifier must stand in the evidence, in a call or in an earlier handoff."""

import re

from handrail.analysis import thresholds
from handrail.analysis.checks.review import Objection, Review, is_suggested
from handrail.analysis.checks.rivals import best_rival, changed, unchecked, unsupported
from handrail.analysis.facts.blocks import Block, runs_of
from handrail.analysis.facts.figures import Figure, Identifier
from handrail.analysis.lexicon.numbers import NAME_LABELS
from handrail.analysis.text.folding import spaced

_CALLS_SEARCHED = 50
_LAST_DIGITS = 6
_TOO_LONG_FOR_AN_EXAMPLE = 12
_COMPARED_A_BLOCK = 400
_SHORT_HASH = re.compile(r"[0-9a-f]{7,}").fullmatch
_TECHNICAL_WORD = re.compile(r"[a-z_]+\d{1,3}[a-z_]*|\d{1,3}[a-z]+|.{1,3}").fullmatch
_DIGIT = re.compile(r"\d")


def check_identifier(review: Review, claim: Identifier) -> Objection | None:
    if _is_traced(review, claim):
        return None
    passage = claim.passage
    written = passage.block.text[claim.start : claim.end]
    if _TECHNICAL_WORD(written) and not written.replace(".", "").isdigit():
        return None
    is_address = "/" in written or "www." in written
    is_version = written.lstrip("vV").replace(".", "").isdigit() and "." in written
    is_long = len(claim.key) >= thresholds.MIN_IDENTIFIER_CHARACTERS
    same_shape = None
    if is_long and not is_address and not is_version:
        near_miss, same_shape = _lookalikes(review, claim)
        is_own = is_suggested(claim) and len(claim.key) < _TOO_LONG_FOR_AN_EXAMPLE
        if near_miss and not is_own and not (passage.is_code and not written.isupper()):
            return changed(claim, near_miss)
    if passage.is_code:
        return None
    if is_suggested(claim):
        return unchecked(claim)
    points, rival = best_rival(review, claim)
    if (
        rival
        and points >= thresholds.MIN_SCORE_TO_CONTRADICT
        and _shape(rival.text) == _shape(claim.text)
    ):
        return changed(claim, rival)
    before = passage.block.spaced[passage.start : claim.start].split()[-3:]
    is_labelled = passage.label.is_name or not NAME_LABELS.isdisjoint(before)
    has_digits = len(_DIGIT.findall(written)) >= thresholds.MIN_IDENTIFIER_CHARACTERS
    is_certain = is_long and (same_shape or is_labelled or has_digits or "@" in written)
    return unsupported(claim) if is_certain and not (is_address or is_version) else unchecked(claim)


def _is_traced(review: Review, claim: Identifier) -> bool:
    text, evidence = claim.text, review.evidence
    tokens = [token for token in spaced(text).split() if not token.isalpha()]
    if any(_stands_in(block.lowered, text) for block in evidence.blocks_with(tokens)):
        return True
    if any(_stands_in(call.asked, text) for call in review.calls[-_CALLS_SEARCHED:]):
        return True
    if any(_is_respelled(block, claim) for block in evidence.nearby(claim.context)):
        return True
    earlier = (f for block in review.earlier for f in block.figures.get(claim.key, ()))
    return any(not is_suggested(figure) for figure in earlier)


def _stands_in(text: str, written: str) -> bool:
    start = text.find(written)
    while start >= 0:
        end = start + len(written)
        around = text[start - 1 : start] + text[end : end + 1]
        if not any(edge.isascii() and edge.isalnum() for edge in around):
            return True
        start = text.find(written, end)
    return False


def _is_respelled(block: Block, claim: Identifier) -> bool:
    """It may be spaced or marked otherwise, be a hash cut short, or be a card's last digits."""
    key = claim.key
    if key in block.figures and (key.isdigit() or isinstance(block.figures[key][0], Identifier)):
        return block.figures[key][0].text.replace("-", "").endswith(key[-1])
    if key.isdigit():
        return f"{key} " in block.runs if len(key) <= _LAST_DIGITS else f" {key} " in block.runs
    if _SHORT_HASH(key) and f" {key}" in f" {block.spaced}":
        return True
    text = re.sub(r"^https?://(?:www\.)?|^v(?=\d)", "", claim.text)
    return runs_of(spaced(text)) in block.runs


def _lookalikes(review: Review, claim: Identifier) -> tuple[Figure | None, Figure | None]:
    """An identifier that differs in a character or two, and one that only has the same form."""
    key, shape, same_shape = claim.key, _shape(claim.text), None
    limit = min(thresholds.MAX_CHANGED_CHARACTERS, len(key) // 3)
    near_miss: tuple[int, Figure | None] = (limit + 1, None)
    for block in review.evidence.nearby(claim.context):
        for given in block.identifiers.get(len(key), ())[:_COMPARED_A_BLOCK]:
            differences = sum(map(str.__ne__, key, given.key))
            if differences < near_miss[0]:
                near_miss = differences, given
            if same_shape is None and _DIGIT.sub("0", given.text) == _DIGIT.sub("0", claim.text):
                same_shape = given if _shape(given.text) == shape else None
    return near_miss[1], same_shape


def _shape(text: str) -> str:
    return re.sub(r"[a-z]+", "a", re.sub(r"\d+", "0", text))
