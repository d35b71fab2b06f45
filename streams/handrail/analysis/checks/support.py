"""The ways in which the evidence may give a claimed figure, short of arithmetic."""

import re
from decimal import Decimal
from itertools import chain

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.deeds import has_effect, succeeded
from handrail.analysis.checks.matching import approximates, comparable, equal
from handrail.analysis.checks.subjects import counted, neighbours, subject, word_before
from handrail.analysis.lexicon.calendar import ZONES
from handrail.analysis.reading.figures import Form, Role, key_of
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import stems_of, words_of
from handrail.analysis.readings import Mention, size_class

_PARTS = re.compile(r"[a-z]+|[0-9]+")
_TERM = re.compile(r"[a-z][a-z.-]*[0-9]{1,3}[a-z-]*|[0-9]{1,4}[a-z]{1,4}")
_BEFORE_HOURS = ("at", "to", "from", "until", "till", "by", "around", "before", "after")
_SLASHED = re.compile(r"(?<![0-9])([0-9]{1,2})/([0-9]{1,2})(?![0-9])")
_ENDINGS = ("ends in ", "ending in ", "ending ")
_NEARBY = tuple(map(Decimal, ("1", "0.97", "1.09")))
_NEAR_AMOUNTS = 16
_FEW_PASSAGES = 8


def places_of(claim: Claim, mention: Mention) -> list[Mention]:
    """Where the evidence gives this very figure."""
    keys = mention.figure.keys
    if mention.figure.senses and mention.figure.senses[0].dimension == "percent":
        keys += (key_of(mention.figure.face / 100),)
    found = claim.evidence.mentions(keys[0])
    if len(keys) > 1:
        found = list(dict.fromkeys(chain(found, *map(claim.evidence.mentions, keys[1:]))))
    if len(found) >= _FEW_PASSAGES:
        # A look-up is cut short, so a common number may have more places.
        listed = {given.figure for given in found}
        found += (m for m in neighbours(claim, mention) if m.figure not in listed)
    places = [given for given in found if not given.figure.echo and equal(mention, given)]
    # A 5 in "step 5" or "A-5" vouches for no $5.
    if mention.figure.senses and mention.figure.senses[0].dimension:
        return [place for place in places if _may_measure(mention, place)]
    return places


def places_in(passages: list[Passage], mention: Mention) -> list[Mention]:
    """Where these passages state the figure in the very same way."""
    figure = mention.figure
    return [
        given
        for passage in passages
        for other in passage.figures
        if other.keys == figure.keys
        and other.senses == figure.senses
        and not other.echo
        and equal(mention, given := Mention(passage, other))
    ]


def _may_measure(mention: Mention, place: Mention) -> bool:
    given = place.figure
    if given.senses[0].dimension or len(given.senses) > 1:
        return True
    is_related = bool(place.passage.setting.name or subject(mention) & subject(place))
    if given.role in (Role.IMPLIED, Role.LABEL, Role.NAME, Role.ORDINAL):
        is_time = mention.figure.senses[0].dimension == "time"
        return is_time and is_related and given.role is not Role.LABEL
    # Nor does the 5 of "5 witnesses".
    return is_related or not counted(place)


def is_echoed(claim: Claim, mention: Mention) -> bool:
    found = (given for key in mention.figure.keys for given in claim.evidence.mentions(key))
    return any(given.figure.echo for given in found)


def was_acted_on(claim: Claim, mention: Mention) -> bool:
    """A look-up that echoes $27 shows nothing. A refund that ran with $27 did refund $27."""
    for key in mention.figure.keys:
        for given in claim.evidence.mentions(key):
            if given.figure.echo and equal(mention, given):
                action = claim.handoff.context.actions.get(given.passage.original.document.label)
                if action and has_effect(action) and succeeded(claim, action):
                    return True
    return False


def is_rounded(claim: Claim, mention: Mention) -> bool:
    figure = mention.figure
    if figure.form is not Form.AMOUNT:
        return False
    for given in neighbours(claim, mention):
        if not given.figure.echo and approximates(mention, given) and _may_round(mention, given):
            return True
    values = (figure.face, *(sense.value for sense in figure.senses))
    sizes = dict.fromkeys(size_class(value * factor) for value in values for factor in _NEARBY)
    # With no word in common, only an amount of the same kind and nearly the same size will do.
    return any(
        comparable(figure, given.figure)
        and approximates(mention, given)
        and (
            len(reading.passages) <= _FEW_PASSAGES or abs(figure.face) >= 1000 or given.figure.step
        )
        for reading in claim.evidence.about(claim.passage.stems)
        for size in sizes
        for given in reading.by_size.get(size, ())[:_NEAR_AMOUNTS]
    )


def _may_round(mention: Mention, given: Mention) -> bool:
    if comparable(mention.figure, given.figure) or given.passage.setting.name:
        return True
    return len(given.figure.senses) > 1 or not subject(mention).isdisjoint(subject(given))


def is_respelled(claim: Claim, mention: Mention) -> bool:
    """Whether the evidence gives the figure in pieces, or in a form that was read otherwise."""
    figure, evidence = mention.figure, claim.evidence
    written = claim.passage.text[figure.start : figure.end]
    if written.isdigit() and claim.passage.text.endswith(_ENDINGS, 0, figure.start):
        others = claim.aligned + claim.record
        return any(word.endswith(written) for other in others for word in other.words)
    if figure.form is Form.DATE:
        return figure.shape != "weekday" and _date_in_pieces(claim, mention)
    if figure.form is Form.TIME:
        return _in_other_zone(claim, mention) or any(
            given.passage in claim.aligned
            and not given.figure.senses[0].dimension
            and word_before(given) in _BEFORE_HOURS
            for given in evidence.mentions(key_of(figure.face // 60 % 12 or Decimal(12)))
            if given.figure.senses and not figure.face % 60
        )
    if figure.form is Form.AMOUNT:
        return (
            _is_short_date(claim, mention)
            or any(not given.figure.echo for given in evidence.mentions(f"id:{written}"))
            or (figure.role is Role.ORDINAL and bool(evidence.mentions(f"day:{figure.face}")))
        )
    if figure.shape in ("email", "url") or is_echoed(claim, mention):
        return False
    parts = _PARTS.findall(written.removeprefix("v") if figure.shape == "version" else written)
    spaced = f" {' '.join(parts)} "
    holders = evidence.holding(stems_of([*words_of(written)[:2], *parts[:2]]))
    return any(
        spaced in f" {' '.join(_PARTS.findall(passage.text))} " for passage in holders
    ) or any(
        spaced in f" {' '.join(_PARTS.findall(passage.setting.name.lower()))} "
        for passage in holders
    )


def _is_short_date(claim: Claim, mention: Mention) -> bool:
    """Whether the number is half of a "12/1" that the evidence gives as a date."""
    start = mention.figure.start
    for pair in _SLASHED.finditer(claim.passage.text, max(0, start - 3), start + 6):
        one, other = map(int, pair.groups())
        if any(map(claim.evidence.mentions, (f"date:-{one}-{other}", f"date:-{other}-{one}"))):
            return True
    return False


def _date_parts(mention: Mention) -> list[str]:
    return mention.figure.keys[0].removeprefix("date:").split("-")


def _date_in_pieces(claim: Claim, mention: Mention) -> bool:
    year, month, day = _date_parts(mention)
    evidence = claim.evidence
    if year and not evidence.mentions(key_of(Decimal(year))):
        return False
    if lacks_only_year(claim, mention):
        return True
    if not day:
        return False
    slashed = re.compile(rf"(?<![0-9])(?:0?{month}/0?{day}|0?{day}/0?{month})(?![0-9/])")
    if any(slashed.search(passage.text) for passage in evidence.holding({day, day.zfill(2)})):
        return True
    ranks = [m for m in evidence.mentions(key_of(Decimal(day))) if m.figure.role is Role.ORDINAL]
    return bool(ranks and evidence.mentions(f"date:-{month}-"))


def lacks_only_year(claim: Claim, mention: Mention) -> bool:
    if mention.figure.form is not Form.DATE or mention.figure.shape == "weekday":
        return False
    _, month, day = _date_parts(mention)
    dates = claim.evidence.mentions(f"date:-{month}-{day}")
    return any(not given.figure.echo and not _date_parts(given)[0] for given in dates)


def _in_other_zone(claim: Claim, mention: Mention) -> bool:
    zones = ZONES.intersection(claim.passage.words)
    return bool(zones) and any(
        given.figure.form is Form.TIME
        and not (given.figure.face - mention.figure.face) % 30
        and zones - (theirs := ZONES.intersection(given.passage.words))
        and (theirs or given.passage.text.endswith("z"))
        for given in neighbours(claim, mention)
    )


def is_term(mention: Mention) -> bool:
    """Whether an identifier may be common knowledge, as "COVID-19", "Q3" and "crates.io" are."""
    written = mention.passage.text[mention.figure.start : mention.figure.end]
    is_site = mention.figure.shape == "url" and "/" not in written and "www." not in written
    return is_site or mention.figure.shape == "q" or bool(_TERM.fullmatch(written))
