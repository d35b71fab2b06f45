"""A claim that the tests pass, against the last run's count of failures."""

import re
from collections.abc import Iterator

from handrail.detect.checks.claims import Claim, Objection
from handrail.detect.lexicon.meaning import (
    FAILURE_WORDS,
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
    rf"(?<![0-9.])[1-9][0-9]{{0,8}} (?:[a-z]+ )?{_FAILED}\b|\b{_FAILED} ?[:=] ?[1-9]"
)
_GENERAL = stems_of(TEST_WORDS | PASS_WORDS | WHOLE_RUN_WORDS)
_OUTCOMES = stems_of({"passed", "failed"})
_QUALIFIED = (
    NEGATORS | UNREAL | {"except", "other", "remaining", *QUANTIFIERS[0]} - {"all", "every"}
)


def check_outcomes(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if PASS_WORDS.isdisjoint(mine.words) or TEST_WORDS.isdisjoint(mine.words):
        return
    if "fail" in mine.stems or not _QUALIFIED.isdisjoint(set(mine.words) - {"all", "every"}):
        return
    run = claim.evidence.latest(_OUTCOMES)
    failure = next(filter(_counts_failures, run.holding("fail")), None) if run else None
    for clause in mine.clauses if failure else ():
        stems = {s for s in clause.stems if not (s.isdigit() and "all" in clause.words)}
        if failure and stems <= _GENERAL and not PASS_WORDS.isdisjoint(clause.words):
            yield claim.contrast(
                "direction_reversed", clause, failure, failure.entire, "reports a pass"
            )
            return


def _counts_failures(passage: Passage) -> bool:
    if passage.text.isdigit() and not FAILURE_WORDS.isdisjoint(words_of_name(passage.setting.name)):
        return bool(passage.text.strip("0"))
    return bool(_FAILURES.search(passage.text))
