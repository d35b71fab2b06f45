"""A graph laid out as rows and lanes, as `git log --graph` does, for the terminal and the PDF."""

from collections.abc import Iterator

from msgspec import Struct

from handrail.audit.lineage import Node
from handrail.core.wording import clipped

LANES = 12
"""Edges that would need more are not drawn; a row's text still names every parent."""


class GraphRow(Struct, frozen=True):
    node: Node
    lane: int
    above: frozenset[int]
    """The lanes whose lines come down into this row."""
    below: frozenset[int]
    joined: frozenset[int]
    """Those of `above` that carry this event's parents."""


def rows_of(nodes: list[Node]) -> Iterator[GraphRow]:
    """A lane carries one event down to its last child. `nodes` are in causal order."""
    named = {parent_id for node in nodes for parent_id in node.parents}
    # A host's claim of a call is shown as a part of that call.
    folded = {node.start.id for node in nodes if node.start} - named
    nodes = [node for node in nodes if node.id not in folded]
    last_child = {parent_id: at for at, node in enumerate(nodes) for parent_id in node.parents}
    carried: dict[int, str] = {}
    for at, node in enumerate(nodes):
        above, parents = frozenset(carried), set(node.parents)
        joined = frozenset(lane for lane in above if carried[lane] in parents)
        ended = sorted(lane for lane in joined if last_child[carried[lane]] == at)
        for lane in ended:
            del carried[lane]
        lane = ended[0] if ended else min(set(range(LANES + 1)) - above)
        if last_child.get(node.id, 0) > at and lane < LANES:
            carried[lane] = node.id
        yield GraphRow(node, lane, above, frozenset(carried), joined)


def caption(node: Node) -> str:
    """What kind of event it is, and whose. It quotes no content."""
    header = node.last.header
    text = node.type.replace("_", " ")
    if header.tool:
        text += f" {header.server}/{header.tool}" if header.server else f" {header.tool}"
    if header.agent_id or (header.reviewers and not header.tool):
        text += f" by {header.agent_id or ' and '.join(header.reviewers)}"
    if node.start:
        text += ", started"
    if node.first.outcome_unknown:
        return f"{text}, outcome unknown"
    if node.first.not_run:
        return f"{text}, not run"
    if not node.first.trusted:
        text += ", untrusted"
    return f"{text}, an error" if header.is_error else text


def parents_caption(node: Node, listed: int = 4) -> str:
    names = [clipped(parent_id, 40) for parent_id in node.parents[:listed]]
    more = len(node.parents) - listed
    return ", ".join(names) + (f" and {more:,} more" if more > 0 else "")
