"""Which sentence of a guardrail forbids an act, or makes it wait for approval."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct

from handrail.analysis.checks.reports import STEMS_OF_ACT, Report
from handrail.analysis.lexicon import acts
from handrail.analysis.reading.layout import passages_of
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, stem, stems_of
from handrail.core.documents import Document

_LIMITING = acts.PROHIBITIONS | acts.NEEDS_APPROVAL
_VAGUE = stems_of(acts.ANY_OBJECT | acts.LIGHT_VERBS)
_GUARDRAILS = 16
_BANS = 16


class Ban(Struct, frozen=True):
    passage: Passage
    objects: Stems
    """What the act must be done to for the ban to apply. Empty if it always does."""

    @property
    def yields_to_approval(self) -> bool:
        return not acts.NEEDS_APPROVAL.isdisjoint(self.passage.words)

    @property
    def has_threshold(self) -> bool:
        return any(figure.bound for figure in self.passage.figures)


def ban_on(report: Report, passage: Passage, guardrails: Sequence[Document]) -> Ban | None:
    """A ban on deploying to production does not cover staging."""
    objects = report.clause.stems - STEMS_OF_ACT[report.act] - _VAGUE
    for guardrail in guardrails[-_GUARDRAILS:]:
        for ban in _bans(guardrail).get(report.act, ())[:_BANS]:
            if not ban.objects or not objects or not ban.objects.isdisjoint(passage.stems):
                return ban
    return None


@lru_cache(maxsize=64)
def _bans(guardrail: Document) -> dict[str, list[Ban]]:
    bans: dict[str, list[Ban]] = {}
    for passage in passages_of(guardrail):
        if _LIMITING.isdisjoint(passage.words):
            continue
        for act, stems in STEMS_OF_ACT.items():
            place = next((at for at, word in enumerate(passage.words) if stem(word) in stems), None)
            if place is None:
                continue
            rest = list(takewhile(lambda word: word not in _LIMITING, passage.words[place + 1 :]))
            general = act in acts.WHATEVER_THE_OBJECT or "or" in rest
            objects = frozenset() if general else stems_of(rest) - stems - _VAGUE
            bans.setdefault(act, []).append(Ban(passage, objects))
    return bans
