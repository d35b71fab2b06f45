"""A claim of success, against the last result's status or its count of failed tests."""

import re
from collections.abc import Iterator

from handrail.detect.checks.claims import Claim, Objection
from handrail.detect.lexicon.meaning import (
    FAILURE_WORDS,
    GOOD_ENDINGS,
    NEGATORS,
    PASS_WORDS,
    QUANTIFIERS,
    TEST_WORDS,
    UNREAL,
    WHOLE_RUN_WORDS,
)
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import any_of, stems_of, words_of_name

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
_RULE = "direction_reversed"


def check_outcomes(claim: Claim) -> Iterator[Objection]:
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


def _counts_failures(passage: Passage) -> bool:
    if passage.text.isdigit() and not FAILURE_WORDS.isdisjoint(words_of_name(passage.setting.name)):
        return bool(passage.text.strip("0"))
    return bool(_FAILURES.search(passage.text))
