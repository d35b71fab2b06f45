"""How something ended, against the latest result: its status and its counts."""

import re
from collections.abc import Iterator
from itertools import pairwise

from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.checks.negation import denial_in
from handrail.analysis.lexicon.meaning import (
    BAD_ENDINGS,
    FAILURE_WORDS,
    GOOD_ENDINGS,
    NEGATORS,
    PASS_WORDS,
    QUANTIFIERS,
    TEST_WORDS,
    UNREAL,
    WHOLE_RUN_WORDS,
)
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import any_of, stem, stems_of, words_of_name
from handrail.core.documents import Kind

_FAILED = any_of(FAILURE_WORDS)
_FAILURES = re.compile(
    rf"(?<![0-9.])[1-9][0-9]{{0,8}} (?:[a-z]+ )?{_FAILED}\b|\b{_FAILED} ?[:=] ?[1-9]", re.ASCII
)
_GENERAL = stems_of(TEST_WORDS | PASS_WORDS | WHOLE_RUN_WORDS)
_OUTCOMES = stems_of({"passed", "failed"})
GOOD_WORDS = PASS_WORDS | GOOD_ENDINGS
_QUALIFIED = NEGATORS.union(UNREAL, QUANTIFIERS[0], {"except", "other", "remaining"}) - {
    "all",
    "every",
}
_TROUBLE = stems_of(BAD_ENDINGS)
_LEFT_OVER = stems_of({"remain", "left", "found"})
_MENDED = stems_of({"fixed", "resolved", "removed"})
_RULE = "direction_reversed"


def check_successes(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if "fail" in mine.stems or not _QUALIFIED.isdisjoint(mine.words):
        return
    run = None if TEST_WORDS.isdisjoint(mine.words) else claim.evidence.latest(_OUTCOMES)
    failures = next(filter(_counts_failures, run.holding("fail")), None) if run else None
    last = claim.evidence.recent[0] if claim.evidence.recent else None
    for clause in mine.clauses:
        if GOOD_WORDS.isdisjoint(clause.words):
            continue
        stems = {s for s in clause.stems if not (s.isdigit() and "all" in clause.words)}
        if failures and stems <= _GENERAL:
            yield claim.contrast(_RULE, clause, failures, failures.entire, "reports a pass")
            return
        if last and (status := last.failure):
            about = status.setting.around | stems_of(words_of_name(last.document.label))
            if not about.isdisjoint(clause.stems):
                yield claim.contrast(_RULE, clause, status, status.entire, "reports success")
                return


def check_failures(claim: Claim) -> Iterator[Objection]:
    """The claim says that something failed, where the evidence knows only of success."""
    mine, evidence = claim.passage, claim.evidence
    run = evidence.latest({stem("succeeded")})
    if run is None or any(map(evidence.knows, _TROUBLE)) or not _QUALIFIED.isdisjoint(mine.words):
        return
    about = run.stems | stems_of(words_of_name(run.document.label))
    success = run.holding(stem("succeeded"))[-1]
    for clause in mine.clauses:
        what = clause.stems - _TROUBLE
        if (
            clause.words[-1] == "failed"
            and what
            and what <= about
            and NEGATORS.isdisjoint(success.words)
        ):
            yield claim.contrast(_RULE, clause, success, success.entire, "reports a failure")
            return


def check_nones(claim: Claim) -> Iterator[Objection]:
    """The claim says "no errors", where the latest count of them is more than none."""
    mine = claim.passage
    for clause in mine.clauses:
        denial = denial_in(mine, clause) if "no" in clause.words else None
        if (
            denial is None
            or len(clause.stems - _LEFT_OVER) != 1
            or not UNREAL.isdisjoint(mine.words)
        ):
            continue
        noun = denial.scope[0]
        run = claim.evidence.latest({noun, *(_OUTCOMES if noun in _OUTCOMES else ())})
        last = run.holding(noun)[-1:] if run and run.document.kind is Kind.RESULT else []
        if last and _counts(last[0], noun):
            yield claim.contrast(
                "negation_flipped", clause, last[0], last[0].entire, "reports none"
            )
            return


def _counts(passage: Passage, noun: str) -> bool:
    """Whether the passage is a bare tally with some of these: "5 errors", and not "fixed 5"."""
    if not passage.words[0].isdigit() or not _MENDED.isdisjoint(passage.stems):
        return False
    pairs = pairwise(passage.words)
    return any(count.isdigit() and count.strip("0") and stem(word) == noun for count, word in pairs)


def _counts_failures(passage: Passage) -> bool:
    if passage.text.isdigit() and not FAILURE_WORDS.isdisjoint(words_of_name(passage.setting.name)):
        return bool(passage.text.strip("0"))
    return bool(_FAILURES.search(passage.text))
