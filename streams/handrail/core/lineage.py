"""A session's causal graph, and the evidence that lies behind each event in it."""

from handrail.core.documents import Document, Kind
from handrail.core.entries import Ending, Entry
from handrail.core.verdicts import ACCEPTING


class EventState:
    """One event."""

    __slots__ = (
        "analysed",
        "budgets_passed",
        "discarded",
        "ending",
        "evidence",
        "first",
        "held_since",
        "last",
        "output",
        "preceding",
        "queued",
        "result",
        "stage",
        "started",
        "texts",
    )

    def __init__(self, entry: Entry, preceding: int) -> None:
        self.first = entry
        """The entry that holds the event's content."""
        self.last = entry
        self.analysed: Entry | None = None
        """The latest entry that holds an analysis of the event."""
        self.evidence = 0
        """A bit for each source and result at or behind this event."""
        self.texts: tuple[int, ...] = ()
        """The nearest documents: its own, or else its parents'."""
        self.stage: EventState | None = None
        """The nearest allowed source or handoff behind it."""
        self.preceding = preceding
        """If it names no parents, the session's evidence when it arrived."""
        self.held_since = entry.header.time
        """When its hold took its present reason."""
        self.discarded = False
        # The rest is for calls.
        self.started: str | None = None
        """The ID of the `tool_start` that was allowed."""
        self.ending: Ending | None = None
        self.output: str | None = None
        self.result: EventState | None = None
        """The event that ended it for good."""
        self.queued = False
        """Whether it has ever waited for another call with its key."""
        self.budgets_passed: tuple[str, ...] = ()

    @property
    def accepted(self) -> bool:
        return self.last.header.verdict in ACCEPTING

    @property
    def is_stage(self) -> bool:
        return (
            self.last.header.type in ("source", "handoff")
            and self.accepted
            and self.first.text is not None
        )


class Lineage:
    __slots__ = ("documents", "evidence", "grounds", "last_stage", "leaves", "nodes", "results_of")

    def __init__(self) -> None:
        self.nodes: dict[str, EventState] = {}
        self.leaves: dict[str, None] = {}
        """The allowed events that no allowed event follows yet."""
        self.documents: list[Document] = []
        self.evidence = 0
        self.grounds = 0
        """The evidence that may ground an argument: what is trusted and is no error."""
        self.results_of: dict[str, int] = {}
        """For each tool, its part of `grounds`."""
        self.last_stage: EventState | None = None

    def add(self, first: Entry) -> EventState:
        header = first.header
        follows_all = header.parents and header.call_id is None and not first.names_parents
        node = self.nodes[header.event_id] = EventState(first, self.evidence if follows_all else 0)
        return node

    def behind(self, parents: tuple[str, ...]) -> tuple[int, tuple[int, ...]]:
        """The evidence behind these parents, and their nearest documents."""
        evidence = 0
        texts: dict[int, None] = {}
        for parent_id in parents:
            if parent := self.nodes.get(parent_id):
                # To follow a call is to follow what it returned.
                nearest = parent.result or parent
                evidence |= parent.evidence | nearest.evidence
                for number in nearest.texts:
                    texts[number] = None
        return evidence, tuple(texts)

    def stage_behind(self, parents: tuple[str, ...]) -> EventState | None:
        latest = None
        for parent_id in parents:
            if parent := self.nodes.get(parent_id):
                stage = parent if parent.is_stage else parent.stage
                if stage and (latest is None or stage.last.header.seq > latest.last.header.seq):
                    latest = stage
        return latest

    def place(self, node: EventState) -> None:
        """Note what lies behind an event. An approval may follow one that is still held."""
        header = node.last.header
        parents = tuple([link.id for link in header.parents])
        evidence, node.texts = self.behind(parents)
        node.evidence = evidence | node.preceding
        node.stage = self.stage_behind(parents)
        if header.verdict in ACCEPTING and header.type != "tool_start":
            for parent_id in parents:
                self.leaves.pop(parent_id, None)
            self.leaves[header.event_id] = None

    def add_document(self, node: EventState, document: Document, *, quotable: bool = True) -> None:
        number = len(self.documents)
        self.documents.append(document)
        if not quotable:
            return
        node.texts = (number,)
        if document.kind is not Kind.HANDOFF:
            node.evidence |= 1 << number
            self.evidence |= 1 << number
            if document.trusted and not document.is_error:
                self.grounds |= 1 << number
                if document.kind is Kind.RESULT:
                    tool = document.label
                    self.results_of[tool] = self.results_of.get(tool, 0) | 1 << number
        if document.kind is not Kind.RESULT:
            self.last_stage = node
