"""The order in which a trace's spans began and ended, whatever their order in the file."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from handrail.traces.graph import cycle
from handrail.traces.spans import TraceSpan

Moment = tuple[str, bool]
"""A span's ID, and whether this is its end."""


class SpanTree:
    """A span whose parent is absent is a root."""

    def __init__(self, spans: Mapping[str, TraceSpan]) -> None:
        self.spans = spans
        self.children: dict[str | None, list[str]] = {}
        for span in spans.values():
            parent = span.parent if span.parent in spans else None
            self.children.setdefault(parent, []).append(span.id)
        self.downwards: list[str] = []
        """Depth first, so that a span's descendants come right after it."""
        stack = list(self.children.get(None, ()))
        while stack:
            self.downwards.append(stack.pop())
            stack += self.children.get(self.downwards[-1], ())
        self._position = {id: position for position, id in enumerate(self.downwards)}
        if unreached := spans.keys() - self._position.keys():
            raise cycle("spans", self._loop_above(min(unreached)))
        self._size: dict[str, int] = {}
        for id in reversed(self.downwards):
            self._size[id] = 1 + sum(self._size[child] for child in self.children.get(id, ()))

    def is_below(self, id: str, ancestor: str) -> bool:
        return 0 < self._position[id] - self._position[ancestor] < self._size[ancestor]

    def links_of(self, span: TraceSpan) -> list[str]:
        """The spans that it follows, other than those that the tree already ties it to."""
        return [
            link
            for link in span.links
            if link in self.spans
            and not (self.is_below(link, span.id) or self.is_below(span.id, link))
        ]

    def moments(self, inner: set[str], ranks: Mapping[str, int]) -> Iterator[Moment]:
        """Every start and end.

        Where times do not say, `inner` spans end within their parents, and lower `ranks` go first.
        """
        sorter: TopologicalSorter[Moment] = TopologicalSorter()
        for id, span in self.spans.items():
            sorter.add((id, True), (id, False))
            if parent := self.spans.get(span.parent or ""):
                timed = parent.end and span.end
                within = span.end <= parent.end if timed else id in inner
                sorter.add((id, False), (parent.id, not within))
                if within:
                    sorter.add((parent.id, True), (id, True))
            sorter.add((id, False), *((link, True) for link in self.links_of(span)))
        try:
            sorter.prepare()
        except CycleError as error:
            ids = list(dict.fromkeys(id for id, _ in error.args[1]))
            raise cycle("spans", [*ids, ids[0]]) from None
        ready: list[tuple[int, bool, int, str]] = []
        while sorter.is_active():
            for id, ends in sorter.get_ready():
                span = self.spans[id]
                time = max(span.start, span.end) if ends else span.start
                heappush(ready, (time, not ends, ranks[id], id))
            _, starts, _, id = heappop(ready)
            yield id, not starts
            sorter.done((id, not starts))

    def _loop_above(self, id: str) -> list[str]:
        path: dict[str, int] = {}
        while id not in path:
            path[id] = len(path)
            id = self.spans[id].parent or ""
        return [*list(path)[path[id] :], id]
