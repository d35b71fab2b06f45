"""A sentence that has the words of a passage must not change who does what."""

from handrail.analysis.checks.review import Objection, whole
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import stem_of
from handrail.analysis.lexicon.grammar import IRREGULAR, MUTUAL_WORDS

_ROLE_REACH = 3
_ARTICLES = frozenset({"a", "an", "the"})
_PIVOTS = frozenset({*IRREGULAR, "because", "than"})
_VERB_ENDINGS = frozenset({"ed", "es", "ys", "ns", "ts"})


def moved_roles(claim: Passage, retold: list[Passage]) -> Objection | None:
    """The same words, with those on the two sides of a verb or of "to" changed over."""
    given = retold[0]
    if len(claim.stems ^ given.stems) > len(claim.stems) // 3 or len(claim.stems) < _ROLE_REACH:
        return None
    mine, its = ([word for word in p.words if word not in _ARTICLES] for p in (claim, given))
    if not (_swaps_ends(mine, its) or _swaps_sides(mine, its)):
        return None
    if any(
        _swaps_sides(mine, [w for w in p.words if w not in _ARTICLES]) is None
        and p.stems >= claim.stems
        for p in retold[1:]
    ):
        return None
    wording = "changes who does what: {claim}, where {source} says {given}"
    return Objection("roles_swapped", wording, whole(claim), whole(given))


def _swaps_ends(mine: list[str], its: list[str]) -> bool:
    def ends(words: list[str]) -> list[list[str]]:
        marks = [
            i
            for i, word in enumerate(words)
            if word == "from" or (word in ("to", "into") and "from" in words[:i])
        ]
        return [words[i + 1 : i + 2] for i in marks]

    found = ends(mine) if "from" in mine else []
    return (
        len(found) == 2
        and found[0] != found[1]
        and found == ends(its)[::-1]
        and "".join(found[0]).isalpha()
    )


def _swaps_sides(mine: list[str], its: list[str]) -> bool | None:
    for index, pivot in enumerate(mine[1:-1], 1):
        is_pivot = pivot in _PIVOTS or pivot[-2:] in _VERB_ENDINGS
        if not is_pivot or pivot in MUTUAL_WORDS or its.count(pivot) != 1:
            continue
        at = its.index(pivot)
        step = 2 if pivot == "than" else 1
        left, right = _stems(mine[: index + 1 - step])[-1:], _stems(mine[index + 1 :])[:1]
        its_left, its_right = (
            _stems(its[: at + 1 - step])[-_ROLE_REACH:],
            _stems(its[at + 1 :])[:_ROLE_REACH],
        )
        if (
            not (left and right and at and at + 1 < len(its))
            or left[0] in its_left
            or right[0] in its_right
        ):
            continue
        frame = [word for word in (mine[index - 1], mine[index + 1]) if not stem_of(word)]
        its_frame = [word for word in (its[at - 1], its[at + 1]) if not stem_of(word)]
        if (
            left[0] in its_right
            and right[0] in its_left
            and frame == its_frame
            and not {"and", "or", "with"} & {*frame}
        ):
            return True
    return None


def _stems(words: list[str]) -> list[str]:
    return list(filter(None, map(stem_of, words)))
