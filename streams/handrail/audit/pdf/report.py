"""The report, section by section. It is made from the JSON export, so it can disclose no more."""

from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version

from handrail.audit.drawing import caption
from handrail.audit.exports import Export, disclosed
from handrail.audit.lineage import Graph, Node
from handrail.audit.pdf.events import write_event, write_order
from handrail.audit.pdf.graph import COLOURS, draw_graph
from handrail.audit.pdf.page_writer import (
    BOTTOM,
    FIXED,
    LEFT,
    NOTE,
    RULE,
    WIDTH,
    PageWriter,
    TextStyle,
)
from handrail.audit.verifying import Verification, moment
from handrail.core.policy import Policy
from handrail.core.verdicts import Verdict
from handrail.printable import printable

ATTACHMENT = "export.json"

_ORDERS = ("approval", "reset", "freeze", "settle", "erase")
_REFUSALS_LISTED = 10


def render(export: Export, verification: Verification) -> bytes:
    graph = Graph(export.ledger())
    chain = list(graph.nodes.values()) if export.event_id is None else graph.chain(export.event_id)
    shown = disclosed(chain)
    nodes = [node for node in graph.nodes.values() if node.id in shown]
    writer = PageWriter()
    links = {node.id: writer.pdf.add_link() for node in nodes}
    _title(writer, export, verification)
    _summary(writer, graph, nodes)
    writer.heading("Lineage")
    writer.write("Each event stands below the events that it follows, joined to them.", NOTE)
    draw_graph(writer, nodes, links)
    _approvals(writer, nodes)
    writer.heading("Decisions")
    for node in nodes:
        write_event(writer, graph, node, links[node.id])
    _policies(writer, graph)
    _verification(writer, export, verification)
    _footers(writer, export)
    writer.pdf.set_title(printable(f"Handrail audit report: {export.session_id}"))
    writer.pdf.set_creator(f"Handrail {version('handrail')}")
    writer.pdf.embed_file(
        bytes=export.encode(), basename=ATTACHMENT, mime_type="application/json", compress=True
    )
    return bytes(writer.pdf.output())


def _title(writer: PageWriter, export: Export, verification: Verification) -> None:
    writer.write("Audit report", TextStyle(20, "bold"))
    writer.y += 2
    writer.field("Session", printable(export.session_id), TextStyle(face="bold"))
    scope = "The whole session"
    if export.event_id is not None:
        scope = f"The event {export.event_id} and all that led to it, with results and approvals"
    writer.field("Covers", printable(scope))
    if export.redacted:
        writer.field("Redacted", "Texts, inputs, outputs, messages and findings are left out")
    if export.erased:
        who, when = printable(export.erased.by), moment(export.erased.at)
        writer.field("Erased", f"By {who} at {when}. Its content is gone, and its chain remains.")
    writer.field("Exported", export.exported_at[:19].replace("T", " ") + " UTC")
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
    writer.y += 2
    writer.write(result, TextStyle(11, "bold", COLOURS[verdict]), bar=COLOURS[verdict])


def _summary(writer: PageWriter, graph: Graph, nodes: list[Node]) -> None:
    writer.heading("Summary")
    headers = [node.last.header for node in nodes]
    times = [entry.header.time for node in nodes for entry in node.entries]
    writer.field("Period", f"{moment(min(times))} to {moment(max(times))}")
    verdicts = Counter(header.verdict for header in headers)
    tally = ", ".join(f"{verdicts[each]:,} {each}" for each in Verdict if verdicts[each])
    writer.field("Events", f"{len(nodes):,}: {tally}")
    writer.field("Session's state", graph.state)
    writer.field("Agents", _listed(header.agent_id for header in headers))
    writer.field("Tools asked for", _listed(header.tool for header in headers))
    allowed = (each for each in headers if each.verdict is Verdict.ALLOW)
    writer.field("Side effects", _listed(each.tool for each in allowed if each.side_effect))
    orders = (header for header in headers if header.type in _ORDERS)
    writer.field("Reviewers", _listed(name for header in orders for name in header.reviewers))
    refused = [n for n in nodes if n.last.header.verdict in (Verdict.FREEZE, Verdict.BLOCK)]
    for node in refused[:_REFUSALS_LISTED]:
        header, decision = node.last.header, node.decision
        why = decision.message if decision else header.reason
        title = "Froze the session" if header.verdict is Verdict.FREEZE else "Blocked"
        writer.field(title, printable(f"{node.id} ({caption(node)}): {why}"))
    if len(refused) > _REFUSALS_LISTED:
        writer.field("", f"and {len(refused) - _REFUSALS_LISTED:,} more, under Decisions")


def _approvals(writer: PageWriter, nodes: list[Node]) -> None:
    writer.heading("Approvals and reviewers' orders")
    spenders = {approval.id: node for node in nodes for approval in node.approvals}
    orders = [node for node in nodes if node.type in _ORDERS]
    for node in orders:
        write_order(writer, node, spenders.get(node.id))
    if not orders:
        writer.write("No reviewer acted on these events.")


def _policies(writer: PageWriter, graph: Graph) -> None:
    writer.heading("Policy")
    in_force = None
    for entry in graph.entries:
        if entry.header.policy != in_force:
            in_force = entry.header.policy
            writer.field(f"From entry {entry.header.seq}", in_force, FIXED)
            if text := entry.policy_text:
                writer.field("", text.strip("\n"), FIXED, bar=RULE)
            elif in_force == Policy().digest:
                writer.field("", "The empty policy: handoffs are checked, and no tool may run.")


def _verification(writer: PageWriter, export: Export, verification: Verification) -> None:
    writer.heading("Verification")
    writer.field("Result", "Verified" if verification.ok else "Failed")
    for fault in verification.faults:
        writer.field("Fault", printable(str(fault)), TextStyle(colour=COLOURS[Verdict.BLOCK]))
    writer.field("Entries checked", f"{verification.entries:,}, the whole session")
    writer.field("Latest hash", export.entries[-1].hash, FIXED)
    if verification.checkpoint:
        writer.field("Signed", f"{verification.signed:,} entries: {verification.checkpoint}")
    if export.proof:
        writer.field("Checkpoint", export.proof.checkpoint.strip(), FIXED, bar=RULE)
    for what in verification.unchecked:
        writer.field("Not checked", what[0].upper() + what[1:])
    command = f"handrail verify {ATTACHMENT}" + (" --public-key KEY" if export.proof else "")
    writer.field(
        "To check it",
        "These pages are not signed, and say only what their maker found. The record itself is "
        f"attached to this PDF. Save it as {ATTACHMENT}, and run:",
    )
    writer.field("", command, FIXED)
    escapes = "Invisible characters are written as escapes, such as \\u200b."
    if writer.undrawn:
        escapes += (
            f" So are {len(writer.undrawn):,} different characters for which no font was installed."
        )
    writer.field("Characters", f"{escapes} The attachment has every text exactly.")


def _footers(writer: PageWriter, export: Export) -> None:
    pdf, y = writer.pdf, BOTTOM + 7
    for number in range(1, pdf.pages_count + 1):
        pdf.page = number
        # fpdf2 takes it that the page still has the font that it last set.
        pdf.current_font_is_set_on_page = False
        writer.label(f"Handrail audit report: {export.session_id}", NOTE, LEFT, y, WIDTH - 35)
        page = f"Page {number} of {pdf.pages_count}"
        writer.place(page, NOTE, LEFT + WIDTH - writer.width(page, NOTE), y)


def _listed(names: Iterable[str | None]) -> str:
    counts = Counter(name for name in names if name)
    return printable(", ".join(f"{name} ({count:,})" for name, count in counts.items())) or "None"
