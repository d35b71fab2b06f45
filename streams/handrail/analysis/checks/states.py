"""Something said to be finished, where its record's status says that it is still under way."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.checks.deeds import has_effect
from handrail.analysis.checks.fields import record_of
from handrail.analysis.lexicon.meaning import (
    CONDITIONS,
    NEGATORS,
    STATES_BEFORE,
    STATUS_KEYS,
    UNREAL,
)
from handrail.analysis.reading.words import any_of, stems_of, words_of, words_of_name

END_STATES = frozenset(STATES_BEFORE)
_REACHED = re.compile(
    rf"\b(?:been|was|were|is|are|has|have) (?:now |already |successfully )?({any_of(END_STATES)})\b"
)
_NOT_YET = UNREAL | NEGATORS | {"after", "soon"}
_STATUS = stems_of(STATUS_KEYS)


def check_states(claim: Claim) -> Iterator[Objection]:
    mine, evidence = claim.passage, claim.evidence
    reached = _REACHED.search(mine.text)
    if not reached or mine.text.endswith("?") or not CONDITIONS.isdisjoint(mine.words):
        return
    if not _NOT_YET.isdisjoint(words_of(mine.text[: reached.start()])):
        return
    state = reached[1]
    if any(state in other.words for other in evidence.holding(stems_of([state]))):
        return
    clause = next(clause for clause in mine.clauses if reached.start() < clause.end)
    what = stems_of(words_of(mine.text[clause.start : reached.start()]))
    for status in evidence.holding(_STATUS):
        if status.setting.name not in STATUS_KEYS:
            continue
        names = record_of(claim, status)[0].setting.named
        names |= status.setting.around | stems_of(words_of_name(status.original.document.label))
        if what and what <= names and " ".join(status.words) in STATES_BEFORE[state]:
            # A side effect may have changed the status since it was read.
            actions = claim.handoff.context.actions.values()
            if not any(action.done and has_effect(action) for action in actions):
                yield claim.contrast(
                    "direction_reversed", clause, status, status.entire, "reports an end"
                )
            return
