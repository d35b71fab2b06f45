"""A figure that has lost its bound: "up to 50%" as "50%", "at least" as "at most"."""

from handrail.analysis.checks.matching import comparable
from handrail.analysis.checks.subjects import subject
from handrail.analysis.lexicon.meaning import NEGATIVE_IN_SENSE
from handrail.analysis.lexicon.numbers import LEANINGS, LIMIT_WORDS
from handrail.analysis.readings import Mention


def overstated(mention: Mention, places: list[Mention]) -> Mention | None:
    """Where the evidence gives the figure only as a limit, a guess or one end of a range."""
    for place in places:
        if _side(place) in ("", _side(mention)) or not _loses_bound(mention, place):
            return None
    return places[0]


def _side(mention: Mention) -> str:
    """A figure's bound. "Nearly 100" is about 100, but it also says on which side."""
    figure, text = mention.figure, mention.passage.text
    if figure.bound == "about":
        for side, phrases in LEANINGS.items():
            if text.endswith(phrases, 0, figure.start):
                return side
    return figure.bound


def _loses_bound(mention: Mention, place: Mention) -> bool:
    mine, theirs = _side(mention), _side(place)
    passage, given = mention.passage, place.passage
    if subject(mention).isdisjoint(given.stems):
        return False
    if {mine, theirs} == {"above", "below"}:
        # "Orders over $75 ship free" implies "orders under $75 do not".
        return (
            NEGATIVE_IN_SENSE.intersection(passage.words)
            == NEGATIVE_IN_SENSE.intersection(given.words)
            and len(subject(mention) - given.stems) <= 1
        )
    if mine or passage.setting.name or not LIMIT_WORDS.isdisjoint(passage.words):
        return mine == "exactly"
    is_limit = theirs in ("low", "high") or given.text.endswith("up to ", 0, place.figure.start)
    is_alone = sum(comparable(mention.figure, other) for other in passage.figures) == 1
    return is_limit and is_alone and not passage.text.endswith("to ", 0, mention.figure.start)
