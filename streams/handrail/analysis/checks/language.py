"""Text that the rules cannot read."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.claims import Claim, Objection, shown
from handrail.analysis.checks.figures import check_figures
from handrail.analysis.lexicon.grammar import ENGLISH_WORDS, FOREIGN_WORDS
from handrail.analysis.reading.passages import Passage

UNREADABLE = "text_unreadable"
# From Greek to the scripts of Southeast Asia, then those of East Asia. No symbols or emoji.
_OTHER_SCRIPT = re.compile("[\u0370-\u1dff\u1f00-\u1fff\u3040-\ud7ff]")
_LETTERS = 6


def is_foreign(passage: Passage) -> bool:
    words = passage.words
    if not passage.text.isascii():
        letters = len(_OTHER_SCRIPT.findall(passage.text))
        if letters >= _LETTERS and letters > sum(map(len, words)):
            return True
    if FOREIGN_WORDS.isdisjoint(words):
        return False
    lower = FOREIGN_WORDS.intersection(passage.cased.split())
    return len(lower) >= 2 and ENGLISH_WORDS.isdisjoint(words)


def check_foreign(claim: Claim) -> Iterator[Objection]:
    span = claim.passage.whole()
    says = f"writes {shown(span)}, which the rules cannot read, so its meaning is unchecked"
    yield Objection(UNREADABLE, says, span)
    # Other languages group digits in their own ways, so only plain numbers are compared.
    for objection in check_figures(claim):
        if objection.rule == "figure_changed" and not {".", ","} & set(objection.claim.quote):
            yield objection
