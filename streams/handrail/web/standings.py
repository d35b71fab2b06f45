"""How each event of a session stands: sound, broken, downstream of a break, held or refused."""

from enum import StrEnum

from handrail.audit.lineage import Graph, Node
from handrail.core.verdicts import ACCEPTING, Reason, Verdict

ORDERS = frozenset({"approval", "reset", "freeze", "settle", "erase"})
"""The types of the events that reviewers sign."""


class Standing(StrEnum):
    VERIFIED = "verified"
    FIRST_BREAK = "first_break"
    BREAK = "break"
    CONTAMINATED = "contaminated"
    HELD = "held"
    REFUSED = "refused"
    UNCHECKED = "unchecked"


def standings_in(graph: Graph) -> dict[str, Standing]:
    nodes = graph.nodes
    standings = {event_id: _own_standing(node) for event_id, node in nodes.items()}
    breaks = [event_id for event_id in nodes if standings[event_id] is Standing.BREAK]
    children: dict[str, list[str]] = {}
    for event_id, node in nodes.items():
        # A reviewer's order may name the break that it is about, and takes nothing from it.
        if node.type not in ORDERS:
            for link in node.last.header.parents:
                children.setdefault(link.id, []).append(event_id)
    reached = list(breaks)
    for event_id in reached:
        for child in children.pop(event_id, ()):
            if standings[child] not in (Standing.BREAK, Standing.CONTAMINATED):
                standings[child] = Standing.CONTAMINATED
                reached.append(child)
    # A handoff that was sent back to its agent stopped nothing, and so is never the first break.
    if stopping := [nodes[event_id] for event_id in breaks if not _was_sent_back(nodes[event_id])]:
        # After a reset, the first break is the first of those that still count.
        first = min(stopping, key=lambda node: (node.discarded, node.last.header.seq))
        standings[first.id] = Standing.FIRST_BREAK
    return standings


def repairs_in(graph: Graph) -> dict[str, str]:
    """For each handoff that was sent back, the agent's next one that was allowed."""
    repairs: dict[str, str] = {}
    unrepaired: dict[str | None, list[str]] = {}
    for entry in graph.entries:
        header = entry.header
        if header.type != "handoff":
            continue
        if header.verdict is Verdict.BLOCK and header.reason == Reason.DRIFT:
            unrepaired.setdefault(header.agent_id, []).append(header.event_id)
        elif header.verdict is Verdict.FREEZE:
            unrepaired.pop(header.agent_id, None)
        elif header.verdict is Verdict.ALLOW:
            repairs |= dict.fromkeys(unrepaired.pop(header.agent_id, ()), header.event_id)
    return repairs


def _was_sent_back(node: Node) -> bool:
    return node.last.header.verdict is Verdict.BLOCK


def _own_standing(node: Node) -> Standing:
    header = node.last.header
    if header.reason != Reason.DRY_RUN and Reason.DRIFT in (header.reason, header.would_reason):
        return Standing.BREAK
    if header.verdict is Verdict.HOLD:
        return Standing.HELD
    refused = header.verdict not in ACCEPTING or header.would_verdict is Verdict.BLOCK
    return Standing.REFUSED if refused else Standing.VERIFIED
