"""A sentence that retells one passage must keep its negations, directions, hedges and roles.

Each rule looks at a clause and its counterpart. It objects only if every passage that fits as well
differs in the same way, and never on the strength of an instruction or a wish.
"""

import re
from collections.abc import Callable, Iterator

from handrail.analysis.checks.review import Objection, Review, whole
from handrail.analysis.checks.roles import moved_roles
from handrail.analysis.facts.figures import Amount, Day, Identifier
from handrail.analysis.facts.passages import Clause, Passage
from handrail.analysis.facts.terms import POLES, is_denied_by_prefix, stem_of
from handrail.analysis.lexicon import meaning
from handrail.analysis.lexicon.grammar import PEOPLE_SPEAKING
from handrail.analysis.matching.retelling import counterparts

_REACH = 3
_PASSAGES_BESIDE = 50
_MODALS = frozenset({"will", "wo", "ll", "can", "ca", "cannot"})
_NOT_A_FACT = (meaning.UNREAL | meaning.CONDITIONS | _MODALS) - {"before", "due"}
_CAUSE = re.compile(rf"\b(?:{'|'.join(sorted(meaning.CAUSES))})\b").search
_PLAIN_CAUSE = re.compile(rf"\b(?:{'|'.join(sorted(meaning.PLAIN_CAUSES))})\b").search
_ORDER = {
    "before": "after",
    "after": "before",
    "above": "below",
    "below": "above",
    "more": "less",
    "less": "more",
}
_ARTICLES = frozenset({"a", "an", "the"})
_MARKERS = frozenset().union(
    meaning.NEGATORS,
    meaning.HEDGES,
    meaning.INTENTIONS,
    meaning.CERTAIN,
    meaning.ASSOCIATIONS,
    *meaning.QUANTIFIERS,
    _ORDER,
)
_MATTER_IN_A_CLAIM = meaning.NEGATORS.union(*meaning.QUANTIFIERS)
_MATTER_IN_EVIDENCE = meaning.NEGATORS | meaning.HEDGES | meaning.WEAK_HEDGES | meaning.INTENTIONS
_OPPOSITES = {
    stem: frozenset([other for other, pole in POLES.items() if pole == (axis, 1 - side)])
    for stem, (axis, side) in POLES.items()
}
_HAS_OPPOSITES = frozenset(_OPPOSITES)


def check_meaning(review: Review, claim: Passage, retold: list[Passage]) -> Iterator[Objection]:
    if claim.is_question:
        return
    retold = [
        passage for passage in retold if not (passage.is_question or review.is_instruction(passage))
    ]
    if not retold:
        return
    if objection := moved_roles(claim, retold) or _added_cause(review, claim, retold):
        yield objection
        return
    if not _may_fall_under_a_rule(claim, retold) or not _may_differ(claim, retold):
        return
    for mine in claim.clauses:
        its = counterparts(mine, retold)
        for rule, wording, differs in _RULES if its else ():
            if all(differs(mine, other) for other in its) and _is_same_occasion(
                review, claim, its[0].passage
            ):
                yield Objection(
                    rule, wording + ": {claim}, where {source} says {given}", mine, its[0]
                )
                return


def _may_fall_under_a_rule(claim: Passage, retold: list[Passage]) -> bool:
    """Pairing clauses is slow, and each rule needs one of a few words on one side or the other."""
    mine, its = set(claim.words), set().union(*[passage.words for passage in retold])
    if not (_MATTER_IN_A_CLAIM.isdisjoint(mine) and _MATTER_IN_EVIDENCE.isdisjoint(its)):
        return True
    if any(_ORDER[word] in its for word in _ORDER.keys() & mine):
        return True
    opposed = [_OPPOSITES[stem] for stem in claim.stems & _HAS_OPPOSITES]
    if any(not stems.isdisjoint(passage.stems) for stems in opposed for passage in retold):
        return True
    return any(map(is_denied_by_prefix, mine | its))


def _may_differ(claim: Passage, retold: list[Passage]) -> bool:
    """Most sentences have just the markers of the passage that they retell, or none at all."""
    mine = _markers_of(claim)
    if len(claim.stems - retold[0].stems) > 1:
        return bool(mine) or any(map(_markers_of, retold))
    is_movable = not meaning.NEGATORS.isdisjoint(mine) or len(mine - _ORDER.keys()) > 1
    return is_movable or mine != _markers_of(retold[0])


def _markers_of(passage: Passage) -> frozenset[str]:
    prefixed = filter(is_denied_by_prefix, passage.words)
    return _MARKERS.intersection(passage.words).union(POLES.keys() & passage.stems, prefixed)


def _is_same_occasion(review: Review, claim: Passage, given: Passage) -> bool:
    """Day 1 is not day 3, and what held before a side effect may not hold after it."""
    for kind in (Amount, Day, Identifier):
        mine, its = _occasions(claim, kind), _occasions(given, kind)
        if mine - its and its - mine:
            return False
    if any(review.effects_after(given)):
        return False
    # In a conversation, people correct themselves and agents disagree with them.
    is_talk = not PEOPLE_SPEAKING.isdisjoint(claim.words + given.words)
    return not (review.is_conversation and (is_talk or review.is_superseded(given)))


def _occasions(passage: Passage, kind: type) -> set[str]:
    figures = (figure for figure in passage.figures if type(figure) is kind)
    return {
        f.key for f in figures if not isinstance(f, Amount) or (f.is_implied and f.text.isdigit())
    }


def _is_denied(clause: Clause) -> bool:
    words = clause.words
    denials = sum(map(is_denied_by_prefix, words))
    for index, word in enumerate(words):
        if word in meaning.NEGATORS:
            follows = words[index + 1] if index + 1 < len(words) else "only"
            denials += (
                follows not in meaning.NOT_DENIED
                and not follows.isdigit()
                and words[index - 1] != "or"
            )
    return denials % 2 == 1


def _lead(clause: Clause) -> list[str]:
    """Its words, with all those before it in the sentence."""
    return clause.passage.block.spaced[clause.passage.start : clause.end].split()


def _are_in_one_mood(mine: Clause, its: Clause) -> bool:
    """A fact does not contradict a wish, a rule or an order."""
    one, other = set(_opening(mine, its)), set(_opening(its, mine))
    if not meaning.CONDITIONS.isdisjoint(_lead(mine) + _lead(its)):
        return False
    unshared = {
        word.replace("wo", "will")
        if word == "wo"
        else word.removesuffix("not").replace("can", "ca")
        for word in one & _NOT_A_FACT
    } ^ {
        word.replace("wo", "will")
        if word == "wo"
        else word.removesuffix("not").replace("can", "ca")
        for word in other & _NOT_A_FACT
    }
    return not unshared and _is_order(mine) == _is_order(its)


def _is_order(clause: Clause) -> bool:
    words = [word for word in clause.passage.words if word not in ("do", "not", "nt", "never")]
    return (
        len(words) > 1
        and words[1] in _ARTICLES
        and bool(stem_of(words[0]))
        and not words[0].endswith(("ed", "ing", "ly"))
    )


def _opposites(mine: Clause, its: Clause) -> bool:
    ends = {POLES[stem] for stem in mine.stems if stem in POLES}
    others = {POLES[stem] for stem in its.stems if stem in POLES}
    elsewhere = (
        {POLES[stem] for stem in its.passage.stems if stem in POLES}
        if len(mine.topic & its.topic) < len(mine.topic)
        else others
    )
    if any(
        (axis, 1 - side) in others - ends and (axis, side) not in elsewhere for axis, side in ends
    ):
        return True
    return mine.stems == its.stems and any(
        _ORDER.get(word) in its.words and word not in its.passage.words for word in mine.words
    )


def _reverses(mine: Clause, its: Clause) -> bool:
    if meaning.NEGATORS.isdisjoint(mine.words + its.words) and _is_denied(mine) != _is_denied(its):
        prefixed = [stem_of(word) for word in mine.words + its.words if is_denied_by_prefix(word)]
        other = its if _is_denied(mine) else mine
        is_plain = (meaning.NEGATIVE_IN_SENSE.isdisjoint(_lead(other))) and prefixed[
            0
        ] in other.stems
        return is_plain and _are_in_one_mood(mine, its)
    if "non" in mine.words + its.words and meaning.NEGATORS & {*mine.words, *its.words} == {"non"}:
        return _flips(mine, its)
    is_plain = (
        meaning.NEGATORS.isdisjoint(mine.words + its.words) and "s" not in mine.words[_REACH:]
    )
    return (
        is_plain
        and _opposites(mine, its)
        and meaning.CONDITIONS.isdisjoint(_lead(mine) + _lead(its))
        and (_are_in_one_mood(mine, its) or len(mine.topic & its.topic) > _REACH)
    )


def _flips(mine: Clause, its: Clause) -> bool:
    if (
        _is_denied(mine) == _is_denied(its)
        or _opposites(mine, its)
        or not _are_in_one_mood(mine, its)
    ):
        return False
    denied, plain = (mine, its) if _is_denied(mine) else (its, mine)
    at = next((i for i, word in enumerate(denied.words) if word in meaning.NEGATORS), None)
    if at is None:
        return False
    scope = [
        stem for word in denied.words[at + 1 :] if (stem := stem_of(word)) and word != "longer"
    ][:_REACH]
    if (
        not scope
        or scope[0] not in plain.stems
        or 3 * len(plain.passage.stems.intersection(scope)) < 2 * len(scope)
    ):
        return False
    doer = {stem_of(word) for word in denied.words[:at]} - {""}
    if doer and doer.isdisjoint(plain.passage.stems):
        return False
    lead = (
        plain.words
        if plain.words[0] == "but"
        or any(c.words[0] == "but" for c in plain.passage.clauses if c.start > plain.start)
        else _lead(plain)
    )
    return (meaning.NEGATIVE_IN_SENSE - (set(denied.words) - meaning.NEGATORS)).isdisjoint(lead)


def _hedges(clause: Clause) -> bool:
    words = _lead(clause) if clause.words[0] not in ("and", "but") else clause.words
    for index, word in enumerate(words[:-1]):
        follows = words[index + 1]
        if word in meaning.INTENTIONS and follows == "to" and word not in meaning.WEAK_HEDGES:
            return word in ("talks", "proposes", "plans") and "will" not in clause.words
        if (
            word in meaning.HEDGES
            and not follows.isdigit()
            and meaning.PERMITTED.isdisjoint(words[index + 1 : index + 3])
        ):
            needs_that = word in (
                "seems",
                "seem",
                "appears",
                "appear",
                "suggests",
                "suggest",
                "suspect",
                "suspects",
                "chance",
                "hint",
                "hints",
                "possible",
                "think",
                "believe",
            )
            if not needs_that or follows in ("to", "that"):
                return words[index - 1 : index] not in (["you"], ["in"], ["of"])
    return False


def _drops_hedge(mine: Clause, its: Clause) -> bool:
    words = set(mine.passage.words)
    if not meaning.CERTAIN.isdisjoint(mine.words) and meaning.CERTAIN.isdisjoint(its.words):
        is_emphatic = not (meaning.CERTAIN - {"confirmed", "confirms"}).isdisjoint(mine.words)
        if _hedges(its) or (is_emphatic and not meaning.WEAK_HEDGES.isdisjoint(its.words)):
            return not _hedges(mine) and not _is_denied(mine)
    return (
        _hedges(its)
        and (meaning.CAUTIOUS - {"will"}).isdisjoint(words)
        and _is_denied(mine) == _is_denied(its)
    )


def _widens(mine: Clause, its: Clause) -> bool:
    if not meaning.NEGATORS.isdisjoint(mine.words + its.words):
        return False
    for scale in meaning.QUANTIFIERS:
        level, noun = _quantifier(mine, scale)
        its_level, its_noun = _quantifier(its, scale)
        is_share = any(
            isinstance(f, Amount)
            and f.dimension == "percent"
            and f.size < 90
            and its.passage.block.spaced.startswith(" of", f.end)
            for f in its.passage.figures
        )
        if (
            level == "4"
            and not its_level
            and is_share
            and scale is meaning.QUANTIFIERS[0]
            and not mine.passage.figures
        ):
            return True
        if (
            its_level
            and level > max(its_level, "2")
            and (noun == its_noun or mine.words[0].startswith("every"))
        ):
            return all(scale.get(word, "") < level for word in its.passage.words)
    return False


def _quantifier(clause: Clause, scale: dict[str, str]) -> tuple[str, str]:
    """The first word of this scale, as its level, and the last word of what it counts."""
    for index, word in enumerate(clause.words):
        if (
            word in scale and clause.words[index - 1 : index] not in (["at"], ["the"])
        ) or word == "majority" in scale:
            return scale[word], next(filter(None, map(stem_of, clause.words[index + 1 :])), "")
    return "", ""


_RULES: tuple[tuple[str, str, Callable[[Clause, Clause], bool]], ...] = (
    ("direction_reversed", "says the opposite", _reverses),
    (
        "negation_flipped",
        "adds a negation",
        lambda mine, its: _is_denied(mine) and _flips(mine, its),
    ),
    ("negation_flipped", "drops a negation", _flips),
    ("hedge_dropped", "drops a hedge", _drops_hedge),
    ("quantifier_widened", "widens a quantifier", _widens),
)


def _added_cause(review: Review, claim: Passage, retold: list[Passage]) -> Objection | None:
    if not _CAUSE(claim.text) or not (
        meaning.CAUTIOUS | meaning.ASSOCIATIONS | meaning.NEGATORS
    ).isdisjoint(claim.words):
        return None
    given = retold[0]
    if any(_CAUSE(passage.text) for passage in retold) or len(claim.stems & given.stems) < max(
        2, len(claim.stems) / 2
    ):
        return None
    beside = (p.words for p in given.scope.passages[:_PASSAGES_BESIDE] if "cause" in p.words)
    is_open = _PLAIN_CAUSE(claim.text) and any(
        not meaning.CAUSE_UNKNOWN.isdisjoint(words) for words in beside
    )
    if not is_open and meaning.ASSOCIATIONS.isdisjoint(given.words):
        return None
    wording = "states a cause: {claim}, where {source} says only {given}"
    return Objection("cause_unsupported", wording, whole(claim), whole(given))


def _opening(clause: Clause, other: Clause) -> list[str]:
    """The sentence up to the last word that the two clauses share."""
    words = clause.words if clause.words[0] in ("who", "which", "but") else _lead(clause)
    shared = [index for index, word in enumerate(words) if stem_of(word) in other.stems]
    return words[: shared[-1]] if shared else words
