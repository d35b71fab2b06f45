"""The OpenAPI 3.1 document, made from the routes' declarations and the structs that they use."""

import inspect
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from handrail.core.events import Event
from handrail.web.operations import Documented, Operation
from handrail.web.problems import Problem
from handrail.web.routes.server import VERSION

_REFERENCE = "#/components/schemas/{name}"
_FIELDS = Path(__file__).with_name("field_descriptions.toml")
# Generated clients name their types after the shapes, so these stay when a class is renamed.
_SHAPE_NAMES = {
    "KeyRole": "Role",
    "ListedSession": "SessionSummary",
    "QueuedCall": "HeldCall",
    "SessionDetail": "SessionView",
    "SessionList": "Sessions",
}
_ALWAYS = {
    400: "The query or the body cannot be read.",
    403: "The key may not do this, or the request came from another site.",
    503: "The ledger cannot be reached, or is still being read.",
}
_WITH_A_KEY = {401: "The key is missing or unknown.", 429: "Wait as `Retry-After` says."}
_WITH_A_BODY = {413: "The body is too large.", 415: "The body is not `application/json`."}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    bodies = {answer.body: None for each in operations for answer in each.answers.values()}
    types = [Event, Problem, *filter(None, bodies)]
    schemas, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    by_type = dict(zip(types, schemas, strict=True))
    _describe_events_as_sent(components, by_type[Event])
    components = {_SHAPE_NAMES.get(name, name): shape for name, shape in components.items()}
    _describe_fields(components)
    paths: dict[str, dict[str, Any]] = {}
    for each in operations:
        paths.setdefault(each.path, {})[each.method.lower()] = _operation(each, by_type)
    described = {
        "openapi": "3.1.0",
        "info": {
            "title": "Handrail",
            "version": VERSION,
            "description": "Submit agents' events, get decisions, and read the ledger.",
        },
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
    return _with_shape_names(described)  # type: ignore[no-any-return]


def _with_shape_names(value: Any) -> Any:
    match value:
        case {"$ref": str(reference)}:
            name = reference.rpartition("/")[2]
            return value | {"$ref": _REFERENCE.format(name=_SHAPE_NAMES.get(name, name))}
        case dict():
            return {key: _with_shape_names(each) for key, each in value.items()}
        case list():
            return list(map(_with_shape_names, value))
    return value


def _describe_fields(components: dict[str, Any]) -> None:
    tables = tomllib.loads(_FIELDS.read_text(encoding="utf-8"))
    for name, shape in components.items():
        inherited = tables["Decision"] if name == "EventAnswer" else {}
        shape["title"], meanings = name, tables["shared"] | inherited | tables.get(name, {})
        for field, schema in shape.get("properties", {}).items():
            if field in meanings:
                schema["description"] = meanings[field]


def _describe_events_as_sent(components: dict[str, Any], event: dict[str, Any]) -> None:
    """The structs hold events as admitted, with canonical text for `input`."""
    components["Event"] = event
    components["ToolCall"]["properties"]["input"] = {"type": "object"}
    for reference in event["anyOf"]:
        fields = components[reference["$ref"].rpartition("/")[2]]["properties"]
        fields["timestamp"]["anyOf"].insert(1, {"type": "string", "format": "date-time"})


def _operation(operation: Operation, by_type: dict[Any, Any]) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    refusals = _ALWAYS | (_WITH_A_KEY if operation.roles else {})
    refusals |= _WITH_A_BODY if operation.body else {}
    answers = {status: Documented(text, Problem) for status, text in refusals.items()}
    described = {
        "operationId": operation.handler.__name__,
        "summary": summary.removesuffix("."),
        "description": description.replace("\n", " "),
        "security": [{"key": [role.value]} for role in sorted(operation.roles)],
        "parameters": _parameters(operation),
        "responses": {
            str(status): _response(answer, by_type)
            for status, answer in sorted({**answers, **operation.answers}.items())
        },
    }
    if operation.body:
        body = {"required": True, "content": {"application/json": operation.body}}
        return described | {"requestBody": body}
    return described


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    _, components = msgspec.json.schema_components([operation.query], ref_template=_REFERENCE)
    query = components[operation.query.__name__]
    return [
        {
            "name": name,
            "in": "query",
            "required": name in query["required"],
            "description": schema.pop("description"),
            "schema": schema,
        }
        for name, schema in query["properties"].items()
    ]


def _response(answer: Documented, by_type: dict[Any, Any]) -> dict[str, Any]:
    content: dict[str, Any] = {media: {} for media in answer.other_media}
    if answer.body:
        content = {"application/json": {"schema": by_type[answer.body]}} | content
    return {"description": answer.description} | ({"content": content} if content else {})
