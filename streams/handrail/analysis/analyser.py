"""Answers the fold's questions about language, keeping an index of each recent session."""

from collections.abc import Sequence
from itertools import zip_longest

from cachetools import LRUCache

from handrail.analysis.corpus import Corpus
from handrail.core.analysis import Analysis, AnalysisRequest, CheckGrounds, CheckHandoff
from handrail.core.documents import Document
from handrail.core.findings_limits import within_limits

VERSION = "2"
"""Recorded with each analysis. Raise it in a release whose findings differ from the last one's."""

_CACHED_CHARACTERS = 4_000_000
_CHARACTERS_A_SESSION = 2_000


class SessionIndex:
    """The detector's index of one session's documents."""

    def __init__(self) -> None:
        self.documents: list[Document] = []
        self.characters = _CHARACTERS_A_SESSION
        self._corpus = Corpus()

    def extend(self, documents: Sequence[Document]) -> None:
        for document in documents:
            self._corpus.add(document)
            self.documents.append(document)
            self.characters += len(document.text)

    def answer(self, check: CheckHandoff | CheckGrounds) -> Analysis:
        try:
            return self._answer(check)
        except MemoryError:
            raise
        except Exception as error:
            failure = f"a built-in rule failed with {type(error).__name__}; please report it"
            return Analysis(VERSION, failure=failure)

    def _answer(self, check: CheckHandoff | CheckGrounds) -> Analysis:
        if isinstance(check, CheckHandoff):
            return Analysis(
                VERSION, within_limits(self._corpus.check(check.handoff, check.context))
            )
        for position, ((value, evidence), name) in enumerate(
            zip_longest(check.values, check.names)
        ):
            if not self._corpus.grounds(value, evidence, name or ""):
                return Analysis(VERSION, ungrounded=position)
        return Analysis(VERSION)


class Analyser:
    """The analyser as a plain call, for `fold.step`. It is not safe to share between threads."""

    def __init__(self) -> None:
        self._indexes: LRUCache[str, SessionIndex] = LRUCache(
            # The largest session still fits, and then has the cache to itself.
            _CACHED_CHARACTERS,
            lambda index: min(index.characters, _CACHED_CHARACTERS),
        )

    def __call__(self, request: AnalysisRequest) -> Analysis:
        index = self._indexes.pop(request.session_id, None)
        if index is None or not _continues(index.documents, request.documents):
            index = SessionIndex()
        index.extend(request.documents[len(index.documents) :])
        analysis = index.answer(request.check)
        if analysis.failure is None:
            self._indexes[request.session_id] = index
        return analysis


def _continues(known: Sequence[Document], documents: Sequence[Document]) -> bool:
    """A session that was rebuilt has new objects, and may have gone another way."""
    count = len(known)
    return count <= len(documents) and (not count or known[-1] is documents[count - 1])
