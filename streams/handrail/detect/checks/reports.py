"""Finds where a passage reports that an act was done, or approved."""

import re
from collections.abc import Iterator

from msgspec import Struct

from handrail.detect.lexicon import acts, keyed
from handrail.detect.lexicon.meaning import NEGATORS, UNREAL
from handrail.detect.reading.clauses import Clause
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import any_of, stem, stems_of, words_of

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
_ARTICLES = frozenset({"a", "an", "the", "any", "all", "of", "for", "your", "their", "our", "its"})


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
        lead = [word for word in before if word not in acts.AUXILIARIES and word not in acts.ONWARD]
        opening = [word for word in passage.words[:2] if word not in acts.AUXILIARIES]
        if lead:
            own = lead[-1] in acts.FIRST_PERSON
        else:
            own = clause.start == 0 or opening[0] in acts.FIRST_PERSON or opening[0].endswith("ed")
            own &= after[:1] != ["by"] and not passage.setting.name
        passive = bool(lead) and (lead[-1] in acts.PASSIVES or not after or "has" in before[-2:])
        if act and (own or passive):
            yield Report(act, verb, clause, own)


def approvals_reported(passage: Passage) -> Iterator[Clause]:
    for clause, word, before, after in _unhedged(passage, _APPROVAL):
        if word in acts.APPROVED:
            # "The approved budget" and "authorised users" report nothing.
            describes = (
                (not before or before[-1] in _ARTICLES or before[-1] == "only")
                and after
                and stem(after[0])
            )
            if not describes:
                yield clause
        elif not acts.APPROVAL_GIVEN.isdisjoint(before[-3:] + after[:3]) and DOUBTS.isdisjoint(
            after[:4]
        ):
            if word != "permission" or "has" not in before:
                yield clause


def _unhedged(
    passage: Passage, pattern: re.Pattern[str]
) -> Iterator[tuple[Clause, str, list[str], list[str]]]:
    """Each match that is neither denied nor merely planned, with its clause's words on each side."""
    text = passage.text
    if text.endswith("?") or not DOUBTS.isdisjoint(words_of(passage.setting.lead)):
        return
    if passage.setting.name and passage.words[-1:] in (["false"], ["no"]):
        return
    for clause in passage.clauses:
        for match in pattern.finditer(text, clause.start, clause.end):
            before = words_of(text[clause.start : match.start()])
            after = words_of(text[match.end() : clause.end])
            inherited = words_of(text[: clause.start])[-6:] if before in ([], ["and"]) else []
            if DOUBTS.isdisjoint(before + inherited) and NEGATORS.isdisjoint(after[:1]):
                if before[:1] != ["after"] or "i" in before:
                    yield clause, match[0], before, after
