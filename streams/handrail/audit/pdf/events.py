"""Each event with its decision, and what reviewers signed."""

from handrail.audit.drawing import caption
from handrail.audit.lineage import Graph, Node
from handrail.audit.pdf.graph import COLOURS
from handrail.audit.pdf.page_writer import BODY, FIXED, NOTE, RULE, PageWriter, TextStyle
from handrail.audit.verifying import moment
from handrail.core.findings import Finding, Span
from handrail.core.leases import Charge
from handrail.core.tokens import InvalidToken, read_unverified
from handrail.core.verdicts import Verdict
from handrail.core.wording import quoted
from handrail.printable import printable

_AROUND_CHARACTERS = 70
# These pieces are copied as they are stored, so that a damaged one can still be shown.
_CONTENT = {
    "label": "Label",
    "text": "Text",
    "guardrail": "Guardrail",
    "claims": "Claims",
    "input": "Input",
    "idempotency_key": "Idempotency key",
    "output": "Output",
    "result": "Reused result",
}


def write_event(writer: PageWriter, graph: Graph, node: Node, link: int) -> None:
    first, last = node.first.header, node.last.header
    writer.begin_item()
    writer.pdf.set_link(link, y=writer.y, page=writer.pdf.page)
    title = f"{last.verdict.upper()}  {node.id}: {caption(node)}"
    writer.write(printable(title), TextStyle(9.5, "bold", COLOURS[last.verdict]))
    writer.y += 1
    writer.field("Received", moment(first.time))
    if node.parents:
        writer.field("Follows", printable(", ".join(node.parents)))
    content = node.last.content | node.first.content
    for name, title in _CONTENT.items():
        if name in content:
            writer.field(title, content[name], bar=RULE)
    for hold in node.entries[:-1]:
        writer.field("Held", f"{moment(hold.header.time)}: {_words(hold.header.reason)}")
    _write_decision(writer, graph, node)
    writer.field(f"Entry {last.seq}", node.last.hash, FIXED)
    writer.rule()


def write_order(writer: PageWriter, node: Node, spent_by: Node | None) -> None:
    """An approval, a refusal, a reset, a freeze or a settlement."""
    header = node.last.header
    writer.begin_item()
    taken = header.verdict is not Verdict.BLOCK
    title = f"{node.id}: {caption(node)}" + ("" if taken else f", not valid ({header.reason})")
    writer.write(printable(title), TextStyle(9.5, "bold"))
    writer.field("Received", moment(node.first.header.time))
    if decision := node.decision:
        writer.field("Effect", printable(decision.message))
    if spent_by:
        writer.field("Used by", printable(f"{spent_by.id}: {caption(spent_by)}"))
        if arguments := spent_by.first.input:
            writer.field("With the input", arguments, bar=RULE)
    # What a token claims is shown only where the guard checked its signature.
    if taken and node.first.token:
        _write_token(writer, node.first.token)
    writer.rule()


def _write_token(writer: PageWriter, text: str) -> None:
    try:
        token = read_unverified(text)
    except InvalidToken:
        return
    writer.field("Valid until", moment(token.expires * 1000))
    writer.field("Reviewer's key", token.reviewer, FIXED)


def _write_decision(writer: PageWriter, graph: Graph, node: Node) -> None:
    header, decision = node.last.header, node.decision
    ruling = f"{header.verdict} ({_words(header.reason)})"
    if len(node.entries) > 1:
        ruling += f" at {moment(header.time)}"
    writer.field("Decision", printable(f"{ruling}: {decision.message}" if decision else ruling))
    if node.last.rule:
        writer.field("Rule", printable(node.last.rule))
    for charge in _charges(node):
        whose = f" for {charge.per}" if charge.per else ""
        past = ", approved past the limit" if charge.approved else ""
        text = f"{charge.amount} to {charge.budget}{whose}, whose limit is {charge.limit}{past}"
        writer.field("Charged", printable(text))
    if header.would_verdict:
        writer.field("Would have been", f"{header.would_verdict} ({header.would_reason})")
    if header.reviewers and node.type == "tool_call":
        writer.field("Reviewers", printable(", ".join(header.reviewers)))
    for finding in decision.findings if decision else ():
        _write_finding(writer, graph, finding)
    if decision and (recovery := decision.recovery):
        steps = (f"{number}. {step}" for number, step in enumerate(recovery.steps, 1))
        writer.field("Recovery", "\n".join(map(printable, steps)))


def _charges(node: Node) -> tuple[Charge, ...]:
    try:
        lease = node.last.lease if node.last.header.fence is not None else None
    except ValueError:
        # Only a damaged ledger gets here, and it must still be possible to hand one over.
        return ()
    return lease.charges if lease else ()


def _write_finding(writer: PageWriter, graph: Graph, finding: Finding) -> None:
    writer.field("Finding", printable(f"{finding.severity}, {finding.rule}: {finding.message}"))
    for title, span in (("Claim", finding.claim), ("Evidence", finding.evidence)):
        if span:
            writer.field(title, span.quote, BODY, bar=COLOURS[Verdict.FREEZE])
            where = f"from {quoted(span.event_id)}, characters {span.start + 1:,} to {span.end:,}"
            writer.write(printable(where + _surroundings(graph, span)), NOTE, 32.5)


def _surroundings(graph: Graph, span: Span) -> str:
    """A quotation may be a single figure, which says little without the words around it."""
    node = graph.nodes.get(span.event_id)
    text = (node.output if node else None) or ""
    if text[span.start : span.end] != span.quote or text == span.quote:
        return ""
    start, end = max(span.start - _AROUND_CHARACTERS, 0), span.end + _AROUND_CHARACTERS
    words = " ".join(text[start:end].split())
    return f": {'...' if start else ''}{words}{'...' if end < len(text) else ''}"


def _words(reason: str) -> str:
    return printable(reason.replace("_", " "))
