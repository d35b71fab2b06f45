"""What a figure is about, and which figure of the evidence is about the same thing."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from handrail.analysis.checks.claims import Claim, clipped
from handrail.analysis.checks.matching import comparable, equal, is_slip
from handrail.analysis.evidence import most_alike
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.figures import Form, Role
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, stem, stems_of, words_of, words_of_name
from handrail.analysis.readings import SHORT_DOCUMENT, Mention

_COUNTED = re.compile(r"[ -]([a-z]+)(?:[ -]([a-z]+))?")
_THE_SUBJECT = re.compile(
    r"(?:^|\b(?:the|our|your|its|their|an?) )((?:[a-z]+ ){0,2}?[a-z]+)"
    r"(?: (?:is|was|are|were|of|comes to|came to|will be)|:) (?:about |now )?$"
)
_TALLIES = frozenset({"count", "total", "number"})
_RIVALS = 24
_REPEATS = 8


class Rival(Struct, frozen=True):
    """A figure of the evidence that a claimed one may have replaced."""

    mention: Mention
    shared: int
    """How many stems their subjects share."""
    counts_same: bool
    """Both are followed by the same noun."""
    repeated: bool
    """The handoff gives it too, so it has not been replaced."""


def clause_of(mention: Mention) -> Clause | None:
    start = mention.figure.start
    return next((clause for clause in mention.passage.clauses if start < clause.end), None)


def subject(mention: Mention) -> Stems:
    passage, figure = mention.passage, mention.figure
    if figure.subject is None:
        stems = (clause_of(mention) or passage.entire).stems
        own = stems_of(words_of(passage.text[figure.start : figure.end]))
        figure.subject = (stems - own).union(passage.setting.named, passage.setting.around)
    return figure.subject


def counted(mention: Mention) -> Stems:
    """The one or two words that follow a figure: the "crates" of "14 crates"."""
    match = _COUNTED.match(mention.passage.text, mention.figure.end)
    if match and stem(match[1]):
        return stems_of(filter(None, match.groups()))
    key = [word for word in words_of_name(mention.passage.setting.name) if word not in _TALLIES]
    return stems_of(key[-1:])


def word_before(mention: Mention) -> str:
    start = mention.figure.start
    return "".join(words_of(mention.passage.text[max(0, start - 20) : start])[-1:])


def subject_in_words(mention: Mention) -> str:
    """As a message gives it: " for the budget", or nothing."""
    passage, start = mention.passage, mention.figure.start
    if passage.setting.row and passage.setting.row != passage.cased:
        return f' for "{clipped(passage.setting.row)}" under "{clipped(passage.setting.name)}"'
    if passage.setting.name:
        return f' for "{clipped(passage.setting.name)}"'
    match = _THE_SUBJECT.search(passage.text, max(0, start - 60), start)
    words = match[1].removeprefix("the ").split() if match else []
    if not match or not all(map(stem, words)):
        return ""
    start = match.end(1) - len(" ".join(words))
    written = passage.cased[start : match.end(1)]
    return f" for the {written}" if start else f' for "{written}"'


def passages_near(claim: Claim, mention: Mention) -> list[Passage]:
    """The passages most like the figure's own clause, then those most like the whole claim."""
    if len(claim.passage.clauses) < 2:
        return claim.aligned
    about = subject(mention)
    if about not in claim.near:
        closest = most_alike(about, claim.evidence.about(about))[:3]
        claim.near[about] = list(dict.fromkeys(closest + claim.aligned))
    return claim.near[about]


def neighbours(claim: Claim, mention: Mention) -> Iterator[Mention]:
    for passage in passages_near(claim, mention):
        for figure in passage.figures[:_RIVALS]:
            yield Mention(passage, figure)


def repeated(claim: Claim, given: Mention) -> list[Mention]:
    """Where the handoff gives this figure of the evidence."""
    found = claim.handoff.reading.mentions
    return [
        mention
        for key in given.figure.keys
        for mention in found.get(key, ())[:_REPEATS]
        if mention.figure.role not in (Role.IMPLIED, Role.LABEL) and equal(mention, given)
    ]


def best_rival(claim: Claim, mention: Mention) -> Rival | None:
    figure = mention.figure
    others = list(
        islice((m for m in neighbours(claim, mention) if _may_replace(mention, m)), _RIVALS)
    )
    if not others:
        # With no word in common, a figure is a rival only if it is the one of its kind.
        everywhere = (
            Mention(passage, other)
            for reading in claim.evidence.recent
            for passage in reading.passages[:SHORT_DOCUMENT]
            for other in passage.figures[:_RIVALS]
            if comparable(figure, other)
        )
        others = list(islice(everywhere, 2))
        if len(others) != 1 or figure.role is not Role.STATED:
            return None
    mine, noun = subject(mention), counted(mention)
    best, best_score = None, 0
    for other in others:
        theirs = other.figure
        rival = Rival(
            other,
            len(mine & subject(other)),
            not noun.isdisjoint(counted(other)),
            any(found.figure is not figure for found in repeated(claim, other)),
        )
        score = (
            100
            + 2 * rival.shared
            + 3 * rival.counts_same
            - 8 * rival.repeated
            + 4 * (figure.form is Form.AMOUNT and abs(figure.face) == abs(theirs.face))
            + 2 * (figure.form is Form.AMOUNT and is_slip(figure, theirs))
            + 2 * (figure.bound == theirs.bound)
            + 3 * comparable(figure, theirs)
            + len(claim.passage.stems & other.passage.stems)
        )
        if score > best_score:
            best, best_score = rival, score
    return best


def _may_replace(mention: Mention, other: Mention) -> bool:
    mine, theirs = mention.figure, other.figure
    if comparable(mine, theirs):
        return True
    if mine.form is Form.IDENTIFIER and theirs.senses and theirs.role is Role.STATED:
        # Seat 14C reads as a temperature.
        written = other.passage.text[theirs.start : theirs.end]
        return written[:-1] == mention.passage.text[mine.start : mine.end - 1]
    if not (mine.senses and theirs.senses) or theirs.role is not Role.STATED or theirs.echo:
        return False
    if mine.senses[0].dimension and words_of_name(other.passage.setting.name)[-1:] == ["id"]:
        return False
    in_field = other.passage.setting.name or mention.passage.setting.name
    bare = "" in (mine.senses[0].dimension, theirs.senses[0].dimension)
    return mine.face == theirs.face or bool(in_field and bare)
