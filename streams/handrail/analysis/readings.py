"""One document, read once and indexed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import chain, combinations, filterfalse

from msgspec import Struct

from handrail.analysis.lexicon.meaning import BAD_ENDINGS, STATUS_KEYS, SUCCESS_KEYS
from handrail.analysis.reading.echoes import Echoes
from handrail.analysis.reading.figures import Figure, Key, Role
from handrail.analysis.reading.layout import passages_of
from handrail.analysis.reading.passages import PROSE, Passage
from handrail.analysis.reading.words import Stems, stems_of
from handrail.core.documents import Document
from handrail.core.findings import Span

SHORT_DOCUMENT = 48
"""Up to this many passages, comparing with each is quicker than an index."""
_POSTINGS = 48
_CANDIDATES = 16
_INITIALS = 8
_DOTTED = re.compile(r"(?:[A-Z]\.){2,6}")
_OPENING = re.compile(r"[A-Z][A-Za-z]{3}")
_CAPITALISED_RUN = re.compile(r"[A-Z][a-z.]*+(?:(?: of| and| for| the|'s)*+[ -]?[A-Z][a-z.]*+)++")


class Mention(Struct, frozen=True, eq=False, gc=False):
    """A figure where it stands."""

    passage: Passage
    figure: Figure

    @property
    def span(self) -> Span:
        return self.passage.span(self.figure.start, self.figure.end)


def wording_of(passage: Passage) -> str:
    """Equal for two passages that say the same thing in the same setting."""
    setting = passage.setting
    if setting is PROSE:
        return passage.cased
    unit = f"{setting.unit} {setting.scale} {setting.record == passage.start}"
    return "\n".join((passage.cased, setting.name, setting.lead, unit, *sorted(setting.around)))


def size_class(value: Decimal) -> tuple[int, int]:
    return value.adjusted(), value.as_tuple().digits[0]


class Reading:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.passages = passages_of(document)
        self.echoes = Echoes(document.asked) if document.asked else None
        if self.echoes:
            self.passages = list(filterfalse(self.echoes.repeats_sentence, self.passages))

    @cached_property
    def stems(self) -> Stems:
        return frozenset().union(*[passage.stems for passage in self.passages])

    @cached_property
    def mentions(self) -> dict[Key, list[Mention]]:
        found: dict[Key, list[Mention]] = {}
        for passage in self.passages:
            for figure in passage.figures:
                mention = Mention(passage, figure)
                keys = figure.keys + figure.implies
                for key in dict.fromkeys(keys) if len(keys) > 1 else keys:
                    found.setdefault(key, []).append(mention)
        return found

    @cached_property
    def by_size(self) -> dict[tuple[int, int], list[Mention]]:
        """The amounts, by power of ten and first digit."""
        found = defaultdict(list)
        for mention in self._amounts():
            values = (mention.figure.face, *(sense.value for sense in mention.figure.senses))
            for size in dict.fromkeys(map(size_class, values)):
                found[size].append(mention)
        return dict(found)

    @cached_property
    def columns(self) -> dict[str, list[Mention]]:
        """The amounts under each key or column heading."""
        found = defaultdict(list)
        for mention in self._amounts():
            if name := mention.passage.setting.name:
                found[name].append(mention)
        return dict(found)

    @cached_property
    def records(self) -> dict[int, list[Passage]]:
        """The passages of each table row or JSON object."""
        found = defaultdict(list)
        for passage in self.passages:
            found[passage.setting.record].append(passage)
        return dict(found)

    @cached_property
    def postings(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for number, passage in enumerate(self.passages):
            for stem in passage.stems:
                found[stem].append(number)
        return dict(found)

    @cached_property
    def flags(self) -> dict[str, list[Passage]]:
        """The fields that say yes or no, by the stems that could name them."""
        found = defaultdict(list)
        for passage in self.passages:
            if passage.setting.name and passage.truth is not None:
                for stem in stems_of(chain(*passage.setting.namings)):
                    found[stem].append(passage)
        return dict(found)

    @cached_property
    def failure(self) -> Passage | None:
        """The field by which a record says that it failed, if none says otherwise."""
        statuses = [p for p in self.passages if p.setting.name in STATUS_KEYS | SUCCESS_KEYS]
        failed = [p for p in statuses if p.text in BAD_ENDINGS or p.truth is False]
        return failed[0] if failed and len(failed) == len(statuses) else None

    @cached_property
    def name_openings(self) -> frozenset[str]:
        """The first letters of its capitalised words, by which "Syrian" finds "Syria"."""
        return frozenset(word.lower() for p in self.passages for word in _OPENING.findall(p.cased))

    @cached_property
    def acronyms(self) -> frozenset[str]:
        """The initials of its runs of capitalised words."""
        found = set()
        for passage in self.passages:
            for run in _CAPITALISED_RUN.findall(passage.cased):
                capitals = "".join(filter(str.isupper, run)).lower()[:_INITIALS]
                found.add("".join(word[0] for word in run.lower().split()))
                found.update(capitals[a:b] for a, b in combinations(range(len(capitals) + 1), 2))
            found.update(
                dotted.replace(".", "").lower() for dotted in _DOTTED.findall(passage.cased)
            )
        return frozenset(word for word in found if len(word) > 1)

    def number_of(self, passage: Passage) -> int:
        return self._numbers[passage]

    @cached_property
    def _numbers(self) -> dict[Passage, int]:
        return {passage: number for number, passage in enumerate(self.passages)}

    def holding(self, stem: str) -> list[Passage]:
        """The last few passages with this stem."""
        return [self.passages[number] for number in self.postings.get(stem, ())[-_CANDIDATES:]]

    def candidates(self, stems: Stems) -> list[Passage]:
        """A bounded number of passages, among them those most like these stems."""
        if len(self.passages) <= SHORT_DOCUMENT:
            return self.passages
        lists = [self.postings[stem] for stem in sorted(stems & self.stems)]
        rare = [numbers for numbers in lists if len(numbers) <= _POSTINGS]
        common = [numbers[:_CANDIDATES] for numbers in lists if len(numbers) > _POSTINGS]
        counts = Counter(chain(*rare, *rare, *common))
        return [self.passages[number] for number, _ in sorted(counts.most_common(_CANDIDATES))]

    def _amounts(self) -> Iterator[Mention]:
        for passage in self.passages:
            for figure in passage.figures:
                if figure.senses and figure.role in (Role.STATED, Role.CASUAL) and not figure.echo:
                    yield Mention(passage, figure)
