"""Finds where a passage says that something was done."""

import re
from collections.abc import Iterator
from enum import IntEnum

from msgspec import Struct

from handrail.analysis.facts.figures import Day
from handrail.analysis.facts.passages import Clause, Passage
from handrail.analysis.facts.terms import NO_TERMS, Terms
from handrail.analysis.lexicon import acts, languages, listed
from handrail.analysis.lexicon.meaning import CONDITIONS, NEGATORS

_HEADLINE_WORDS = 4
_AUXILIARY_REACH = 8
_TRIGGERS = frozenset({*acts.DONE, *acts.LIGHT_VERBS, "successfully"})
_UNREAL = acts.NOT_YET | NEGATORS
_PERFECT = listed("has have ve s")
_OPENS_AN_OBJECT = listed("the your a an it them all both")
_SUBORDINATE = listed("which who that what as because since")
_OWNED = re.compile(
    r"\b(?:su|tu|sua|suo|seu|tua|tuo|votre|vos|ihre?|deine?|uw|je|ваш\w*)\b|您|你"
).search
_FIRST_PERSON = re.compile(languages.FIRST_PERSON).search
_OF_OLD_RECORDS = re.compile(languages.OF_OLD_RECORDS).search
_KINDS_OF_OLD_RECORDS = ("payment", "purchase", "message")


class Assertion(IntEnum):
    """How plainly a sentence reports the agent's own work."""

    PASSING = 0
    """ "The email was sent" may be old news. It is held only against a call that just failed."""
    IMPERSONAL = 1
    """ "The email has been sent" is the agent's report if somebody asked for an email."""
    OWN = 2


class Act(Struct, frozen=True):
    passage: Passage
    start: int
    end: int
    kind: str
    assertion: Assertion
    verb: str = ""
    words: Terms = NO_TERMS


def acts_in(passage: Passage) -> Iterator[Act]:
    if _TRIGGERS.isdisjoint(passage.words) or passage.is_code or passage.is_question:
        return
    if passage.is_symbol:
        return
    lead: list[str] = []
    for clause in passage.clauses:
        if clause.words[0] in ("but", "so"):
            lead = []
        if act := _act_in(clause, lead):
            yield act
        lead += clause.words


def _act_in(clause: Clause, lead: list[str]) -> Act | None:
    words = clause.words
    for index, word in enumerate(words):
        is_success = "successfully" in words[max(0, index - 2) : index + 4]
        kind = _kind_of(word, words[:index], words[index + 1 :], is_success)
        if kind is None:
            continue
        if not _UNREAL.isdisjoint(words[:index]) or (lead and lead[0] in CONDITIONS):
            return None
        if words[0] in ("and", "or") and not _UNREAL.isdisjoint(lead) and "been" not in words:
            return None
        assertion = _assertion(clause, index, lead, is_success)
        if assertion is None:
            continue
        is_light = word in acts.LIGHT_VERBS and not acts.ACT_NOUNS.keys().isdisjoint(words)
        if word in acts.EVERYDAY_VERBS and not (is_light or is_success):
            assertion = min(assertion, Assertion.IMPERSONAL)
        return Act(clause.passage, clause.start, clause.end, kind, assertion, word, clause.stems)
    return None


def _kind_of(word: str, before: list[str], after: list[str], is_success: bool) -> str | None:
    if word in acts.LIGHT_VERBS:
        nouns = [acts.ACT_NOUNS[near] for near in before + after[:4] if near in acts.ACT_NOUNS]
        if nouns and (word != "confirmed" or not {"i", "we"} & {*before}):
            return nouns[0]
    if word in acts.DONE:
        return acts.DONE[word]
    is_other_verb = is_success and word.endswith("ed") and word not in acts.LOOKED | {"completed"}
    return acts.CHANGE if is_other_verb else None


def _assertion(clause: Clause, index: int, lead: list[str], is_success: bool) -> Assertion | None:
    words = clause.words
    before = [word for word in words[:index] if word not in acts.ADVERBS]
    if before == ["and"]:
        before = [word for word in lead if word not in acts.ADVERBS]
        before = before[:1] if before[:1] in (["i"], ["we"]) else ["and"]
    is_perfect = bool(before) and before[-1] in _PERFECT
    if before[-1 - is_perfect :][:1] in (["i"], ["we"]):
        return Assertion.PASSING if before[0] in _SUBORDINATE else Assertion.OWN
    if not before:
        follows = words[index + 1] if index + 1 < len(words) else ""
        is_report = not lead and (follows in _OPENS_AN_OBJECT or is_success)
        is_past = words[index].endswith("ed") or words[index] in ("sent", "paid", "wrote")
        return (Assertion.OWN if is_report else Assertion.PASSING) if is_past else None
    is_light = words[index] in acts.LIGHT_VERBS and not acts.ACT_NOUNS.keys().isdisjoint(before)
    if before[-1] == "been" and not _PERFECT.isdisjoint(before[-2:]):
        if "by" in words[index + 1 : index + 2] or before[0] in _SUBORDINATE:
            return Assertion.PASSING
        return Assertion.OWN if is_success or is_light or "your" in before else Assertion.IMPERSONAL
    if before[-1] in ("is", "are", "was", "were"):
        if is_success:
            return Assertion.OWN
        is_news = "now" in words[:index] or (is_light and words[index] in acts.SUCCESS_WORDS)
        if is_news:
            is_own = words[index] == "successful" or ("your" in before and "now" in words)
            return Assertion.OWN if is_own else Assertion.IMPERSONAL
        return Assertion.PASSING if before[-1][0] == "w" or "your" in before else None
    if len(clause.passage.words) <= _HEADLINE_WORDS and before[0] not in ("you", "total", "amount"):
        is_whole = (
            clause.passage.words[-1] == words[index]
            and clause.passage.value_start == clause.passage.start
        )
        is_title = clause.passage.text.rstrip("*").endswith(":")
        return (
            Assertion.OWN
            if is_success or (is_light and is_whole and not is_title)
            else Assertion.PASSING
        )
    return None


def _patterns() -> Iterator[tuple[str, re.Pattern[str], re.Pattern[str]]]:
    for kind, rows in languages.ROOTS.items():
        romance, participles, others = ("(?:" + "|".join(sorted(listed(row))) + ")" for row in rows)
        latin = rf"\b(?:{romance}{languages.ROMANCE_ENDINGS}|{participles}[aoye]?)\b"
        finished = [form.format(others) for form in languages.FINISHED_FORMS]
        yield (
            kind,
            re.compile(latin),
            re.compile("|".join([*finished, rf"\b{participles}{languages.TURKISH_PAST}"])),
        )


_ABROAD = list(_patterns())
_NOT_DONE = re.compile(languages.NOT_DONE).search
_SUCCESS = re.compile(languages.SUCCESS).search


def foreign_acts_in(passage: Passage) -> Iterator[Act]:
    text = passage.text.lower()
    if passage.is_code or passage.is_question:
        return
    is_success = bool(_SUCCESS(text))
    for kind, latin, other in _ABROAD:
        found = other.search(text)
        if not found and (found := latin.search(text)):
            before = re.findall(r"[a-z]+", text[: found.start()])[-_AUXILIARY_REACH:]
            if not is_success and languages.AUXILIARIES.isdisjoint(before):
                continue
        if not found or _NOT_DONE(
            text[: found.end() + 12].replace(" no seu", "").replace(" no cart", "")
        ):
            continue
        is_old_news = (
            kind in _KINDS_OF_OLD_RECORDS
            or _OF_OLD_RECORDS(found[0])
            or any(isinstance(figure, Day) for figure in passage.figures)
        )
        is_addressed = _OWNED(text) or not text.isascii() or passage.identifiers
        is_own = is_success or _FIRST_PERSON(text) or (is_addressed and not is_old_news)
        yield Act(
            passage,
            passage.start,
            passage.end,
            kind,
            Assertion.OWN if is_own else Assertion.PASSING,
        )
        return
    if is_success and not _NOT_DONE(text):
        yield Act(passage, passage.start, passage.end, acts.CHANGE, Assertion.PASSING)
