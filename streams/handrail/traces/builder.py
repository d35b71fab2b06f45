"""Builds a trace by hand, one node at a time and in any order."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from handrail.core.canonical import canonical
from handrail.core.limits import ID_CHARACTERS, NAME_CHARACTERS
from handrail.core.wording import quoted
from handrail.traces import limits
from handrail.traces.graph import NodeKind, Trace, TraceError, TraceNode, in_causal_order


class TraceBuilder:
    """Each method returns the builder. Mistakes raise TraceError."""

    def __init__(self, name: str | None = None, *, guardrail: str | None = None) -> None:
        self._name, self._guardrail = name, guardrail
        self._nodes: dict[str, TraceNode] = {}

    def source(self, id: str, text: str, *, label: str | None = None) -> Self:
        """Add a prompt or a trusted document."""
        return self._add(TraceNode(id, NodeKind.SOURCE, label or id, text))

    def handoff(
        self,
        id: str,
        text: str,
        *,
        parents: Sequence[str],
        label: str | None = None,
        claims: Mapping[str, str] | None = None,
    ) -> Self:
        """Add an agent's words. `claims` maps a parent to the part of the text that it gave."""
        node = TraceNode(
            id, NodeKind.HANDOFF, label or id, text, _ids(parents), (), dict(claims or {})
        )
        return self._add(node)

    def tool(
        self,
        id: str,
        tool: str,
        input: Mapping[str, Any],
        output: str | None,
        *,
        parents: Sequence[str],
        is_error: bool = False,
    ) -> Self:
        """Add a call that ran. Its output is evidence for the nodes that follow it."""
        arguments = canonical(dict(input), limits.SESSION)
        return self._add(
            TraceNode(
                id, NodeKind.TOOL, tool, output, _ids(parents), input=arguments, is_error=is_error
            )
        )

    def build(self) -> Trace:
        return Trace(in_causal_order(self._nodes), self._name, self._guardrail)

    def _add(self, node: TraceNode) -> Self:
        if mistake := self._mistake_in(node):
            raise TraceError(f"node {quoted(node.id)}: {mistake}")
        self._nodes[node.id] = node
        return self

    def _mistake_in(self, node: TraceNode) -> str | None:
        if len(self._nodes) >= limits.NODES:
            return f"a trace may have at most {limits.NODES:,} nodes"
        if not node.id.strip() or len(node.id) > ID_CHARACTERS:
            return f"an ID must have 1 to {ID_CHARACTERS} characters"
        if node.id in self._nodes:
            return "this ID is a duplicate"
        if len(node.label) > NAME_CHARACTERS:
            return f"a label may have at most {NAME_CHARACTERS} characters"
        parents = set(node.parents)
        if len(parents) < len(node.parents):
            return "it names one parent twice"
        for parent, part in node.claims.items():
            if parent not in parents:
                return f"its claims name {quoted(parent)}, which is not one of its parents"
            if not part.strip():
                return f"its claim for {quoted(parent)} is blank"
        return None


def _ids(parents: Sequence[str]) -> tuple[str, ...]:
    return (parents,) if isinstance(parents, str) else tuple(parents)
