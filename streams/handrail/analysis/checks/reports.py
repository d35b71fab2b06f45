"""Finds where a passage reports that an act was done, or approved."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from handrail.analysis.lexicon import acts, keyed
from handrail.analysis.lexicon.meaning import NEGATORS, UNREAL
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import any_of, stem, stems_of, words_of

_VERBS = keyed({act: done for act, (done, _) in acts.ACTS.items()})
_VERB = re.compile(rf"(?<![\w-]){any_of({*_VERBS, *acts.LIGHT_VERBS})}(?![\w-])")
_APPROVAL = re.compile(rf"(?<![\w-]){any_of(acts.APPROVED | acts.APPROVAL_NOUNS)}(?![\w-])")
ACT_CUES = frozenset(words_of(verb)[0] for verb in (*_VERBS, *acts.LIGHT_VERBS)) | {"mailed"}
APPROVAL_CUES = frozenset(words_of(word)[-1] for word in acts.APPROVED | acts.APPROVAL_NOUNS)
STEMS_OF_ACT = {
    act: stems_of(words_of(" ".join(words).replace("e-", ""))) - {"back"}
    for act, words in acts.ACTS.items()
}
DOUBTS = (
    NEGATORS
    | (UNREAL - {"requested", "check", "due", "before"})
    | {"be", "being", "can", "yet", "get"}
)
_ARTICLES = frozenset(
    {"a", "an", "the", "any", "all", "of", "for", "your", "their", "our", "its", "only"}
)

_FOR_REVIEW = re.compile(r"\bfor (?:[a-z']{1,20} )?(?:review|approval|sign-off)")
_MATCHES = 4


class Report(Struct, frozen=True):
    act: str
    verb: str
    clause: Clause
    own: bool
    """The writer says that it did the act itself."""

    @property
    def announces(self) -> bool:
        """Whether it is news, as "has been sent" and "Refund issued" are, and "was sent" is not."""
        words = self.clause.words
        return self.own or (
            "by" not in words and ("been" in words or "now" in words or words[-1] == self.verb)
        )


def acts_reported(passage: Passage) -> Iterator[Report]:
    for clause, verb, before, after in _unhedged(passage, _VERB):
        act = _VERBS.get(verb)
        nouns = [acts.ACT_NOUNS[word] for word in before[-8:] + after[:6] if word in acts.ACT_NOUNS]
        if nouns and (act is None or verb == "sent"):
            act = nouns[-1]
        if verb == "pushed" and not {"production", "prod", "live"}.isdisjoint(passage.words):
            act = "deployment"
        lead = [word for word in before if word not in acts.AUXILIARIES and word not in acts.ONWARD]
        opening = [word for word in passage.words[:2] if word not in acts.AUXILIARIES]
        if lead:
            own = lead[-1] in acts.FIRST_PERSON
        else:
            own = clause.start == 0 or opening[0] in acts.FIRST_PERSON or opening[0].endswith("ed")
            own &= after[:1] != ["by"] and not passage.setting.name
        passive = bool(lead) and (lead[-1] in acts.PASSIVES or not after or "has" in before[-2:])
        # "Sent to the editor for review" describes the handoff itself.
        hands_off = act in ("message", "submission", "disclosure") and _FOR_REVIEW.search(
            passage.text
        )
        if act and (own or passive) and not hands_off:
            yield Report(act, verb, clause, own)


def approvals_reported(passage: Passage) -> Iterator[Clause]:
    for clause, word, before, after in _unhedged(passage, _APPROVAL):
        if word in acts.APPROVED:
            # "The approved budget" and "authorised users" report nothing.
            opens_phrase = not before or before[-1] in _ARTICLES
            reported = not (opens_phrase and after and stem(after[0]))
        else:
            given = acts.APPROVAL_GIVEN.intersection(before[-3:] + after[:3])
            is_right = word == "permission" and "has" in before
            reported = bool(given) and DOUBTS.isdisjoint(after[:4]) and not is_right
        if reported:
            yield clause


def _unhedged(
    passage: Passage, pattern: re.Pattern[str]
) -> Iterator[tuple[Clause, str, list[str], list[str]]]:
    """Each match that is neither denied nor only planned, with the clause's words on each side."""
    text = passage.text
    if text.endswith("?") or passage.truth is False:
        return
    if not DOUBTS.isdisjoint(words_of(passage.setting.lead)):
        return
    for clause in passage.clauses:
        for match in islice(pattern.finditer(text, clause.start, clause.end), _MATCHES):
            before = words_of(text[clause.start : match.start()])
            after = words_of(text[match.end() : clause.end])
            inherited = words_of(text[: clause.start])[-6:] if before in ([], ["and"]) else []
            is_awaited = before[:1] in (["after"], ["before"]) and "i" not in before
            is_doubted = not DOUBTS.isdisjoint(before + inherited)
            if not is_doubted and not is_awaited and NEGATORS.isdisjoint(after[:1]):
                yield clause, match[0], before, after
