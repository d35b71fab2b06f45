"""Which attributes hold a span's content, under the conventions that exporters follow."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from handrail.traces import crewai, span_events
from handrail.traces.graph import TraceError
from handrail.traces.messages import pieces_of
from handrail.traces.pieces import Piece, PieceRole, parsed, text_of
from handrail.traces.spans import TraceSpan
from handrail.traces.tool_messages import result_text


class Attributes(Struct, frozen=True, kw_only=True):
    """The attributes to read, by priority. A key also stands for its `KEY.0.…` form."""

    source: Sequence[str] = (
        *("lineageguard.source", "gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages"),
        *("input.value", "traceloop.entity.input", "gcp.vertex.agent.llm_request"),
        *("ai.prompt.messages", "ai.prompt", "langfuse.observation.input"),
    )
    output: Sequence[str] = (
        *("lineageguard.output", "gen_ai.output.messages", "gen_ai.completion"),
        *("llm.output_messages", "output.value", "traceloop.entity.output"),
        *("gcp.vertex.agent.llm_response", "ai.response.text", "ai.response.object"),
        "langfuse.observation.output",
    )
    label: Sequence[str] = (
        "lineageguard.agent.name",
        "gen_ai.agent.name",
        "agent.name",
        "ai.telemetry.functionId",
    )
    guardrail: Sequence[str] = ("lineageguard.guardrail",)
    name: Sequence[str] = ("gen_ai.workflow.name", "langfuse.trace.name", "service.name")

    def __post_init__(self) -> None:
        for field in self.__struct_fields__:
            keys = getattr(self, field)
            distinct = not isinstance(keys, str) and 1 <= len(set(keys)) == len(keys) <= 32
            if not distinct or not all(0 < len(key) <= 256 for key in keys):
                raise TraceError(f"{field} takes 1 to 32 distinct keys of up to 256 characters")


class Work(Enum):
    MODEL = auto()
    AGENT = auto()
    """Also any span that does not say what it is."""
    CHAIN = auto()
    """A framework's own step."""
    TOOL = auto()
    OTHER = auto()


class Content(Struct, frozen=True):
    work: Work
    agent: str | None = None
    inputs: Sequence[Piece] = ()
    outputs: Sequence[Piece] = ()
    call: Piece | None = None
    structured: bool = False
    """The output was recorded as an object or an array."""
    whole: str = ""
    """The output as it was recorded."""

    @property
    def is_empty(self) -> bool:
        return not (self.inputs or self.outputs or self.call)


_KIND_KEYS = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "traceloop.span.kind",
    "ai.operationId",
    "langfuse.observation.type",
)
_WORK = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content"), Work.MODEL),
    **dict.fromkeys(("agent", "invoke_agent", "invoke_workflow"), Work.AGENT),
    **dict.fromkeys(("chain", "unknown", "task", "workflow"), Work.CHAIN),
    **dict.fromkeys(("tool", "execute_tool", "retriever", "retrieval", "reranker"), Work.TOOL),
    **dict.fromkeys(("embedding", "embeddings", "prompt", "guardrail", "evaluator"), Work.OTHER),
    # Strands. A cycle of its event loop only repeats what the spans within it hold.
    **dict.fromkeys(("invoke_graph", "invoke_swarm"), Work.CHAIN),
    "execute_event_loop_cycle": Work.OTHER,
    # The Vercel AI SDK, by the last part of an operation's name.
    **dict.fromkeys(("dogenerate", "dostream"), Work.MODEL),
    **dict.fromkeys(("generatetext", "streamtext", "generateobject", "streamobject"), Work.AGENT),
    **dict.fromkeys(("embed", "embedmany", "doembed", "rerank", "dorerank"), Work.OTHER),
    "toolcall": Work.TOOL,
    # Langfuse.
    "generation": Work.MODEL,
    **dict.fromkeys(("span", "event"), Work.CHAIN),
}
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_CALL_IDS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args")
_RESULTS = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "ai.toolCall.result")
_DOCUMENTS = ("retrieval.documents", "gen_ai.retrieval.documents", "reranker.output_documents")
_JSON_ENCODED = ("ai.toolCall.result", "langfuse.observation.input", "langfuse.observation.output")
_INDEXED = re.compile(r"(.+?)\.([0-9]{1,9}(?:\.[^.]+){0,12})")


def content_of(span: TraceSpan, keys: Attributes) -> Content:
    work = _work(_with_lists(span.attributes))
    from_events = span_events.attributes_of(span.events, is_tool=work is Work.TOOL)
    found = _with_lists(from_events | span.attributes)
    found |= {key: _decoded(found[key]) for key in _JSON_ENCODED if key in found}
    work = _work(found)
    agent = setting([found, span.resource], keys.label)
    if work is Work.OTHER:
        return Content(work, agent)
    if work is Work.TOOL:
        return _tool(span, found, keys, agent)
    _, inputs = _read([found, span.resource], keys.source, PieceRole.USER)
    inputs[:0] = pieces_of(found.get("gen_ai.system_instructions"), PieceRole.SYSTEM)
    output, outputs = _read([found], keys.output, PieceRole.MODEL)
    outputs += pieces_of(found.get("ai.response.toolCalls"), PieceRole.MODEL)
    inputs += crewai.task_wording(found.get("crew_tasks"))
    if task := crewai.task_output(output):
        agent, output, inputs = agent or task.agent, task.answer, inputs + task.wording
        outputs = [Piece(PieceRole.MODEL, task.answer)] if task.answer else []
    if all(piece.incomplete for piece in inputs):
        inputs = []
    structured = isinstance(parsed(output), dict | list)
    return Content(work, agent, inputs, outputs, None, structured, text_of(output))


def has_output(spans: Mapping[str, TraceSpan], keys: Attributes) -> bool:
    return any(content_of(span, keys).outputs for span in spans.values())


def as_tool(span: TraceSpan, keys: Attributes) -> Content:
    """The content of a span that ran a tool without saying so."""
    kind = {_KIND_KEYS[0]: "tool"}
    return content_of(replace(span, attributes=span.attributes | kind), keys)


def setting(tables: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> str | None:
    texts = (text_of(table[key]) for table in tables for key in keys if key in table)
    return next(filter(None, texts), None)


def _decoded(value: Any) -> Any:
    """A text that was recorded as a JSON string, without its quotes and escapes."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _work(found: dict[str, Any]) -> Work:
    for key in _KIND_KEYS:
        if work := _WORK.get(str(found.get(key)).lower().rpartition(".")[2]):
            is_template = work is Work.CHAIN and "llm.prompt_template.template" in found
            return Work.OTHER if is_template else work
    if any(key in found for key in (*_TOOL_NAMES, *_ARGUMENTS, *_RESULTS, *_DOCUMENTS)):
        return Work.TOOL
    return Work.MODEL if "gen_ai.request.model" in found else Work.AGENT


def _tool(span: TraceSpan, found: dict[str, Any], keys: Attributes, agent: str | None) -> Content:
    name = setting([found], _TOOL_NAMES) or span.name or "tool"
    arguments = setting([found], (*_ARGUMENTS, *keys.source))
    call = Piece(PieceRole.CALL, arguments or "{}", setting([found], _CALL_IDS), name)
    texts = [result_text(body) for key in _DOCUMENTS for body in _documents(found.get(key))]
    if not any(texts):
        results = (_result(found[key]) for key in (*_RESULTS, *keys.output) if key in found)
        texts = [next(filter(None, results), "")]
    outputs = [Piece(PieceRole.RESULT, text) for text in dict.fromkeys(texts) if text]
    return Content(Work.TOOL, agent, (), outputs, call)


def _result(value: Any) -> str:
    """Some exporters record a result as the message that the model will be given."""
    pieces = pieces_of(value, PieceRole.MODEL)
    if pieces and all(piece.role is PieceRole.RESULT for piece in pieces):
        return "\n".join(piece.text for piece in pieces)
    return result_text(value)


def _documents(value: Any) -> list[Any]:
    items = parsed(value)
    bodies = []
    for item in items if isinstance(items, list) else [items]:
        document = item.get("document", item) if isinstance(item, dict) else item
        bodies.append(document.get("content") if isinstance(document, dict) else document)
    return bodies


def _read(
    tables: Sequence[Mapping[str, Any]], keys: Sequence[str], role: PieceRole
) -> tuple[Any, list[Piece]]:
    for table in tables:
        for key in keys:
            if key in table and (pieces := pieces_of(table[key], role)):
                return table[key], pieces
    return None, []


def _with_lists(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes, with the lists that were flattened to `a.0.b` put together again."""
    trees: dict[str, Any] = {}
    for key, value in attributes.items():
        if indexed := _INDEXED.fullmatch(key):
            *path, leaf = indexed[2].split(".")
            branch = trees
            for name in (indexed[1], *path):
                if not isinstance(branch.get(name), dict):
                    branch[name] = {}
                branch = branch[name]
            branch.setdefault(leaf, value)
    return attributes | {key: _listed(tree) for key, tree in trees.items()}


def _listed(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() and len(key) < 10 for key in tree):
        return [_listed(tree[key]) for key in sorted(tree, key=int)]
    return {key: _listed(value) for key, value in tree.items()}
