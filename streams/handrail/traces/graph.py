"""A finished run as a graph of sources, handoffs and tool calls."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from msgspec import Struct

from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError


class TraceError(HandrailError):
    """A trace that cannot be read. The message names the place."""


class SeveralTraces(TraceError):
    """The file holds more than one trace, and none was chosen."""

    def __init__(self, trace_ids: Sequence[str]) -> None:
        super().__init__(f"choose one of these {len(trace_ids):,} traces: {listed(trace_ids)}")
        self.trace_ids = tuple(trace_ids)


class NodeKind(StrEnum):
    SOURCE = "source"
    HANDOFF = "handoff"
    TOOL = "tool"


class TraceNode(Struct, frozen=True, omit_defaults=True):
    id: str
    kind: NodeKind
    label: str
    """A source's name, a handoff's agent or a call's tool."""
    text: str | None
    """For a tool, its result, or None if that was not recorded."""
    parents: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    """Earlier evidence that it may quote. Unlike a parent, this passes on no contamination."""
    claims: dict[str, str] = {}
    input: str = "{}"
    is_error: bool = False
    incomplete: bool = False
    """The model was shown more here than the trace records."""


class Trace(Struct, frozen=True):
    """What `read_trace`, `load_trace` and `TraceBuilder.build` give, and `check` takes."""

    nodes: tuple[TraceNode, ...]
    """Parents come first, and ties are ordered by ID."""
    name: str | None = None
    guardrail: str | None = None
    notes: tuple[str, ...] = ()
    """What the reader found missing."""
    side_effects: dict[str, bool] = {}
    """Whether a tool acts, for those that the trace says it of."""
    earlier_turns: tuple[str, ...] = ()
    """What a model said before the trace began. It is no evidence, and its own is not here."""


def in_causal_order(nodes: Mapping[str, TraceNode]) -> tuple[TraceNode, ...]:
    for node in nodes.values():
        for parent in node.parents:
            if parent not in nodes:
                raise TraceError(f"node {quoted(node.id)}: its parent {quoted(parent)} is unknown")
    sorter = TopologicalSorter({id: (*n.parents, *n.context) for id, n in nodes.items()})
    try:
        sorter.prepare()
    except CycleError as error:
        raise cycle("nodes", error.args[1]) from None
    ordered: list[TraceNode] = []
    ready: list[str] = []
    while sorter.is_active():
        for id in sorter.get_ready():
            heappush(ready, id)
        ordered.append(nodes[heappop(ready)])
        sorter.done(ordered[-1].id)
    return tuple(ordered)


def cycle(what: str, ids: Collection[str]) -> TraceError:
    shown = " -> ".join(quoted(id) for id in list(ids)[:8])
    return TraceError(f"these {what} form a cycle: {shown}{' -> ...' if len(ids) > 8 else ''}")


def listed(names: Sequence[str]) -> str:
    shown = [clipped(name, 80) for name in names[:10]]
    return ", ".join(shown + ["..."] * (len(names) > 10)) or "none"


def encodable(text: str) -> str:
    """An exporter that cuts a long attribute can leave half of a surrogate pair."""
    return clipped(text, len(text))
