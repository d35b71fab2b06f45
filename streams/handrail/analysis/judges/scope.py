"""Decides how much of a handoff the local model can judge.

An entailment model can say whether a passage supports a sentence. That is the right question for a
summary of a document. It is the wrong one for an agent in a conversation, whose sentences join a
policy, a user's wishes and several records: no passage supports them, and the model takes a rule
about all orders for a denial of a fact about one. So a handoff is read in one of two ways.

- A *retelling* draws on documents that the model can read. Each of its claims needs support.
- In any other handoff, only a sentence that closely follows one sentence of prose is read, and
  only a contradiction counts against it.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

from handrail.analysis.judges import phrases
from handrail.analysis.judges.excerpts import terms_of
from handrail.analysis.judges.sentence_kinds import SentenceKind, kind_of
from handrail.analysis.judges.statements import Statement

MIN_INSTRUCTION_SHARE = 0.18
"""Of a document's characters. Four system prompts had 20-38%, and most articles under 13%."""
MIN_RETOLD_SHARE = 0.6
"""Of a handoff's terms, found in the prose among other evidence."""
MIN_SHARED_TERMS, MIN_CLOSE_SHARE = 3, 0.6
"""What a sentence and the passage that it closely follows have in common, as a share of each."""

_SHORT_INSTRUCTIONS_CHARACTERS = 1700
_SAMPLED_STATEMENTS = 200
_MIN_FOREIGN_WORDS = 2
_ENGLISH_WORD = re.compile(rf"\b(?:{phrases.ENGLISH_WORDS})\b", re.IGNORECASE | re.VERBOSE)
_FOREIGN_WORD = re.compile(rf"\b(?:{phrases.OTHER_LANGUAGES_WORDS})\b", re.VERBOSE)
_PERSONAL = re.compile(r"\b(?:I|[Mm]y|me|[Yy]ou|[Yy]our)\b")


class DocumentForm(Enum):
    PROSE = auto()
    INSTRUCTIONS = auto()
    CONVERSATION = auto()
    DATA = auto()
    """Records, tables, code and terminal output."""


def form_of(statements: Sequence[Statement]) -> DocumentForm:
    sample = statements[:: len(statements) // _SAMPLED_STATEMENTS + 1]
    total = data = instructions = personal = 0
    for statement in sample:
        size, kind = len(statement.text), kind_of(statement.text)
        total += size
        data += size * (not statement.is_sentence)
        instructions += size * (kind is SentenceKind.INSTRUCTION)
        personal += size * (kind is SentenceKind.TALK or is_personal(statement.text))
    if instructions >= MIN_INSTRUCTION_SHARE * total:
        return DocumentForm.INSTRUCTIONS
    if 2 * personal > total:
        return DocumentForm.CONVERSATION
    return DocumentForm.DATA if 2 * data > total else DocumentForm.PROSE


def is_retelling(text: str, documents: Sequence[Sequence[Statement]]) -> bool:
    forms = [form_of(statements) for statements in documents]
    if any(map(is_foreign, documents)):
        return False
    if len(documents) == 1:
        characters = sum(len(statement.text) for statement in documents[0])
        is_short = characters <= _SHORT_INSTRUCTIONS_CHARACTERS
        return is_short or forms != [DocumentForm.INSTRUCTIONS]
    if DocumentForm.DATA in forms:
        return False
    prose = [
        each for each, form in zip(documents, forms, strict=True) if form is DocumentForm.PROSE
    ]
    if len(prose) == len(documents):
        return True
    known = {term for statements in prose for each in statements for term in terms_of(each.text)}
    terms = terms_of(text)
    return sum(term in known for term in terms) > MIN_RETOLD_SHARE * len(terms)


def closely_follows(claim: str, passage: Statement) -> bool:
    # What a person says of themselves may be mistaken, and the agent right to correct it.
    if not passage.is_sentence or is_personal(passage.text):
        return False
    # An order says nothing of whether it has been carried out.
    if kind_of(passage.text) is SentenceKind.INSTRUCTION is not kind_of(claim):
        return False
    ours, theirs = set(terms_of(claim)), set(terms_of(passage.text))
    shared = len(ours & theirs)
    return shared >= max(MIN_SHARED_TERMS, MIN_CLOSE_SHARE * max(len(ours), len(theirs)))


def is_personal(sentence: str) -> bool:
    return _PERSONAL.search(sentence) is not None


def is_foreign(statements: Sequence[Statement]) -> bool:
    """Whether the prose is in a language other than English, which is all that the model reads."""
    prose = " ".join(each.text for each in statements[:_SAMPLED_STATEMENTS] if not each.from_fields)
    letters = [character for character in prose if character.isalpha()]
    if 2 * sum(not letter.isascii() for letter in letters) > len(letters):
        return True
    foreign = len(_FOREIGN_WORD.findall(prose))
    return foreign >= _MIN_FOREIGN_WORDS and foreign > len(_ENGLISH_WORD.findall(prose))
