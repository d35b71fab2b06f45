"""handrail show."""

from typing import TYPE_CHECKING, Any

import click

from handrail.cli.ledger_options import (
    checkpoint_options,
    json_option,
    print_json,
    print_verification,
    source_options,
)
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.audit import Node
    from handrail.audit.drawing import GraphRow

# By whether a line leaves the cell upwards, downwards, to the left and to the right.
_JOINTS = {
    (True, True, True, True): "┼",
    (True, True, True, False): "┤",
    (True, True, False, True): "├",
    (True, False, True, True): "┴",
    (True, False, True, False): "╯",
    (True, False, False, True): "╰",
}


@click.command()
@click.argument("session_id", metavar="SESSION")
@click.option("--event", metavar="ID", help="Only this event, and all that led to it.")
@click.option("--from", "root", metavar="ID", help="Only this event, and all that follows from it.")
@click.option("--full", is_flag=True, help="Print texts whole, and name every event's parents.")
@checkpoint_options
@json_option
@source_options
def command(event: str | None, root: str | None, full: bool, as_json: bool, **options: Any) -> None:
    """Draw a session's lineage, with each decision.

    FILE is a ledger in JSON Lines, a JSON export, or an archive's folder or URL; without one, the
    session is read from the brokers. Exits 0 if the session verifies, and 1 if not.
    """
    from handrail.audit import history
    from handrail.audit.drawing import rows_of
    from handrail.audit.exports import erased_by, node_fields
    from handrail.audit.verifying import moment

    past = history(**options)
    nodes = list(past.nodes.values()) if event is None else past.chain(event)
    if root is not None:
        following = set(past.descendants(root))
        nodes = [node for node in nodes if node in following]
    erased = erased_by(past)
    if as_json:
        chain = [node_fields(node, past) for node in nodes]
        facts = {"verified": past.verification.ok, "nodeCount": len(chain), "chain": chain}
        print_json(facts | ({"erased": erased} if erased else {}))
    else:
        rows = list(rows_of(nodes))
        width = 1 + max((max(row.lane, *row.above, 0) for row in rows), default=0)
        for row in rows:
            _print_row(row, width, full)
        click.echo()
        if erased:
            click.echo(printable(f"Erased by {erased.by} at {moment(erased.at)}."))
        print_verification(past.verification)
    raise SystemExit(0 if past.verification.ok else 1)


def _print_row(row: "GraphRow", width: int, full: bool) -> None:
    from rich.text import Text

    from handrail.audit.drawing import caption, parents_caption
    from handrail.cli.terminal import VERDICT_STYLES, out

    node, header = row.node, row.node.last.header
    margin = "".join("│ " if lane in row.below else "  " for lane in range(width)) + " " * 7
    room = max(out.width - len(margin), 40)
    title = Text.assemble(
        (printable(node.id), "bold"),
        printable(f"  {caption(node)}"),
        (f"  [{printable(header.reason)}]", "dim"),
    )
    after = Text(printable(f"  after {parents_caption(node)}"), "dim")
    drawn = len(row.joined) == len(node.parents)
    if node.parents and (full or not drawn or title.cell_len + after.cell_len <= room):
        title += after
    # A line that the terminal broke would run through the graph.
    texts = [title, *(Text(*detail) for detail in _details(node, None if full else 2 * room))]
    lead = Text.assemble(
        _junction(row, width), (f"{header.verdict:<6} ", VERDICT_STYLES[header.verdict])
    )
    for line in (line for text in texts for line in text.wrap(out, room)):
        line.rstrip()
        out.print(lead + line)
        lead = Text(margin)


def _junction(row: "GraphRow", width: int) -> str:
    left, right = min({row.lane} | row.joined), max({row.lane} | row.joined)
    cells = []
    for lane in range(width):
        if lane == row.lane:
            cell = "●"
        elif lane in row.joined:
            cell = _JOINTS[True, lane in row.below, lane > left, lane < right]
        else:
            cell = "│" if lane in row.above else "─" if left < lane < right else " "
        cells.append(cell + ("─" if left <= lane < right else " "))
    return "".join(cells)


def _details(node: "Node", limit: int | None) -> list[tuple[str, str]]:
    from handrail.core.wording import clipped

    details = []
    said = node.first.input if node.type == "tool_call" else node.output
    if said and (label := node.first.label):
        said = f"{label}: {said}"
    if said and limit is None:
        details.append((printable(said, lines=True), ""))
    elif said and limit:
        start = " ".join(said.split(maxsplit=limit))[: limit + 1]
        details.append((clipped(printable(start), limit), ""))
    decision = node.decision
    if decision and (decision.reason != "accepted" or node.last.header.reviewers):
        details.append((printable(decision.message), "yellow"))
    for finding in decision.findings if decision else ():
        if not details or printable(finding.message) != details[-1][0]:
            details.append((printable(f"{finding.severity}: {finding.message}"), "yellow"))
    return details
