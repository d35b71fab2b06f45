"""Untrusted fields in, a valid event or an `Invalid` out. Every way into the fold passes here."""

import json
import re
from collections.abc import Container, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from handrail.core import limits as fixed
from handrail.core.canonical import AmbiguousJson, OverLimit, canonical, load_exact, too_deep
from handrail.core.entries import Ending
from handrail.core.events import (
    EVENT_TYPES,
    Event,
    Handoff,
    Invalid,
    Signed,
    Source,
    ToolCall,
    ToolResult,
    event_digest,
)
from handrail.core.limits import Limits
from handrail.core.verdicts import Reason
from handrail.core.wording import clipped, closest, quoted
from handrail.errors import HandrailError


class Unreadable(HandrailError):
    """Input with no usable IDs. No decision can name it, so it becomes a dead letter."""


class _Malformed(Exception):
    pass


_FIELDS = {name: {"type", *kind.__struct_fields__} for name, kind in EVENT_TYPES.items()}
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNKNOWN_FIELDS_EXAMINED = 50
_IDS_WORTH_MEASURING = 100
_NUMERAL = re.compile(r"-?[0-9]{9,30}(\.[0-9]{1,30})?")
# A host's own field may well look like one of these, and to ignore it is safe.
_SAFE_TO_MISS = {"timestamp", "duration_ms", "label", "lock_scope", "run_by"}


def admit(
    fields: Mapping[str, Any], limits: Limits, accepted: Container[str] = EVENT_TYPES
) -> Event | Invalid:
    """Validate an event's fields. `accepted` holds the types that its topic takes."""
    present = {name: value for name, value in fields.items() if value is not None}
    try:
        event = _convert(present, limits, accepted)
    except OverLimit as error:
        return invalid(fields, Reason.OVER_LIMIT, str(error), _content_digest(fields))
    except (_Malformed, AmbiguousJson) as error:
        return invalid(fields, Reason.INVALID_EVENT, str(error), _content_digest(fields))
    excess = excess_of(event, limits)
    return event if excess is None else over_limit(event, excess)


def invalid(fields: Mapping[str, Any], reason: Reason, message: str, digest: str) -> Invalid:
    """The stand-in for a refused event. Raises Unreadable if its IDs cannot be used."""
    claimed = fields.get("type")
    return Invalid(
        session_id=_identifier(fields, "session_id"),
        id=_identifier(fields, "id"),
        event_type=claimed if isinstance(claimed, str) and claimed in EVENT_TYPES else "invalid",
        digest=digest,
        reason=reason.value,
        message=clipped(message, fixed.MESSAGE_CHARACTERS),
    )


def over_limit(event: Event, message: str) -> Invalid:
    names = {"type": event.type, "session_id": event.session_id, "id": event.id}
    refused = invalid(names, Reason.OVER_LIMIT, message, event_digest(event))
    if type(event) is not ToolResult:
        return refused
    # How its call ended is kept, or the key would be left in doubt.
    ending = Ending.reported(event.is_error, event.outcome_unknown, event.not_run)
    return replace(refused, call_id=event.call_id, ending=ending.value)


def excess_of(event: Event, limits: Limits) -> str | None:
    """Which limit on a single event this one passes, if any."""
    if len(event.parents or ()) > fixed.PARENTS:
        return f"an event may name at most {fixed.PARENTS:,} parents"
    claimed = event.claims or () if type(event) is Handoff else ()
    if len(event.parents or ()) + len(claimed) >= _IDS_WORTH_MEASURING and (
        fixed.json_bytes((*(event.parents or ()), *claimed)) > fixed.PARENTS_BYTES
    ):
        return f"the IDs of parents and claims are over the limit of {fixed.PARENTS_BYTES:,} bytes"
    size = characters_of(event)
    if size > limits.text_characters:
        return (
            f"this {event.type} has {size:,} characters, over the limit of "
            f"{limits.text_characters:,} (limits.text_characters)"
        )
    if type(event) is ToolCall or type(event) is ToolResult:
        return None
    if type(event) is Source and len(event.guardrail or "") > fixed.GUARDRAIL_CHARACTERS:
        return f"the guardrail is over the limit of {fixed.GUARDRAIL_CHARACTERS:,} characters"
    if isinstance(event, Signed) and len(event.token) > fixed.TOKEN_CHARACTERS:
        return f"the token is over the limit of {fixed.TOKEN_CHARACTERS:,} characters"
    if type(event) is Handoff and event.claims:
        if len(event.claims) > fixed.PARENTS:
            return f"the claims may name at most {fixed.PARENTS:,} parents"
        if sum(map(len, event.claims.values())) > limits.text_characters:
            return (
                f"the claims together are over the limit of {limits.text_characters:,} "
                "characters (limits.text_characters)"
            )
    return None


def characters_of(event: Event) -> int:
    if type(event) is ToolCall:
        return len(event.input)
    if type(event) is ToolResult:
        return len(event.output)
    return len(event.text) if isinstance(event, (Source, Handoff)) else 0


def _convert(fields: dict[str, Any], limits: Limits, accepted: Container[str]) -> Event:
    name = fields.get("type")
    if not isinstance(name, str) or name not in EVENT_TYPES:
        found = f" (found {quoted(name)})" if isinstance(name, str) else ""
        raise _Malformed(f'an event needs a "type", one of {", ".join(EVENT_TYPES)}{found}')
    if name not in accepted:
        raise _Malformed(f"this topic does not take {name} events")
    if not fields.keys() <= _FIELDS[name]:
        _refuse_misspellings(name, fields)
    if name == "tool_call" and "input" in fields:
        fields["input"] = _input(fields["input"], limits)
    if "timestamp" in fields:
        fields["timestamp"] = _whole(_milliseconds(fields["timestamp"]))
    if "duration_ms" in fields:
        fields["duration_ms"] = _whole(fields["duration_ms"])
    try:
        event: Event = msgspec.convert(fields, EVENT_TYPES[name])
        msgspec.json.encode(event)
    except msgspec.ValidationError as error:
        raise _Malformed(_explain(name, fields, str(error))) from None
    except UnicodeEncodeError:
        raise _Malformed("a text holds half of a surrogate pair, which is not Unicode") from None
    if event.id in (event.parents or ()) or fields.get("call_id") == event.id:
        raise _Malformed("an event cannot be its own parent")
    return event


def _refuse_misspellings(name: str, fields: dict[str, Any]) -> None:
    # Other fields are ignored, but to ignore "idempotencyKey" or "dryRun" could run a tool twice.
    absent = sorted(_FIELDS[name] - fields.keys() - _SAFE_TO_MISS)
    unknown = (key for key in fields if key not in _FIELDS[name])
    for key in islice(unknown, _UNKNOWN_FIELDS_EXAMINED):
        if meant := closest(str(key), absent, cutoff=0.8):
            verb = "needs" if meant in _required(name) else "calls this field"
            raise _Malformed(f'{_with_article(name)} {verb} "{meant}" (found {quoted(str(key))})')


def _required(name: str) -> list[str]:
    return [field.name for field in msgspec.structs.fields(EVENT_TYPES[name]) if field.required]


def _with_article(name: str) -> str:
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"


def _explain(name: str, fields: dict[str, Any], error: str) -> str:
    for needed in _required(name):
        if needed not in fields:
            return f'{_with_article(name)} needs "{needed}"'
    cause, _, place = error.replace("`", "").rpartition(" - at ")
    return f"{place.replace('$.', '')} in this {name}: {cause}" if cause else place


def _input(value: object, limits: Limits) -> str:
    if isinstance(value, str):
        try:
            value = load_exact(value)
        except json.JSONDecodeError as error:
            raise _Malformed(f'"input" is not JSON: {error}') from None
        except RecursionError:
            raise too_deep(limits) from None
    if not isinstance(value, dict):
        raise _Malformed('"input" must be a JSON object')
    return canonical(value, limits)


def _milliseconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if _NUMERAL.fullmatch(value):
        return Decimal(value)
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise _Malformed(
            f'"timestamp" must be Unix milliseconds or ISO 8601 (found {quoted(value)})'
        ) from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def _whole(value: object) -> object:
    # Clocks that count nanoseconds, step back or were never set are common, and a time that is
    # never trusted is no cause to refuse an event. One that a header cannot carry is left out.
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return value
    if not Decimal(value).is_finite() or not 0 <= value < 2**63:
        return None
    whole = round(value)
    return whole if whole < 2**53 else whole // 10**6


def _identifier(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name)
    if value is None:
        near = closest(name, map(str, islice(fields, _UNKNOWN_FIELDS_EXAMINED)), cutoff=0.8)
        found = f" (found {quoted(near)})" if near and near != name else ""
        raise Unreadable(f'an event needs "{name}"{found}')
    if (
        not isinstance(value, str)
        or not 0 < len(value) <= fixed.ID_CHARACTERS
        or _SURROGATE.search(value)
    ):
        raise Unreadable(f'"{name}" must be a string of 1 to {fixed.ID_CHARACTERS} characters')
    return value


def _content_digest(fields: Mapping[str, Any]) -> str:
    content = {k: v for k, v in fields.items() if v is not None and k != "timestamp"}
    try:
        text = json.dumps(content, sort_keys=True, default=str)
    except (RecursionError, TypeError, ValueError):
        # What cannot be written is refused whatever it holds, so its plain fields tell it apart.
        text = ascii(sorted((str(k), v) for k, v in content.items() if isinstance(v, str)))
    return sha256(text.encode()).hexdigest()
