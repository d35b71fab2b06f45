"""One session as a causal graph. It is drawn from headers alone, so redaction does not alter it."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct, field

from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.verdicts import ACCEPTING, Verdict
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.projections import State, state_after


class NotFound(HandrailError):
    """A session or an event that the ledger does not hold."""


class Node(Struct, eq=False):
    """One event, and every entry about it."""

    id: str
    entries: list[Entry] = field(default_factory=list)
    start: "Node | None" = None
    """For a call, the event by which a host claimed it, if one did."""
    ending: "Node | None" = None
    """For a call, the result or the settlement that ended it."""
    approvals: "list[Node]" = field(default_factory=list)
    """For a call, the reviewers' events whose tokens it spent."""
    discarded: bool = False
    """It was refused during a freeze, and the reset has set it aside."""

    @property
    def first(self) -> Entry:
        """The entry that holds the event's content."""
        return self.entries[0]

    @property
    def last(self) -> Entry:
        return self.entries[-1]

    @property
    def type(self) -> str:
        return self.first.header.type

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(link.id for link in self.first.header.parents)

    @property
    def decision(self) -> Decision | None:
        """The latest decision, or None if its content is redacted or damaged."""
        if not self.last.message:
            return None
        try:
            return decision_of(self.last)
        except ValueError:
            return None

    @property
    def output(self) -> str | None:
        """What a source or an agent said, or what a tool returned."""
        if self.type in ("source", "handoff"):
            return self.first.text
        if self.last.header.verdict is Verdict.REUSE:
            return self.last.result
        ending = self.ending or self
        return ending.first.output if ending.last.output is None else ending.last.output


class Graph:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = tuple(entries)
        arrived: dict[str, Node] = {}
        bringers: dict[str, Node] = {}
        refused: list[Node] = []
        for entry in self.entries:
            header = entry.header
            node = arrived.setdefault(header.event_id, Node(header.event_id))
            node.entries.append(entry)
            if header.frozen and header.verdict in (Verdict.BLOCK, Verdict.FREEZE):
                refused.append(node)
            while refused and not header.frozen:
                refused.pop().discarded = True
            if header.type == "tool_call":
                node.approvals += [bringers[token] for token in header.tokens if token in bringers]
            elif header.type == "approval":
                bringers.update(dict.fromkeys(header.tokens, node))
            elif header.verdict in ACCEPTING and (call := arrived.get(header.call_id or "")):
                if header.type == "tool_start":
                    call.start = node
                else:
                    call.ending = node
        self.nodes = {node.id: node for node in _parents_first(arrived)}
        """By event ID, with parents before their children and otherwise as they arrived."""

    @property
    def state(self) -> State:
        state: State = "open"
        for entry in self.entries:
            state = state_after(state, entry.header)
        return state

    def chain(self, event_id: str) -> list[Node]:
        """The event and all that it follows from, in causal order."""
        return self._reached(event_id, lambda node: node.parents)

    def descendants(self, event_id: str) -> list[Node]:
        """The event and all that follows from it, in causal order."""
        children: dict[str, list[str]] = {}
        for node in self.nodes.values():
            for parent_id in node.parents:
                children.setdefault(parent_id, []).append(node.id)
        return self._reached(event_id, lambda node: children.get(node.id, ()))

    def _reached(self, event_id: str, next_to: Callable[[Node], Iterable[str]]) -> list[Node]:
        if event_id not in self.nodes:
            raise NotFound(f"the session has no event {quoted(event_id)}")
        reached, ahead = {event_id}, [event_id]
        while ahead:
            found = {other for other in next_to(self.nodes[ahead.pop()]) if other in self.nodes}
            ahead += found - reached
            reached |= found
        return [node for node in self.nodes.values() if node.id in reached]


def _parents_first(nodes: dict[str, Node]) -> Iterator[Node]:
    # Chains outgrow the interpreter's stack, and refused events may name each other in a cycle.
    entered: set[str] = set()
    path: list[tuple[Node | None, Iterator[str]]] = [(None, iter(nodes))]
    while path:
        node, parents = path[-1]
        parent_id = next((p for p in parents if p in nodes and p not in entered), None)
        if parent_id is not None:
            entered.add(parent_id)
            path.append((nodes[parent_id], iter(nodes[parent_id].parents)))
            continue
        path.pop()
        if node is not None:
            yield node
