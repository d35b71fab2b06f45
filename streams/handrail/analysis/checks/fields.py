"""A figure read from the wrong field of a record: the shipping charge, given as the tax."""

import re
from itertools import takewhile

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.matching import comparable
from handrail.analysis.checks.subjects import clause_of, subject
from handrail.analysis.lexicon.grammar import QUALIFYING, VAGUE_KEYS
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.units import CODES, SPELLINGS
from handrail.analysis.reading.words import NO_STEMS, Stems, stem, stems_of, words_of, words_of_name
from handrail.analysis.readings import Mention

_LINK = re.compile(r"(?::| (?:is|was|are|were|of|comes to|came to)|(?<=[sd]) at) (?:about |now )?$")
_NOUN = re.compile(r" (?:in )?(?!total)([a-z]+)(?=[.,;]|$| and )")
_VALUE_WORDS = 4
_FIELDS = 24


def is_value(passage: Passage) -> bool:
    """Whether the passage is a field that holds one value, and no prose."""
    setting = passage.setting
    return bool(setting.name) and setting.record >= 0 and len(passage.words) <= _VALUE_WORDS


def record_of(claim: Claim, field: Passage) -> list[Passage]:
    reading = claim.evidence.reading_of(field)
    return reading.records[field.setting.record][:_FIELDS] if reading else []


def stems_in(record: list[Passage]) -> Stems:
    return NO_STEMS.union(*(field.stems for field in record))


def key_stems(field: Passage) -> Stems:
    """Without the unit: `sla_hours` is about the SLA."""
    words = words_of_name(field.setting.name)
    return stems_of(word for word in words if word not in SPELLINGS and word not in CODES)


def named_field(claim: Claim, mention: Mention, place: Mention) -> Mention | None:
    """The figure of the field that the claim names, where that is not the field of `place`."""
    clause = clause_of(mention)
    if clause is None or not key_stems(place.passage).isdisjoint(clause.stems):
        return None
    record = record_of(claim, place.passage)
    # "The usable balance" may be another field than `balance`.
    if subject(mention) - stems_in(record):
        return None
    labels = {_label_before(mention, clause.start), _label_after(mention)}
    for field in record:
        key = key_stems(field)
        if key.isdisjoint(labels) or not key <= clause.stems or not is_value(field):
            continue
        for figure in field.figures[:1]:
            if comparable(place.figure, figure) or comparable(mention.figure, figure):
                return Mention(field, figure)
    return None


def _label_before(mention: Mention, opening: int) -> str:
    """The stem of "tax" in "the tax is $6", but not in "the price with tax is $106"."""
    text = mention.passage.text
    link = _LINK.search(text, opening, mention.figure.start)
    words = words_of(text[opening : link.start()]) if link else []
    phrase = list(takewhile(lambda word: word not in ("has", "had", "have"), reversed(words)))
    if not phrase or phrase[0] in VAGUE_KEYS or not QUALIFYING.isdisjoint(phrase):
        return ""
    return stem(phrase[0])


def _label_after(mention: Mention) -> str:
    noun = _NOUN.match(mention.passage.text, mention.figure.end)
    return stem(noun[1]) if noun and noun[1] not in VAGUE_KEYS else ""
