"""The nodes that a trace's spans give, each made once however many spans repeat it."""

from collections.abc import Iterable, Sequence
from itertools import count

from msgspec.structs import replace

from handrail.core.canonical import AmbiguousJson, canonical, scalars
from handrail.traces import limits
from handrail.traces.authors import Authors, key_of
from handrail.traces.graph import NodeKind, TraceNode
from handrail.traces.pieces import Piece, PieceRole, parsed, text_of


class Nodes:
    """One tree of spans shares its evidence. All trees share `made` and `authors`."""

    def __init__(self, made: dict[str, TraceNode], authors: Authors, source: str | None) -> None:
        self.made, self.authors = made, authors
        self.relayed: set[str] = set()
        """Texts that code passed along, which no agent of this trace answers for."""
        self.requests: dict[str, tuple[Piece, tuple[str, ...]]] = {}
        """The calls that models asked for, by call ID, and the nodes that each follows."""
        self.evidence: dict[str, str] = {}
        self.edited: set[str] = set()
        """The calls whose results had a model's words taken out."""
        self._calls: dict[str, str] = {}
        self._arguments: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._requested = Authors()
        """Each string that a model has passed to a tool, as the author of its own sentences."""
        self._latest_evidence = (source,) if source else ()
        self._numbers = count(2)

    def handoff(self, id: str, label: str, texts: list[str], parents: Iterable[str]) -> str:
        id = self._add(TraceNode(id, NodeKind.HANDOFF, label, "\n\n".join(texts)), parents)
        for text in dict.fromkeys([*texts, "\n\n".join(texts)]):
            self.authors.note(text, id)
        return id

    def tool(
        self, id: str, call: Piece, texts: list[str], parents: Iterable[str], failed: bool = False
    ) -> str:
        text = "\n\n".join(texts) or ("" if failed else None)
        node = TraceNode(id, NodeKind.TOOL, call.tool or "tool", text, input=call_input(call))
        id = self._add(replace(node, is_error=failed, incomplete=text is None), parents)
        self.evidence |= dict.fromkeys(map(key_of, texts), id)
        if call.call_id:
            self._calls[call.call_id] = id
        return id

    def request(self, call: Piece, label: str, parents: tuple[str, ...]) -> None:
        if call.call_id:
            self.requests[call.call_id] = (call, parents)
        for value in scalars(parsed(call.text)):
            if isinstance(value, str):
                self._arguments.setdefault(key_of(value), (label, parents))
                self._requested.note(value, value)

    def read(self, span_id: str, piece: Piece, parents: tuple[str, ...]) -> list[str]:
        """The nodes that one piece of a span's input stands for."""
        if piece.role is PieceRole.CALL:
            if piece.call_id:
                self.requests.setdefault(piece.call_id, (piece, parents))
            return []
        key = key_of(piece.text)
        if piece.role is PieceRole.MODEL:
            self.relayed.add(key)
            return self.authors.strip(piece.text)[1]
        if piece.role is PieceRole.RESULT:
            return self._result(span_id, piece, key, parents)
        if known := self.authors.of(piece.text) or self.evidence.get(key):
            return [known]
        rest, quoted = self.authors.strip(piece.text)
        # A model wrote these, when it called another agent as a tool.
        framing, requests = self._requested.strip(rest) if rest else ("", [])
        requests = [request for request in requests if key_of(request) in key]
        rest = framing if requests else rest
        for request in requests:
            if known := self.evidence.get(key_of(request)):
                quoted.append(known)
            else:
                label, follows = self._arguments[key_of(request)]
                quoted.append(self.handoff(f"{span_id}/request", label, [request], follows))
        if not rest:
            return quoted
        if (rest_key := key_of(rest)) not in self.evidence:
            label = "System prompt" if piece.role is PieceRole.SYSTEM else "Prompt"
            source = TraceNode(
                f"{span_id}/input", NodeKind.SOURCE, label, rest, incomplete=piece.incomplete
            )
            self.evidence[rest_key] = self._add(source, ())
        return [*quoted, self.evidence[rest_key]]

    def results_in(
        self, span_id: str, output: Sequence[Piece], parents: tuple[str, ...]
    ) -> tuple[str, ...]:
        """New nodes for results that only a span's output records, as a provider's own tools do."""
        calls = {piece.call_id: piece for piece in output if piece.role is PieceRole.CALL}
        new: list[str] = []
        for piece in output:
            if piece.role is PieceRole.RESULT:
                if call := calls.get(piece.call_id):
                    self.read(span_id, call, parents)
                known = len(self.made)
                ids = self.read(span_id, piece, parents)
                new += ids[-1:] if len(self.made) > known else []
        return tuple(new)

    def _result(self, span_id: str, piece: Piece, key: str, parents: tuple[str, ...]) -> list[str]:
        recorded = self.made.get(self._calls.get(piece.call_id or "", ""))
        if recorded and piece.is_error:
            recorded = self.made[recorded.id] = replace(recorded, is_error=True)
        if recorded and (recorded.id in self.edited or key in key_of(recorded.text or "")):
            return [recorded.id]
        if known := self.evidence.get(key):
            return [known]
        rest, quoted = self.authors.strip(piece.text)
        if not rest and not (piece.is_error or piece.incomplete):
            return quoted
        failed = piece.is_error or bool(recorded and recorded.is_error)
        if recorded and not recorded.text:
            self.made[recorded.id] = replace(recorded, text=rest, is_error=failed)
            self.evidence[key] = recorded.id
        else:
            unseen = Piece(PieceRole.CALL, recorded.input if recorded else "{}", None, piece.tool)
            call, parents = self.requests.get(piece.call_id or "", (unseen, parents))
            self.evidence[key] = self.tool(f"{span_id}/tool", call, [rest], parents, failed)
        id = self.evidence[key]
        self.made[id] = replace(self.made[id], incomplete=piece.incomplete)
        return [*quoted, self.evidence[key]]

    def _add(self, node: TraceNode, parents: Iterable[str]) -> str:
        named = dict.fromkeys(parents)
        # A history names every earlier turn, where the last one says the same.
        implied = {earlier for parent in named for earlier in self.made[parent].parents[-16:]}
        id = f"{node.id}-{next(self._numbers)}" if node.id in self.made else node.id
        kept = tuple(parent for parent in named if parent not in implied)
        context = tuple(earlier for earlier in self._latest_evidence if earlier not in kept)
        self.made[id] = replace(node, id=id, parents=kept, context=context)
        if node.kind is not NodeKind.HANDOFF:
            self._latest_evidence = (id,)
        return id


def call_input(call: Piece) -> str:
    value = parsed(call.text)
    try:
        return canonical(value if isinstance(value, dict) else {"input": value}, limits.SESSION)
    except AmbiguousJson:
        return text_of({"input": call.text})
