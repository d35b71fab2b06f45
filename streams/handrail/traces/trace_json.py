"""Trace JSON: a chain of stages or events (1.0), or a graph of nodes (1.1)."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from handrail.core.wording import quoted
from handrail.traces import limits
from handrail.traces.builder import TraceBuilder
from handrail.traces.graph import Trace, TraceError
from handrail.traces.shapes import shaped

LISTS = ("stages", "events", "nodes")
_VERSIONS = {"stages": "1.0", "events": "1.0", "nodes": "1.1"}


class _Stage(Struct):
    text: str
    id: str | None = None
    label: str | None = None


class _TraceEvent(Struct, rename="camel"):
    sequence: Annotated[int, Meta(ge=0)]
    type: Literal["source", "handoff"]
    agent_id: str
    content: str
    agent_name: str | None = None


class _Node(Struct, rename="camel"):
    id: str
    text: str
    # Required, or a misspelling would turn an agent's words into a trusted source.
    parent_ids: list[str]
    label: str | None = None
    inherited_claims: dict[str, str] | None = None


class _File(Struct, rename="camel"):
    run_name: str | None = None
    guardrail: str | None = None
    stages: list[_Stage] | None = None
    events: list[_TraceEvent] | None = None
    nodes: list[_Node] | None = None


def read_trace_json(document: dict[str, Any]) -> Trace:
    name = _list_in(document)
    if name == "events" and isinstance(document[name], list):
        document = document | {name: list(map(_with_whole_sequence, document[name]))}
    file = shaped(document, _File)
    nodes = file.nodes or _chain(file.stages or _stages(file.events or ()))
    if len(nodes) < 2:
        raise TraceError(f'"{name}" needs at least two entries: a source and a handoff')
    builder = TraceBuilder(file.run_name, guardrail=file.guardrail)
    for index, node in enumerate(nodes):
        label = (node.label or "").strip()
        try:
            if node.parent_ids or node.inherited_claims:
                claims = node.inherited_claims
                builder.handoff(
                    node.id, node.text, parents=node.parent_ids, label=label, claims=claims
                )
            else:
                builder.source(node.id, node.text, label=label)
        except TraceError as error:
            raise error if file.events else TraceError(f"{name}[{index}], {error}") from None
    return builder.build()


def _with_whole_sequence(event: Any) -> Any:
    # Data frames write 2 as 2.0.
    number = event.get("sequence") if isinstance(event, dict) else None
    return event | {"sequence": float(number)} if isinstance(number, Decimal) else event


def _list_in(document: dict[str, Any]) -> str:
    name, *others = (name for name in LISTS if document.get(name) is not None)
    if others:
        raise TraceError(f'a trace has "{name}" or "{others[0]}", never both')
    version = document.get("schemaVersion")
    if str("1.0" if version is None else version) != _VERSIONS[name]:
        found = "none" if version is None else quoted(str(version), 20)
        raise TraceError(f'"{name}" needs "schemaVersion": "{_VERSIONS[name]}" (found {found})')
    if isinstance(document[name], list) and (count := len(document[name])) > limits.NODES:
        raise TraceError(f'"{name}" has {count:,} entries, over the limit of {limits.NODES:,}')
    return name


def _stages(events: Sequence[_TraceEvent]) -> list[_Stage]:
    ordered = sorted(events, key=lambda event: event.sequence)
    for earlier, later in pairwise(ordered):
        if earlier.sequence == later.sequence:
            raise TraceError(f"events: the sequence {later.sequence} is a duplicate")
    taken = {event.agent_id for event in events}
    turns: Counter[str] = Counter()
    stages = []
    for event in ordered:
        if (event.type == "source") != (event is ordered[0]):
            raise TraceError(
                f"events, sequence {event.sequence}: the first event, and no other, is the source"
            )
        id = agent = event.agent_id
        turns[agent] += 1
        if turns[agent] > 1:
            while (id := f"{agent[:120]}-{turns[agent]}") in taken:
                turns[agent] += 1
            taken.add(id)
        stages.append(_Stage(event.content, id, event.agent_name or agent))
    return stages


def _chain(stages: Sequence[_Stage]) -> list[_Node]:
    taken = {stage.id for stage in stages}
    nodes: list[_Node] = []
    for number, stage in enumerate(stages, 1):
        id = stage.id or f"stage-{number}"
        while not stage.id and id in taken:
            id += "+"
        nodes.append(_Node(id, stage.text, [nodes[-1].id] if nodes else [], stage.label))
    return nodes
