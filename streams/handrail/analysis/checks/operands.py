"""The sets of figures that belong together, and so may be combined."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from msgspec import Struct

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.matching import equal, is_money
from handrail.analysis.checks.subjects import passages_near, subject
from handrail.analysis.reading.figures import Form, Role
from handrail.analysis.reading.passages import Passage
from handrail.analysis.readings import Mention, Reading

_MEMBERS = 8
_FEW = 6
_LIST_PASSAGES = 24
_COLUMN_CELLS = 200
_SHORT_EVIDENCE = 16
_OPERAND_ROLES = (Role.STATED, Role.CASUAL, Role.YEAR)

Result = tuple[str, Decimal, tuple[Mention, ...]]
"""A dimension, a value in its base unit, and the operands."""


class Group(Struct, frozen=True):
    members: list[Mention]
    shown: bool = False
    """The claim itself gives them."""
    whole: bool = False
    """They count only all together, as a column does."""


def groups_for(claim: Claim, mention: Mention, has_rival: bool) -> Iterator[Group]:
    passage, reading = claim.passage, claim.handoff.reading
    own = supported(claim, mention, _row(reading, passage))
    yield Group(own[:_MEMBERS], shown=True)

    about = subject(mention)
    near = passages_near(claim, mention)
    # A claim about one row of a table is not explained by another row.
    named = [other for other in near if other.setting.name and about & other.setting.around]
    given: list[Mention] = []
    for other in (named or near)[:3]:
        source = claim.evidence.reading_of(other)
        yield Group(figures_in(_row(source, other) if source else [other])[:_MEMBERS])
        given += figures_in([other])
    yield from _if_few([*own, *given])
    if len(own) + len(given) > _FEW:
        yield from _if_few([m for m in (*own, *given) if is_money(m.figure)])

    before = reading.passages[max(0, claim.number - _LIST_PASSAGES) : claim.number + 4]
    listed = supported(claim, mention, before)
    yield from _if_few(listed)
    yield Group([m for m in listed if m.passage.setting.name == passage.setting.name], whole=True)
    for source in claim.evidence.about(passage.stems):
        if len(source.passages) <= _SHORT_EVIDENCE and len(source.records) <= 2:
            everything = figures_in(source.passages)
            yield from _if_few([*own, *everything])
            if not has_rival and len(own) + len(everything) > _FEW:
                yield from _if_few([m for m in everything if is_money(m.figure)])
        if len(source.passages) <= _SHORT_EVIDENCE and not has_rival:
            sentences = (figures_in([other]) for other in source.passages if other not in near)
            yield from (Group(figures) for figures in sentences if 0 < len(figures) < _FEW)
        for name in dict.fromkeys(other.setting.name for other in source.passages[:_LIST_PASSAGES]):
            if 1 < len(column := source.columns.get(name, [])) <= _COLUMN_CELLS:
                yield Group(column, whole=True)
                cells = [cell for cell in column if passage.stems & cell.passage.setting.around]
                yield from _if_few(cells if len(column) > 2 else column)


def _row(reading: Reading, passage: Passage) -> list[Passage]:
    record = passage.setting.record
    return reading.records[record][:_LIST_PASSAGES] if record >= 0 else [passage]


def _if_few(mentions: list[Mention]) -> Iterator[Group]:
    """Figures from several places are a group only while there are too few for coincidence."""
    distinct: list[Mention] = []
    for mention in mentions:
        if not any(other.figure.keys == mention.figure.keys for other in distinct):
            distinct.append(mention)
        if len(distinct) > _FEW:
            return
    yield Group(distinct)


def figures_in(passages: Iterable[Passage]) -> list[Mention]:
    return [
        Mention(passage, figure)
        for passage in passages
        for figure in passage.figures[:_MEMBERS]
        if (figure.role in _OPERAND_ROLES or figure.shape == "multiple")
        and figure.form is not Form.IDENTIFIER
        and figure.shape != "span"
        and not figure.echo
    ]


def supported(claim: Claim, mention: Mention, passages: list[Passage]) -> list[Mention]:
    """The handoff's other figures here that the evidence gives, or that follow from it."""
    derived = claim.handoff.derived[-_MEMBERS:]
    return [
        other
        for other in figures_in(passages)[-_LIST_PASSAGES:]
        if other.figure is not mention.figure
        and (other.figure in derived or is_given(claim, other))
    ]


def is_given(claim: Claim, mention: Mention) -> bool:
    return any(
        not given.figure.echo and equal(mention, given)
        for key in mention.figure.keys
        for given in claim.evidence.mentions(key)
    )
