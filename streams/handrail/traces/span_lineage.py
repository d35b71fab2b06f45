"""Spans to lineage. A span's tree says who called whom, which is not who quoted whom.

Spans are visited as they began and ended. At its start a span follows what its input quotes, or
else what finished before it. At its end its output follows that, and all that its children gave.
"""

from collections.abc import Mapping
from itertools import islice

from handrail.core.limits import NAME_CHARACTERS
from handrail.core.wording import clipped, quoted
from handrail.traces import limits
from handrail.traces.authors import Authors, figures_in, key_of, without_figures
from handrail.traces.conventions import Attributes, Content, Work, as_tool, content_of, setting
from handrail.traces.graph import NodeKind, Trace, TraceError, TraceNode, in_causal_order
from handrail.traces.pieces import PieceRole
from handrail.traces.span_nodes import Nodes
from handrail.traces.span_order import SpanTree
from handrail.traces.span_quotes import Quotes
from handrail.traces.spans import TraceSpan
from handrail.traces.tool_messages import result_text

# Two wide steps in a row would otherwise give an edge for every pair of their spans.
_SIBLINGS_FOLLOWED = 64


def trace_of(spans: Mapping[str, TraceSpan], source: str | None, keys: Attributes) -> Trace:
    contents: dict[str, Content] = {}
    room = limits.NODES
    for id, span in spans.items():
        contents[id] = content_of(span, keys)
        room -= not contents[id].is_empty
        if room < 0:
            raise TraceError(f"span {id}: over the limit of {limits.NODES:,} spans with content")
    tree = SpanTree(spans)
    contents |= {id: as_tool(spans[id], keys) for id in _unmarked_tools(tree, contents)}
    walk = _Walk(tree, contents, source)
    made = walk.nodes()
    said = {
        piece.text
        for each in contents.values()
        for piece in each.inputs
        if piece.role is PieceRole.MODEL
    }
    earlier = tuple(rest for text in sorted(said) if (rest := walk.authors.strip(text)[0]))
    ordered = sorted(spans.values(), key=lambda span: (span.start, span.id))
    tables = [span.attributes for span in ordered] + [span.resource for span in ordered]
    guardrails = dict.fromkeys(filter(None, (setting([t], keys.guardrail) for t in tables)))
    name = next(filter(None, (setting(tables, [key]) for key in keys.name)), None)
    silent = [node.label for node in made.values() if node.text is None]
    note = (
        f"tool calls with no recorded result: {len(silent):,}, such as {quoted(min(silent))}"
        if silent
        else None
    )
    guardrail = "\n".join(guardrails) or None
    return Trace(
        in_causal_order(made), name, guardrail, (note,) if note else (), earlier_turns=earlier
    )


def _unmarked_tools(tree: SpanTree, contents: Mapping[str, Content]) -> list[str]:
    """The plain steps whose output a model was later given as a tool's result."""
    pieces = (piece for content in contents.values() for piece in content.inputs)
    results = {
        key_of(piece.text) for piece in pieces if piece.role is PieceRole.RESULT and piece.text
    }
    return [
        id
        for id, content in contents.items()
        if content.work is Work.CHAIN
        and id not in tree.children
        and key_of(result_text(content.whole)) in results
    ]


class _OpenSpan:
    """A span that has begun, or the absent parent of some roots."""

    __slots__ = (
        "agent",
        "answers_before",
        "follows",
        "gave",
        "given",
        "nodes",
        "prompted",
        "spoke",
    )

    def __init__(self, nodes: Nodes, follows: tuple[str, ...], agent: str | None = None) -> None:
        self.nodes, self.follows, self.agent = nodes, follows, agent
        self.given: dict[str, TraceSpan] = {}
        """The latest nodes from its finished children, and the child that gave each."""
        self.gave: tuple[str, ...] = ()
        self.answers_before = 0
        self.prompted = False
        self.spoke = False


class _Walk:
    def __init__(self, tree: SpanTree, contents: dict[str, Content], source: str | None) -> None:
        self.tree, self.contents = tree, contents
        self.made: dict[str, TraceNode] = {}
        if source is not None:
            self.made["source"] = TraceNode("source", NodeKind.SOURCE, "Source", source)
        self.source = tuple(self.made)
        self.authors = Authors()
        self.quotes = Quotes(tree, contents)
        self.scopes: dict[str, _OpenSpan] = {}
        self.ended: set[str] = set()
        self.span_of: dict[str, TraceSpan] = {}
        self.answers: list[str] = []
        """The handoffs of `span_of`, in order."""
        self._known_figures: set[str] = set()
        self._nodes_counted = 0
        self.thinking: set[str] = set()
        """The spans that are, or contain, a call to a model."""
        for id in reversed(tree.downwards):
            content = contents[id]
            speaks = content.work is Work.AGENT and content.outputs
            if id in self.thinking or content.work is Work.MODEL or speaks:
                self.thinking |= {id, tree.spans[id].parent or ""}

    def nodes(self) -> dict[str, TraceNode]:
        inner = {id for id, c in self.contents.items() if c.work in (Work.TOOL, Work.MODEL)}
        # At one instant, a tool comes before a turn, and a turn before one that is given it.
        followers = self.quotes.followers()
        ranks = {id: 0 if c.call else 1 + (id in followers) for id, c in self.contents.items()}
        for id, ends in self.tree.moments(inner, ranks):
            (self._end if ends else self._begin)(self.tree.spans[id], self.contents[id])
        return self.made

    def _outer(self, span: TraceSpan) -> _OpenSpan:
        key = span.parent or f"above {span.id}"
        if key not in self.scopes:
            nodes = Nodes(self.made, self.authors, next(iter(self.source), None))
            self.scopes[key] = _OpenSpan(nodes, self.source)
        return self.scopes[key]

    def _begin(self, span: TraceSpan, content: Content) -> None:
        outer = self._outer(span)
        nodes = outer.nodes
        for author in self.quotes.begin(span.id, self.authors, nodes.evidence):
            self._end(self.tree.spans[author], self.contents[author])
        links = [self.scopes[link] for link in self.tree.links_of(span)]
        named = [id for link in links for id in link.gave or link.follows]
        if outer.spoke:
            named += outer.gave
        latest = islice(reversed(outer.given.items()), _SIBLINGS_FOLLOWED)
        before = [id for id, by in latest if by.start < span.start >= by.end]
        assumed = tuple(named or reversed(before)) or outer.follows
        scope = self.scopes[span.id] = _OpenSpan(nodes, assumed, content.agent or outer.agent)
        scope.answers_before = len(self.answers)
        scope.prompted = outer.prompted or bool(content.inputs)
        if content.call:
            _, scope.follows = nodes.requests.get(content.call.call_id or "", (None, assumed))
            nodes.request(content.call, scope.agent or "caller", scope.follows)
        elif (outer.prompted or not self.source) and not self._is_code(span, content, assumed):
            read = [id for piece in content.inputs for id in nodes.read(span.id, piece, assumed)]
            scope.follows = tuple(dict.fromkeys(named + read)) or assumed

    def _is_code(self, span: TraceSpan, content: Content, follows: tuple[str, ...]) -> bool:
        """Whether a framework's step only moves data. Prose that follows an agent's is checked."""
        if content.work is not Work.CHAIN or not self.thinking or span.id in self.thinking:
            return False
        return content.structured or all(self.made[i].kind is not NodeKind.HANDOFF for i in follows)

    def _end(self, span: TraceSpan, content: Content) -> None:
        if span.id in self.ended:
            return
        self.ended.add(span.id)
        scope, outer = self.scopes[span.id], self._outer(span)
        parents = (*scope.follows, *scope.given)
        if content.call:
            scope.gave = self._tool(span, content, scope, parents)
        elif self._is_code(span, content, scope.follows):
            scope.nodes.relayed.update(key_of(piece.text) for piece in content.outputs)
        else:
            scope.gave = self._turn(span, content, scope, parents)
            scope.spoke = bool(scope.gave)
        scope.gave = scope.gave or tuple(scope.given) or (scope.follows if content.inputs else ())
        for id in scope.follows if scope.gave else ():
            outer.given.pop(id, None)
        outer.given |= dict.fromkeys(scope.gave, span)

    def _tool(
        self, span: TraceSpan, content: Content, scope: _OpenSpan, parents: tuple[str, ...]
    ) -> tuple[str, ...]:
        assert content.call is not None
        texts = [piece.text for piece in content.outputs]
        # An agent that is called as a tool answers with a model's words.
        inner = self._answers_within(span, scope)
        kept = [rest for text in texts if (rest := self._without_answers(text, inner))]
        if kept != texts:
            parents += tuple(inner)
        if inner and not kept and (texts or span.id in self.thinking):
            return tuple(inner) if span.id not in self.thinking else ()
        known = {scope.nodes.evidence.get(key_of(text), "") for text in kept}
        if known and known <= scope.given.keys():
            return ()
        id = scope.nodes.tool(span.id, content.call, kept, parents, span.failed)
        if kept != texts:
            scope.nodes.edited.add(id)
            scope.nodes.evidence |= dict.fromkeys(map(key_of, texts), id)
        return (id,)

    def _answers_within(self, tool: TraceSpan, scope: _OpenSpan) -> list[str]:
        """What models said while a tool ran. Not every framework nests them in its span."""
        return [
            id
            for id in self.answers[
                max(scope.answers_before, len(self.answers) - _SIBLINGS_FOLLOWED) :
            ]
            if self.tree.is_below((span := self.span_of[id]).id, tool.id)
            or tool.start <= span.start <= span.end <= tool.end > tool.start
        ]

    def _without_answers(self, text: str, answers: list[str]) -> str:
        """A result less these answers' sentences, and less any figure that only they have given."""
        if not answers:
            return text
        said = Authors()
        figures: set[str] = set()
        for id in answers:
            said.note(self.made[id].text or "", id)
            figures |= figures_in(self.made[id].text or "")
        for node in islice(reversed(self.made.values()), len(self.made) - self._nodes_counted):
            if node.kind is not NodeKind.HANDOFF:
                self._known_figures |= figures_in(node.text or "")
        self._nodes_counted = len(self.made)
        return without_figures(said.strip(text)[0], figures - self._known_figures)

    def _turn(
        self, span: TraceSpan, content: Content, scope: _OpenSpan, parents: tuple[str, ...]
    ) -> tuple[str, ...]:
        agent = scope.agent if content.work is Work.MODEL else content.agent
        label = clipped(agent or span.name or span.id, NAME_CHARACTERS)
        parents += scope.nodes.results_in(span.id, content.outputs, parents)
        texts, repeated = self._new_words(span, content, scope.nodes)
        gave = tuple(dict.fromkeys(repeated))
        if texts:
            gave = (scope.nodes.handoff(span.id, label, texts, (*parents, *repeated)),)
            self.span_of[gave[0]] = span
            self.answers.append(gave[0])
            if content.structured:
                self.authors.note_whole(content.whole, gave[0])
        for piece in content.outputs:
            if piece.role is PieceRole.CALL and not self.tree.children.get(span.id):
                scope.nodes.request(piece, label, gave or parents)
        return gave

    def _new_words(
        self, span: TraceSpan, content: Content, nodes: Nodes
    ) -> tuple[list[str], list[str]]:
        """What the span adds, and the nodes that it only repeats."""
        wraps = span.id in self.tree.children
        relays = content.work is Work.CHAIN and (wraps or bool(self.thinking))
        if content.structured and (author := self._same_turn(content.whole, span, relays)):
            return [], [author]
        texts, repeated = [], []
        for piece in content.outputs:
            # A framework's state holds counters and IDs beside what the agents said.
            if piece.role is not PieceRole.MODEL or (piece.is_record and relays and self.thinking):
                continue
            key = key_of(piece.text)
            if author := self._same_turn(piece.text, span, relays):
                repeated.append(author)
            elif not (relays and key in nodes.evidence) and not (
                (relays or wraps) and content.structured and key in nodes.relayed
            ):
                texts.append(piece.text)
        return list(dict.fromkeys(texts)), repeated

    def _same_turn(self, text: str, span: TraceSpan, relays: bool) -> str | None:
        author = self.authors.of(text)
        first = self.span_of.get(author or "")
        if relays or first is None:
            return author if relays else None
        # Two libraries that instrument one call may each give it a span, side by side.
        twins = first.library != span.library and span.start < first.end
        return author if twins or self.tree.is_below(first.id, span.id) else None
