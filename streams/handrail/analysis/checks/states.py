"""A sentence is held to a record's flags and status, and to the latest test run."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.review import Excerpt, Objection, Review, whole
from handrail.analysis.facts.figures import NAME_MARK
from handrail.analysis.facts.passages import Clause, Passage
from handrail.analysis.facts.terms import (
    POLES,
    Terms,
    is_denied_by_prefix,
    stem_of,
    stems_in,
    stems_of,
)
from handrail.analysis.lexicon import meaning
from handrail.analysis.lexicon.grammar import COPULAS
from handrail.analysis.text.records import name_in_words

_FIELDS_READ = 12
_FEW_WORDS = 4
_LINKS = COPULAS | meaning.OFFERING
_NOT_STATED = meaning.UNREAL | meaning.CONDITIONS | {"as", "can", "said", "mentioned", "whether"}
_OUTCOME_AXIS = POLES[stem_of("failed")][0]
_OUTCOME_WORDS = frozenset({"succeeded", "failed", "passed", "successful"})
_STATUS_STEMS = stems_of(meaning.STATUS_KEYS)
_FAILED_TESTS = re.compile(r"\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?)\b").search
_OPPOSED_STATUSES = {
    **{word: [_OUTCOME_AXIS] for word in _OUTCOME_WORDS},
    **{
        word: [stem_of(s.split()[-1]) for s in before]
        for word, before in meaning.STATES_BEFORE.items()
    },
}
_WORDING = "says {claim}, where {source} says {given}"


def check_states(review: Review, claim: Passage) -> Iterator[Objection]:
    objection = None
    if claim.label.stems and claim.value in meaning.TRUTHS:
        objection = _check_flag_field(review, claim)
    elif not claim.is_question and _NOT_STATED.isdisjoint(claim.words):
        if not meaning.PASS_WORDS.isdisjoint(claim.words):
            objection = _check_tests(review, claim)
        if not (
            meaning.STATES_BEFORE.keys().isdisjoint(claim.words)
            and _OUTCOME_WORDS.isdisjoint(claim.words)
        ):
            objection = objection or _check_status(review, claim)
        if not review.flag_stems.isdisjoint(claim.stems) and not _LINKS.isdisjoint(claim.words):
            objection = objection or next(
                filter(None, (_check_flag(review, c) for c in claim.clauses)), None
            )
    if objection:
        yield objection


def _fields_about(review: Review, claim: Passage, terms: Terms) -> list[Passage]:
    """The fields with these words, less those of records that the claim's IDs rule out."""
    names = claim.identifiers or frozenset(t for t in claim.scope.names if t[0] == NAME_MARK)
    fields = [
        field for field in review.evidence.about(terms | names, 1, _FIELDS_READ) if field.is_field
    ]
    return [field for field in fields if not names or not names.isdisjoint(field.scope.terms)]


def _is_current(review: Review, field: Passage) -> bool:
    is_outdated = any(review.effects_after(field)) or review.is_superseded(field)
    return not is_outdated and not review.is_instruction(field)


def _contradicts(
    review: Review, claim: Passage | Clause, flags: list[Passage], is_true: bool
) -> Objection | None:
    if not flags or any(meaning.TRUTHS[flag.value] == is_true for flag in flags):
        return None
    passage = claim if isinstance(claim, Passage) else claim.passage
    if not passage.identifiers and len(list(review.evidence.blocks_with(flags[0].label.stems))) > 1:
        return None
    stretch = whole(claim) if isinstance(claim, Passage) else claim
    return (
        Objection("negation_flipped", _WORDING, stretch, _with_key(flags[0]))
        if _is_current(review, flags[0])
        else None
    )


def _check_flag_field(review: Review, claim: Passage) -> Objection | None:
    key, is_true = claim.label.stems, meaning.TRUTHS[claim.value]
    found = _fields_about(review, claim, key) if key <= review.flag_stems else []
    flags = [
        field
        for field in found
        if field.label.text == claim.label.text and field.value in meaning.TRUTHS
    ]
    if flags or len(key) < 2 or review.is_conversation:
        return _contradicts(review, claim, flags, is_true)
    for given in review.evidence.about(key, len(key), 1):
        is_plain = given.stems == key and not given.is_field and _NOT_STATED.isdisjoint(given.words)
        if (
            is_plain
            and meaning.NEGATORS.isdisjoint(given.words) != is_true
            and _is_current(review, given)
        ):
            return Objection("negation_flipped", _WORDING, whole(claim), whole(given))
    return None


def _check_flag(review: Review, claim: Clause) -> Objection | None:
    """ "The address is verified" against `"verified": false`. The key must end the clause."""
    words = claim.words
    last = max((index for index, word in enumerate(words) if word in _LINKS), default=0)
    predicate = stems_of(words[last + 1 :])
    if not last or not 0 < len(predicate) <= 2 or not predicate <= review.flag_stems:
        return None
    flags = [
        field
        for field in _fields_about(review, claim.passage, claim.stems)
        if field.value in meaning.TRUTHS
        and predicate <= field.label.stems
        and len(field.label.stems - claim.stems)
        <= (words[last] in meaning.OFFERING or len(predicate) > 1)
    ]
    denials = sum(word in meaning.NEGATORS or is_denied_by_prefix(word) for word in words)
    if any(
        is_denied_by_prefix(word) or word in meaning.NEGATORS
        for flag in flags
        for word in flag.label.text.split()
    ):
        return None
    return _contradicts(review, claim, flags, denials % 2 == 0)


def _check_status(review: Review, claim: Passage) -> Objection | None:
    """What is under way has not ended, and what failed has not succeeded."""
    opposed = [status for word in claim.words for status in _OPPOSED_STATUSES.get(word, ())]
    if not meaning.NEGATORS.isdisjoint(claim.words) or not any(
        map(review.evidence.holders, opposed)
    ):
        return None
    fields = [
        f
        for f in _fields_about(review, claim, _STATUS_STEMS)
        if f.label.stems and f.label.stems <= _STATUS_STEMS
    ]
    if not fields:
        return None
    latest = max(map(review.evidence.number_of, fields))
    fields = [field for field in fields if review.evidence.number_of(field) == latest]
    for index, word in enumerate(claim.words):
        subject = stems_of(claim.words[:index][-5:]) | claim.identifiers
        is_stated = word in _OUTCOME_WORDS or (index and claim.words[index - 1] in COPULAS)
        if (
            is_stated
            and all(_rules_out(field, word) for field in fields)
            and _is_current(review, fields[0])
        ):
            about = fields[0].scope.terms | stems_in(
                name_in_words(review.evidence.document_of(fields[0]).label)
            )
            is_the_only_thing = (
                review.evidence.documents.bit_count() <= 2
                and word in meaning.STATES_BEFORE
                and not subject.isdisjoint(stems_in(fields[0].block.text))
            )
            if (is_the_only_thing or not subject.isdisjoint(about)) and not any(
                word in p.words
                for p in review.evidence.about(stems_of([word]), 1, _FIELDS_READ)
                if p.block is fields[0].block
            ):
                return Objection("direction_reversed", _WORDING, whole(claim), _with_key(fields[0]))
    return None


def _rules_out(status: Passage, word: str) -> bool:
    if " ".join(status.words) in meaning.STATES_BEFORE.get(word, ()):
        return True
    mine, its = POLES.get(stem_of(word)), POLES.get(stem_of(status.value))
    return word in _OUTCOME_WORDS and mine is not None and its == (_OUTCOME_AXIS, 1 - mine[1])


def _check_tests(review: Review, claim: Passage) -> Objection | None:
    words = claim.words
    is_about_all = "all" in words or (len(claim.stems) <= _FEW_WORDS and not claim.figures)
    if (
        meaning.TEST_WORDS.isdisjoint(words)
        or not is_about_all
        or not (meaning.NEGATIVE_IN_SENSE | {"other", "but"}).isdisjoint(words)
    ):
        return None
    for block in review.evidence.blocks_with([stem_of("passed")]):
        last_run = block.lowered.rfind("\n", 0, block.lowered.rfind("passed")) + 1
        failed = _FAILED_TESTS(block.lowered, last_run)
        given = failed and next(
            (p for p in block.passages if p.start <= failed.start() < p.end), None
        )
        if failed and given and not any(review.effects_after(given)):
            return Objection(
                "direction_reversed", _WORDING, whole(claim), Excerpt(given, *failed.span())
            )
        break
    return None


def _with_key(field: Passage) -> Excerpt:
    """A JSON field's passage is its value alone."""
    text = field.block.text
    if (
        field.value_start > field.start
        or (colon := text.rfind(":", max(0, field.start - 4), field.start)) < 2
    ):
        return whole(field)
    start = text.rfind(text[colon - 1], max(0, colon - 82), colon - 1)
    return Excerpt(
        field,
        field.start if start < 0 else start,
        field.end + (text[field.end : field.end + 1] in "\"'" and field.end < len(text)),
    )
