"""One session's state. It changes only in `evolve`, so its entries alone rebuild it.

The state is updated in place, since a copy for each event would cost more as the session grew.
"""

from collections.abc import Iterable

from handrail.core.calls import Calls, scope_of_call
from handrail.core.documents import Document, Kind
from handrail.core.entries import NO_HASH, Entry
from handrail.core.holds import Cause, Holds
from handrail.core.lineage import Lineage, Node
from handrail.core.policy import Policy, stored_policy
from handrail.core.tokens import Order, read_unverified
from handrail.core.verdicts import ACCEPTING, Reason, Verdict

JUDGING: Cause = ("judging",)
JUDGED: Cause = ("judged",)


class Session:
    __slots__ = (
        "_refused_since_freeze",
        "calls",
        "characters",
        "closed",
        "freeze",
        "guardrails",
        "head",
        "holds",
        "id",
        "lineage",
        "policy",
        "seq",
        "stages",
        "time",
    )

    def __init__(self, session_id: str, entries: Iterable[Entry] = ()) -> None:
        self.id = session_id
        self.seq = 0
        """The next entry's number."""
        self.head = NO_HASH
        self.time = 0
        self.policy: Policy | None = None
        self.freeze: Entry | None = None
        """The entry that a reset must name, while the session is frozen."""
        self.closed = False
        self.stages = 0
        self.characters = 0
        self.guardrails: list[Document] = []
        self.lineage = Lineage()
        self.holds = Holds()
        self.calls = Calls()
        self._refused_since_freeze: list[Node] = []
        for entry in entries:
            self.evolve(entry)

    @property
    def guardrail(self) -> str | None:
        return "\n".join(document.text for document in self.guardrails) or None

    def waiting_for(self, cause: Cause) -> list[Node]:
        return [self.lineage.nodes[event_id] for event_id in self.holds.watching(cause)]

    def evolve(self, entry: Entry) -> None:
        header, content = entry.header, entry.content
        self.seq, self.head, self.time = header.seq + 1, entry.hash, header.time
        if self.policy is None or self.policy.digest != header.policy:
            self.policy = stored_policy(content.get("policy", ""))
        node = self.lineage.nodes.get(header.event_id)
        if node is None:
            node = self.lineage.nodes[header.event_id] = Node(entry)
            self._count(entry)
        else:
            node.last = entry
            self.holds.remove(header.event_id)
        if "analysis" in content:
            node.analysed = entry
        self.lineage.place(node)
        if header.verdict is Verdict.HOLD:
            self.holds.add(entry, _causes_of(node), self._awaited_by(node))
            return
        self.holds.decided(header.event_id)
        if header.tokens and header.type == "tool_call":
            self.calls.spend(scope_of_call(node.first), header.tokens)
        elif header.tokens:
            self.calls.seen_tokens.update(header.tokens)
        if header.verdict is Verdict.FREEZE:
            self.freeze = entry
            self.calls.unspent.clear()
        if header.verdict not in ACCEPTING:
            if self.freeze is not None:
                self._refused_since_freeze.append(node)
        elif header.would_reason != Reason.OVER_LIMIT:
            self._accept(node)

    def _awaited_by(self, node: Node) -> set[str]:
        """The parents that must all be decided before this event can be allowed."""
        header, nodes = node.last.header, self.lineage.nodes
        if header.reason != Reason.AWAITING_PARENT or "token" in node.first.content:
            return set()
        links = header.parents[:1] if header.type == "tool_result" else header.parents
        return {p.id for p in links if p.id not in nodes or p.id in self.holds.entries}

    def _count(self, first: Entry) -> None:
        content = first.content
        if "text" in content and "token" not in content:
            self.stages += 1
        text = content.get("text") or content.get("input") or content.get("output") or ""
        self.characters += len(text)

    def _accept(self, node: Node) -> None:
        header, content = node.last.header, node.first.content
        match header.type:
            case "tool_call":
                self.calls.accept(node)
                if header.reviewers:
                    self.calls.note(header.tool or "", approved=True)
                if header.verdict is Verdict.REUSE:
                    self.characters += len(node.last.content["result"])
                    self._end_call(node, node, node.last.content["result"])
            case "source":
                label = content.get("label") or header.event_id
                source = Document(header.event_id, Kind.SOURCE, label, content["text"])
                self.lineage.add_document(node, source)
                guardrail = content.get("guardrail", "")
                if guardrail.strip() and all(known.text != guardrail for known in self.guardrails):
                    self.guardrails.append(Document(header.event_id, Kind.SOURCE, label, guardrail))
            case "handoff":
                agent = header.agent_id or ""
                handoff = Document(header.event_id, Kind.HANDOFF, agent, content["text"])
                self.lineage.add_document(node, handoff)
            case "tool_start":
                self.lineage.nodes[header.call_id or ""].started = True
            case "tool_result" | "settle":
                call = self.lineage.nodes[header.call_id or ""]
                self._end_call(call, node, content.get("output") or node.last.content.get("output"))
            case "approval":
                token = read_unverified(content["token"])
                self.calls.keep(token)
                if token.action is Order.APPROVE:
                    self.calls.note(token.tool or "", approved=True)
            case "reset":
                self.freeze = None
                while self._refused_since_freeze:
                    self._refused_since_freeze.pop().discarded = True
            case "close":
                self.closed = True
                self.calls.unspent.clear()

    def _end_call(self, call: Node, ending: Node, output: str | None) -> None:
        call.result = ending
        header, tool = ending.last.header, call.first.header.tool or ""
        if header.is_error:
            self.calls.free_key(call)
        else:
            self.calls.note(tool, done=True)
        allowed = call.last.header
        result = Document(
            header.event_id,
            Kind.RESULT,
            tool,
            output or "",
            asked=call.first.input,
            side_effect=allowed.side_effect,
            is_error=header.is_error,
            approved=bool(allowed.reviewers),
        )
        self.lineage.add_document(ending, result, quotable=bool(output) and not header.not_evidence)


def _causes_of(node: Node) -> list[Cause]:
    header = node.last.header
    causes: list[Cause] = [("event", link.id) for link in header.parents]
    if header.reason == Reason.AWAITING_JUDGE:
        causes.append(JUDGING)
    elif header.reason == Reason.AWAITING_HANDOFF:
        causes.append(JUDGED)
    if header.type == "tool_call":
        causes.append(scope_of_call(node.first))
        if key := node.first.content.get("idempotency_key"):
            causes.append(("key", key))
    return causes
