"""How an event and its outcome are written as an entry, and how the event is read back.

An event's content is stored once, in its first entry. Together with the policy's text and the
answers, which are stored where they take effect, that lets a ledger be replayed with no log.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
from msgspec.json import Decoder, Encoder
from msgspec.structs import replace

from handrail.core.decision_context import DecisionContext
from handrail.core.entries import ENGINE, FORMAT, Entry, Header, Link, content_digests, header_hash
from handrail.core.envelopes import Answer, Envelope, Expired, Reply
from handrail.core.events import (
    EVENT_TYPES,
    Event,
    Handoff,
    Invalid,
    ToolCall,
    ToolResult,
    event_digest,
)
from handrail.core.outcomes import Outcome
from handrail.core.verdicts import Reason, Verdict

_encode = Encoder(order="deterministic").encode
_read_reply: Decoder[Reply] = Decoder(Reply)

_IN_CONTENT = ("text", "label", "guardrail", "input", "idempotency_key", "output", "token")
_IN_HEADER = ("agent_id", "tool", "server", "dry_run", "call_id", "is_error", "duration_ms")
_STORED = {
    kind: (
        [name for name in _IN_CONTENT if name in kind.__struct_fields__],
        [name for name in (*_IN_HEADER, "timestamp") if name in kind.__struct_fields__],
    )
    for kind in EVENT_TYPES.values()
}


def entry_for(
    context: DecisionContext,
    event: Event | Invalid,
    outcome: Outcome,
    envelope: Envelope,
    offset: int,
) -> Entry:
    session, nodes = context.session, context.session.lineage.nodes
    content = {"message": outcome.message}
    if context.held is None:
        content["event_digest"] = event_digest(event)
        traceparent = envelope.traceparent
    else:
        content["event_digest"] = context.held.content["event_digest"]
        traceparent = context.held.header.traceparent
    fields: dict[str, Any] = {}
    if isinstance(event, Invalid):
        kind = event.event_type
    else:
        kind = event.type
        in_content, in_header = _STORED[type(event)]
        for name in in_header:
            fields[name] = getattr(event, name)
        if context.held is None:
            _add_event(content, event, in_content)
    if (
        session.policy is None or session.policy.digest != context.policy.digest
    ) and context.policy.text:
        content["policy"] = context.policy.text
    _add_outcome(content, fields, context, event, outcome)
    allowed = outcome.verdict is Verdict.ALLOW
    header = Header(
        format=FORMAT,
        engine=ENGINE,
        session_id=session.id,
        seq=session.seq,
        previous=session.head,
        offset=offset,
        time=context.now,
        policy=context.policy.digest,
        event_id=event.id,
        type=kind,
        verdict=outcome.verdict,
        reason=str(outcome.reason),
        frozen=outcome.verdict is Verdict.FREEZE
        or (session.freeze is not None and not (allowed and kind == "reset")),
        parents=tuple(
            [Link(p, nodes[p].last.hash if p in nodes else None) for p in context.parents]
        ),
        digests=content_digests(envelope.salt, session.seq, content),
        traceparent=traceparent,
        expires_at=outcome.expires_at,
        fence=outcome.fence,
        side_effect=outcome.side_effect,
        not_evidence=outcome.not_evidence,
        reviewers=outcome.reviewers,
        tokens=outcome.tokens,
        **fields,
    )
    return Entry(header, header_hash(header), envelope.salt, content)


def event_of(first: Entry) -> Event | Invalid:
    """The event as it was admitted, from its first entry."""
    header, content = first.header, first.content
    reason = header.would_reason or header.reason
    if reason in (Reason.INVALID_EVENT, Reason.OVER_LIMIT):
        message = content["message"]
        return Invalid(
            session_id=header.session_id,
            id=header.event_id,
            event_type=header.type,
            digest=content["event_digest"],
            reason=reason,
            message=message.partition(": ")[2] if header.would_reason else message,
        )
    kind = EVENT_TYPES[header.type]
    in_content, in_header = _STORED[kind]
    fields: dict[str, Any] = {name: getattr(header, name) for name in in_header}
    fields |= {name: content.get(name) for name in in_content}
    if "claims" in content:
        fields["claims"] = msgspec.json.decode(content["claims"])
    if "parents" in content:
        fields["parents"] = tuple(msgspec.json.decode(content["parents"]))
    return kind(session_id=header.session_id, id=header.event_id, **fields)


def envelopes_of(entries: Iterable[Entry]) -> Iterator[tuple[int, Envelope]]:
    """The offsets and envelopes that give one session's entries again."""
    latest: dict[str, int] = {}
    for offset, group in groupby(entries, key=lambda entry: entry.header.offset):
        caused = list(group)
        opening = caused[0].header
        body: Event | Invalid | Answer = Answer(
            opening.session_id, latest.get(opening.event_id, -1), Expired()
        )
        traceparent = None
        for entry in caused:
            header = entry.header
            if header.event_id not in latest:
                body, traceparent = event_of(entry), header.traceparent
            elif "answer" in entry.content:
                reply = _read_reply.decode(entry.content["answer"])
                body = Answer(header.session_id, latest[header.event_id], reply)
            latest[header.event_id] = header.seq
        yield (
            offset,
            Envelope(
                received_at=opening.time,
                salt=caused[0].salt,
                policy=opening.policy,
                body=body,
                traceparent=traceparent,
            ),
        )


def _json(value: object) -> str:
    return _encode(value).decode()


def _add_event(content: dict[str, str], event: Event, names: list[str]) -> None:
    for name in names:
        if (text := getattr(event, name)) is not None:
            content[name] = text
    if event.parents is not None:
        content["parents"] = _json(event.parents)
    if isinstance(event, Handoff) and event.claims is not None:
        content["claims"] = _json(event.claims)


def _add_outcome(
    content: dict[str, str],
    fields: dict[str, Any],
    context: DecisionContext,
    event: Event | Invalid,
    outcome: Outcome,
) -> None:
    if context.reply is not None and not isinstance(context.reply, Expired):
        content["answer"] = _json(context.reply)
    if outcome.analysis is not None:
        content["analysis"] = _json(outcome.analysis)
    if outcome.findings:
        content["findings"] = _json(outcome.findings)
    if would := outcome.would_be:
        fields.update(would_verdict=would.verdict, would_reason=would.reason)
    if packet := outcome.recovery:
        # The two texts lie beside the packet, where JSON's escapes cannot swell them.
        content["recovery"] = _json(replace(packet, last_verified_text=None, rejected_text=None))
        if packet.last_verified_text is not None:
            content["verified_text"] = packet.last_verified_text
        if packet.rejected_text is not None:
            content["text"] = packet.rejected_text
    if outcome.settled is not None:
        fields.update(call_id=outcome.settled, is_error=outcome.result is None)
    if outcome.result is not None:
        content["output" if outcome.settled else "result"] = outcome.result
    if outcome.lease is not None:
        ending = "release" if fields.get("is_error") else "complete"
        content["lease" if isinstance(event, ToolCall) else ending] = _json(outcome.lease)
        if isinstance(event, ToolResult) and ending == "complete" and outcome.lease.key:
            # Redis is told the result from this entry alone, which is not the first if it was held.
            content["output"] = event.output
    if context.held and context.waited_for == Reason.AWAITING_LEASE and outcome.fence is None:
        # Redis may have granted the lease, or may yet, and nobody will use it.
        content["release"] = context.held.content["lease"]
