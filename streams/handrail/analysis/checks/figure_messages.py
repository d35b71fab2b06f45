"""How an objection to a figure is worded."""

from handrail.analysis.checks.claims import Objection, shown, source_of
from handrail.analysis.checks.subjects import (
    subject_in_words,
)
from handrail.analysis.readings import Mention


def against(rule: str, mention: Mention, given: Mention) -> Objection:
    mine, theirs = mention.span, given.span
    if rule == "figure_overstated" or mine.quote == theirs.quote:
        said, other = _in_context(mention), _in_context(given)
    else:
        said, other = shown(mine), shown(theirs)
    says = f"says {said}{subject_in_words(mention)}; {source_of(given.passage)} says {other}"
    return Objection(rule, says, mine, theirs)


def _in_context(mention: Mention) -> str:
    """A figure with the two words on each side, which hold its bound or its period."""
    text, figure = mention.passage.text, mention.figure
    before = " ".join(text[: figure.start].split(" ")[-3:])
    after = " ".join(text[figure.end :].split(" ")[:3]).rstrip(".,;")
    return shown(mention.passage.span(figure.start - len(before), figure.end + len(after)))


def alone(rule: str, mention: Mention, remark: str) -> Objection:
    figure, figures = mention.figure, mention.passage.figures
    ends = (other.end for other in figures if other.bound == "high" and other.start > figure.start)
    span = (
        mention.passage.span(figure.start, next(ends, figure.end))
        if figure.bound == "low"
        else mention.span
    )
    return Objection(rule, f"says {shown(span)}{subject_in_words(mention)}, {remark}", span)
