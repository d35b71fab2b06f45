"""The report, section by section. It is made from the JSON export, so it can disclose no more."""

from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version

from handrail.audit.drawing import caption
from handrail.audit.exports import Export, disclosed
from handrail.audit.lineage import Graph, Node
from handrail.audit.pdf.events import write_event, write_order
from handrail.audit.pdf.graph import COLOURS, draw_graph
from handrail.audit.pdf.paper import BOTTOM, FIXED, LEFT, NOTE, RULE, WIDTH, Paper, Style
from handrail.audit.verifying import Verification, moment
from handrail.core.policy import Policy
from handrail.core.verdicts import Verdict
from handrail.printable import printable

ATTACHMENT = "export.json"

_ORDERS = ("approval", "reset", "freeze", "settle")
_REFUSALS_LISTED = 10


def render(export: Export, verification: Verification) -> bytes:
    graph = Graph(export.ledger())
    chain = list(graph.nodes.values()) if export.event_id is None else graph.chain(export.event_id)
    shown = disclosed(chain)
    nodes = [node for node in graph.nodes.values() if node.id in shown]
    paper = Paper()
    links = {node.id: paper.pdf.add_link() for node in nodes}
    _title(paper, export, verification)
    _summary(paper, graph, nodes)
    paper.heading("Lineage")
    paper.write("Each event stands below the events that it follows, joined to them.", NOTE)
    draw_graph(paper, nodes, links)
    _approvals(paper, nodes)
    paper.heading("Decisions")
    for node in nodes:
        write_event(paper, graph, node, links[node.id])
    _policies(paper, graph)
    _verification(paper, export, verification)
    _footers(paper, export)
    paper.pdf.set_title(printable(f"Handrail audit report: {export.session_id}"))
    paper.pdf.set_creator(f"Handrail {version('handrail')}")
    paper.pdf.embed_file(
        bytes=export.encode(), basename=ATTACHMENT, mime_type="application/json", compress=True
    )
    return bytes(paper.pdf.output())


def _title(paper: Paper, export: Export, verification: Verification) -> None:
    paper.write("Audit report", Style(20, "bold"))
    paper.y += 2
    paper.field("Session", printable(export.session_id), Style(face="bold"))
    scope = "The whole session"
    if export.event_id is not None:
        scope = f"The event {export.event_id} and all that led to it, with results and approvals"
    paper.field("Covers", printable(scope))
    if export.redacted:
        paper.field("Redacted", "Texts, inputs, outputs, messages and findings are left out")
    paper.field("Exported", export.exported_at[:19].replace("T", " ") + " UTC")
    result, verdict = "NOT VERIFIED: the record has been changed or damaged", Verdict.BLOCK
    if verification.ok and verification.signed >= verification.entries:
        result, verdict = (
            "VERIFIED: the hashes hold, and a signed checkpoint covers them",
            Verdict.ALLOW,
        )
    elif verification.ok:
        unsigned = (
            "the latest entries are not signed"
            if verification.signed
            else "no signature was checked"
        )
        result, verdict = f"VERIFIED: the hashes hold; {unsigned}", Verdict.HOLD
    paper.y += 2
    paper.write(result, Style(11, "bold", COLOURS[verdict]), bar=COLOURS[verdict])


def _summary(paper: Paper, graph: Graph, nodes: list[Node]) -> None:
    paper.heading("Summary")
    headers = [node.last.header for node in nodes]
    times = [entry.header.time for node in nodes for entry in node.entries]
    paper.field("Period", f"{moment(min(times))} to {moment(max(times))}")
    verdicts = Counter(header.verdict for header in headers)
    tally = ", ".join(f"{verdicts[each]:,} {each}" for each in Verdict if verdicts[each])
    paper.field("Events", f"{len(nodes):,}: {tally}")
    paper.field("Session's state", graph.state)
    paper.field("Agents", _listed(header.agent_id for header in headers))
    paper.field("Tools asked for", _listed(header.tool for header in headers))
    allowed = (each for each in headers if each.verdict is Verdict.ALLOW)
    paper.field("Side effects", _listed(each.tool for each in allowed if each.side_effect))
    orders = (header for header in headers if header.type in _ORDERS)
    paper.field("Reviewers", _listed(name for header in orders for name in header.reviewers))
    refused = [n for n in nodes if n.last.header.verdict in (Verdict.FREEZE, Verdict.BLOCK)]
    for node in refused[:_REFUSALS_LISTED]:
        header, decision = node.last.header, node.decision
        why = decision.message if decision else header.reason
        title = "Froze the session" if header.verdict is Verdict.FREEZE else "Blocked"
        paper.field(title, printable(f"{node.id} ({caption(node)}): {why}"))
    if len(refused) > _REFUSALS_LISTED:
        paper.field("", f"and {len(refused) - _REFUSALS_LISTED:,} more, under Decisions")


def _approvals(paper: Paper, nodes: list[Node]) -> None:
    paper.heading("Approvals and reviewers' orders")
    spenders = {approval.id: node for node in nodes for approval in node.approvals}
    orders = [node for node in nodes if node.type in _ORDERS]
    for node in orders:
        write_order(paper, node, spenders.get(node.id))
    if not orders:
        paper.write("No reviewer acted on these events.")


def _policies(paper: Paper, graph: Graph) -> None:
    paper.heading("Policy")
    in_force = None
    for entry in graph.entries:
        if entry.header.policy != in_force:
            in_force = entry.header.policy
            paper.field(f"From entry {entry.header.seq}", in_force, FIXED)
            if text := entry.content.get("policy"):
                paper.field("", text.strip("\n"), FIXED, bar=RULE)
            elif in_force == Policy().digest:
                paper.field("", "The empty policy: handoffs are checked, and no tool may run.")


def _verification(paper: Paper, export: Export, verification: Verification) -> None:
    paper.heading("Verification")
    paper.field("Result", "Verified" if verification.ok else "Failed")
    for fault in verification.faults:
        paper.field("Fault", printable(str(fault)), Style(colour=COLOURS[Verdict.BLOCK]))
    paper.field("Entries checked", f"{verification.entries:,}, the whole session")
    paper.field("Latest hash", export.entries[-1].hash, FIXED)
    if verification.checkpoint:
        paper.field("Signed", f"{verification.signed:,} entries: {verification.checkpoint}")
    if export.proof:
        paper.field("Checkpoint", export.proof.checkpoint.strip(), FIXED, bar=RULE)
    for what in verification.unchecked:
        paper.field("Not checked", what[0].upper() + what[1:])
    command = f"handrail verify {ATTACHMENT}" + (" --public-key KEY" if export.proof else "")
    paper.field(
        "To check it",
        "These pages are not signed, and say only what their maker found. The record itself is "
        f"attached to this PDF. Save it as {ATTACHMENT}, and run:",
    )
    paper.field("", command, FIXED)
    escapes = "Invisible characters are written as escapes, such as \\u200b."
    if paper.undrawn:
        escapes += (
            f" So are {len(paper.undrawn):,} different characters for which no font was installed."
        )
    paper.field("Characters", f"{escapes} The attachment has every text exactly.")


def _footers(paper: Paper, export: Export) -> None:
    pdf, y = paper.pdf, BOTTOM + 7
    for number in range(1, pdf.pages_count + 1):
        pdf.page = number
        # fpdf2 takes it that the page still has the font that it last set.
        pdf.current_font_is_set_on_page = False
        paper.label(f"Handrail audit report: {export.session_id}", NOTE, LEFT, y, WIDTH - 35)
        page = f"Page {number} of {pdf.pages_count}"
        paper.place(page, NOTE, LEFT + WIDTH - paper.width(page, NOTE), y)


def _listed(names: Iterable[str | None]) -> str:
    counts = Counter(name for name in names if name)
    return printable(", ".join(f"{name} ({count:,})" for name, count in counts.items())) or "None"
