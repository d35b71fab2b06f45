"""Whether a claimed figure has taken the place of the closest one in the evidence."""

import re

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.excuses import is_ratio
from handrail.analysis.checks.matching import comparable, is_slip
from handrail.analysis.checks.subjects import Rival, subject, word_before
from handrail.analysis.reading.figures import Figure, Form, Role
from handrail.analysis.reading.words import Stems, stem, stems_of, words_of
from handrail.analysis.readings import Mention

_DIGIT = re.compile(r"[0-9]")
_POWERS_APART = 3


def replaces(mention: Mention, rival: Rival) -> bool:
    """Whether the two figures are plainly about the same thing."""
    figure = mention.figure
    if rival.repeated:
        return False
    given = rival.mention.figure
    is_percent = any(sense.dimension == "percent" for sense in figure.senses)
    if is_percent and abs(given.face) > 100 and not comparable(figure, given):
        return False
    if _is_far_off(figure, given) and not rival.counts_same:
        return False
    key = rival.mention.passage.setting.named
    if key and not comparable(figure, given) and key.isdisjoint(mention.passage.stems):
        return False
    if figure.shape == "span":
        same_place = word_before(mention) == word_before(rival.mention)
        return same_place and rival.shared >= 2 and comparable(figure, rival.mention.figure)
    if figure.shape == "fraction":
        return rival.shared >= 2
    if figure.role is Role.NAME and not rival.mention.passage.setting.name:
        return word_before(mention) == word_before(rival.mention)
    if figure.role is Role.ORDINAL:
        same_lead = stem(word_before(mention)) == stem(word_before(rival.mention)) != ""
        return (rival.counts_same or same_lead) and rival.shared >= 2
    if figure.role is Role.CASUAL:
        same_kind = comparable(figure, rival.mention.figure)
        same_noun = rival.counts_same or (len(key) > 1 and key <= subject(mention))
        return same_kind and same_noun and (figure.face != 1 or rival.shared >= 3)
    alike = len(mention.passage.stems & rival.mention.passage.stems)
    if figure.shape == "weekday":
        # A story names many days, so the sentences must be nearly the same, or both say "since".
        same_lead = word_before(mention) == word_before(rival.mention) != "on"
        mine = subject(mention)
        if rival.shared >= 3 or (mine and mine == subject(rival.mention)):
            return True
        return alike >= (1 if same_lead else max(2, 0.4 * len(mention.passage.stems)))
    if figure.form is Form.IDENTIFIER and figure.shape != "q" and _same_series(mention, rival):
        return True
    return rival.counts_same or rival.shared >= (2 if is_ratio(figure) else 1)


def _same_series(mention: Mention, rival: Rival) -> bool:
    """Whether two identifiers differ in their digits alone, as KT-200 and KT-220 do."""
    mine, theirs = (_DIGIT.sub("0", each.figure.keys[0]) for each in (mention, rival.mention))
    return mine == theirs and mine.count("0") > 1


def is_plain_rival(mention: Mention, rival: Rival) -> bool:
    """Whether the claim says so nearly what the evidence says that no working can excuse it."""
    if _digits(mention.figure) == _digits(rival.mention.figure):
        return True
    if is_slip(mention.figure, rival.mention.figure):
        return True
    mine, key = subject(mention), rival.mention.passage.setting.named
    if key and key == mention.passage.setting.named | _label(mention):
        return True
    return rival.counts_same or (bool(mine) and 2 * rival.shared > len(mine))


def _label(mention: Mention) -> Stems:
    """The stems before the colon of "Total: $42.99"."""
    label, colon, _ = mention.passage.text[: mention.figure.start].rpartition(":")
    return stems_of(words_of(label) if colon else ())


def _digits(figure: Figure) -> tuple[int, ...]:
    return figure.face.normalize().as_tuple().digits


def _is_far_off(figure: Figure, given: Figure) -> bool:
    """Whether two amounts have neither their size nor their digits in common."""
    if not (figure.senses and given.senses and figure.face and given.face):
        return False
    apart = abs(figure.face.adjusted() - given.face.adjusted())
    return apart > _POWERS_APART and _digits(figure) != _digits(given)


def is_outdated(claim: Claim, mention: Mention, rival: Rival) -> bool:
    """After "7 errors", a later result may say "no issues", which gives no 0 to match."""
    is_none = mention.figure.form is Form.AMOUNT and not mention.figure.face
    latest = claim.evidence.recent[0]
    return is_none and claim.evidence.reading_of(rival.mention.passage) is not latest


def is_only_candidate(claim: Claim, mention: Mention, given: Mention) -> bool:
    """With no subject in common, a rival is worth quoting only from a brief text or a like one."""
    if not comparable(mention.figure, given.figure) and mention.figure.face != given.figure.face:
        return False
    reading = claim.evidence.reading_of(given.passage)
    is_all = len(claim.evidence.recent) == 1 and reading is not None and len(reading.passages) <= 2
    return is_all or (
        given.passage in claim.aligned[:1] and not _is_far_off(mention.figure, given.figure)
    )
