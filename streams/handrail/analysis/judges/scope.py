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
_OWN_ACT = re.compile(r"(?:I|We)\b")
_RULE = re.compile(r"\b(?:can(?:not)?|may|must|should|will|allowed|permitted|required)\b", re.I)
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


class ReadingScope:
    """What the model may be asked about one handoff, given each document's statements."""

    def __init__(self, text: str, documents: Sequence[Sequence[Statement]]) -> None:
        forms = [form_of(statements) for statements in documents]
        self.is_retelling = _is_retelling(text, documents, forms)
        self._instructions = {
            statements[0].event_id
            for statements, form in zip(documents, forms, strict=True)
            if form is DocumentForm.INSTRUCTIONS
        }

    def closely_follows(self, claim: str, passage: Statement) -> bool:
        # A user may be mistaken, and the agent right to correct them. What the agent says that it
        # did is for the ledger to settle.
        if not passage.is_sentence or is_personal(passage.text) or _OWN_ACT.match(claim):
            return False
        # Instructions are not facts about the case in hand. Only a restated rule can deny one.
        is_rule = passage.event_id in self._instructions
        is_rule = is_rule or kind_of(passage.text) is SentenceKind.INSTRUCTION
        if is_rule and not (_RULE.search(passage.text) and _RULE.search(claim)):
            return False
        ours, theirs = set(terms_of(claim)), set(terms_of(passage.text))
        shared = len(ours & theirs)
        return shared >= max(MIN_SHARED_TERMS, MIN_CLOSE_SHARE * max(len(ours), len(theirs)))


def _is_retelling(
    text: str, documents: Sequence[Sequence[Statement]], forms: list[DocumentForm]
) -> bool:
    if any(map(is_foreign, documents)):
        return False
    if len(documents) == 1:
        characters = sum(len(statement.text) for statement in documents[0])
        return characters <= _SHORT_INSTRUCTIONS_CHARACTERS or forms != [DocumentForm.INSTRUCTIONS]
    if DocumentForm.DATA in forms:
        return False
    prose = [d for d, form in zip(documents, forms, strict=True) if form is DocumentForm.PROSE]
    if len(prose) == len(documents):
        return True
    known = {term for statements in prose for each in statements for term in terms_of(each.text)}
    terms = terms_of(text)
    return sum(term in known for term in terms) > MIN_RETOLD_SHARE * len(terms)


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
