"""A plan reported as a deed: "is in talks to acquire" to "has acquired"."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.lexicon.grammar import IRREGULAR
from handrail.analysis.lexicon.meaning import CAUTIOUS, DECIDED, DELIBERATIONS, INTENTIONS, NEGATORS
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.words import any_of, stem

_PLAN = re.compile(
    rf"\b(?:{any_of(INTENTIONS)} to |{any_of(DELIBERATIONS)} (?=[a-z]+ing\b))([a-z]{{3,}})",
    re.ASCII,
)
_NOT_DONE = CAUTIOUS | NEGATORS | INTENTIONS | {"be", "being", "to"}


def check_plans(claim: Claim) -> Iterator[Objection]:
    mine, other = claim.passage, claim.aligned[0]
    plan = _PLAN.search(other.text)
    if not plan or len(mine.stems) - len(claim.novel) < min(3, max(2, len(mine.stems))):
        return
    verb = stem(plan[1])
    for clause in mine.clauses if verb else ():
        done = _past_form(clause, verb)
        if done and not any(done in told.words for told in claim.evidence.holding({verb})):
            yield claim.contrast(
                "hedge_dropped", clause, other, other.entire, "makes a plan a fact"
            )
            return


def _past_form(clause: Clause, verb: str) -> str:
    for place, word in enumerate(clause.words):
        if stem(word) == verb and place > 1 and clause.words[place - 2] in DECIDED:
            return (
                clause.words[place - 2] if _NOT_DONE.isdisjoint(clause.words[: place - 2]) else ""
            )
        if stem(word) == verb and (word.endswith("ed") or word in IRREGULAR):
            before = clause.words[:place]
            is_adjective = not before or before[-1] in ("a", "an", "the")
            return "" if is_adjective or not _NOT_DONE.isdisjoint(before) else word
    return ""
