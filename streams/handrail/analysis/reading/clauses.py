"""The clauses of a passage. A negation, a hedge or a figure's subject reaches no further."""

import re

from msgspec import Struct

from handrail.analysis.lexicon.grammar import CLAUSE_OPENERS
from handrail.analysis.reading.words import Stems, any_of, stems_of, words_of

_AS = r"(?<!such )(?=as (?:the )?[a-z]{3,}+ [a-z]{3})(?!as (?:well|much|many|long|soon|part) )"
_BREAK = re.compile(rf"[,;](?![0-9])| (?:-+ |(?=\([a-z]{{3}})|(?={any_of(CLAUSE_OPENERS)} )|{_AS})")


class Clause(Struct, frozen=True, gc=False):
    start: int
    end: int
    words: list[str]
    stems: Stems


def clauses_of(text: str) -> list[Clause]:
    clauses = []
    start = 0
    for end, following in [*(cut.span() for cut in _BREAK.finditer(text)), (len(text), 0)]:
        if words := words_of(text[start:end]):
            clauses.append(Clause(start + (text[start] == " "), end, words, stems_of(words)))
        start = following
    return clauses
