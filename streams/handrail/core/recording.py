"""How an event and its outcome are written as an entry, and how the event is read back.

An event's content is stored once, in its first entry. Together with the policy's text and the
answers, which are stored where they take effect, that lets a ledger be replayed with no log.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from msgspec.json import Encoder
from msgspec.structs import replace

from handrail.core.decision_context import DecisionContext
from handrail.core.entries import (
    ENGINE,
    FORMAT,
    Ending,
    Entry,
    Header,
    Link,
    content_digests,
    header_hash,
    plain_ending,
)
from handrail.core.envelopes import Answer, Archive, Envelope, Expired, reply_in
from handrail.core.events import (
    EVENT_TYPES,
    Event,
    Handoff,
    Invalid,
    Source,
    ToolResult,
    event_digest,
)
from handrail.core.outcomes import Outcome
from handrail.core.verdicts import Reason, Verdict

_encode = Encoder(order="deterministic").encode

_IN_CONTENT = (
    "text",
    "label",
    "guardrail",
    "input",
    "idempotency_key",
    "output",
    "token",
    "lock_scope",
    "run_by",
)
_IN_HEADER = ("agent_id", "tool", "server", "dry_run", "call_id", "is_error", "duration_ms")
_STORED = {
    kind: (
        [name for name in _IN_CONTENT if name in kind.__struct_fields__],
        [name for name in (*_IN_HEADER, "timestamp") if name in kind.__struct_fields__],
    )
    for kind in EVENT_TYPES.values()
}
_TOLD_TO_REDIS = {
    None: "lease",
    Ending.SUCCEEDED: "complete",
    Ending.UNKNOWN: "doubt",
    Ending.FAILED: "release",
    Ending.NOT_RUN: "release",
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
        content["event_digest"] = context.held.event_digest
        traceparent = context.held.header.traceparent
    fields: dict[str, Any] = {}
    if type(event) is Invalid:
        kind = event.event_type
        _add_refused(content, fields, event, outcome)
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
    if outcome.ending is not None and outcome.ending is not plain_ending(
        kind, outcome.verdict, fields.get("is_error", False)
    ):
        content["ending"] = str(outcome.ending)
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
    header = first.header
    reason = header.would_reason or header.reason
    if reason in (Reason.INVALID_EVENT, Reason.OVER_LIMIT):
        ending = Ending.reported(header.is_error, first.outcome_unknown, first.not_run)
        return Invalid(
            session_id=header.session_id,
            id=header.event_id,
            event_type=header.type,
            digest=first.event_digest,
            reason=reason,
            message=first.fault or first.message,
            call_id=header.call_id,
            ending=header.call_id and ending.value,
        )
    kind = EVENT_TYPES[header.type]
    in_content, in_header = _STORED[kind]
    fields: dict[str, Any] = {name: getattr(header, name) for name in in_header}
    fields |= {name: getattr(first, name) for name in in_content}
    if kind is Handoff:
        fields["claims"] = first.claims
    elif kind is Source:
        fields["trusted"] = first.trusted
    elif kind is ToolResult:
        fields.update(outcome_unknown=first.outcome_unknown, not_run=first.not_run)
    return kind(
        session_id=header.session_id, id=header.event_id, parents=first.named_parents, **fields
    )


def envelopes_of(entries: Iterable[Entry]) -> Iterator[tuple[int, Envelope]]:
    """The offsets and envelopes that give one session's entries again, unless it was erased."""
    latest: dict[str, int] = {}
    for offset, group in groupby(entries, key=lambda entry: entry.header.offset):
        caused = list(group)
        opening = caused[0].header
        body: Event | Invalid | Answer | Archive = Answer(
            opening.session_id, latest.get(opening.event_id, -1), Expired()
        )
        traceparent = None
        for entry in caused:
            header = entry.header
            if entry.is_archival:
                body = Archive(header.session_id)
            elif header.event_id not in latest:
                body, traceparent = event_of(entry), header.traceparent
            elif (reply := reply_in(entry)) is not None:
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
    if type(event) is Handoff and event.claims is not None:
        content["claims"] = _json(event.claims)
    elif type(event) is Source and not event.trusted:
        content["trusted"] = "false"
    elif type(event) is ToolResult:
        if event.outcome_unknown:
            content["outcome_unknown"] = "true"
        if event.not_run:
            content["not_run"] = "true"


def _add_refused(
    content: dict[str, str], fields: dict[str, Any], event: Invalid, outcome: Outcome
) -> None:
    if outcome.message != event.message:
        content["fault"] = event.message
    if event.call_id is not None:
        fields.update(call_id=event.call_id, is_error=event.ending == Ending.FAILED)
        if event.ending == Ending.UNKNOWN:
            content["outcome_unknown"] = "true"
        elif event.ending == Ending.NOT_RUN:
            content["not_run"] = "true"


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
    if outcome.rule is not None:
        content["rule"] = outcome.rule
    if not outcome.trusted:
        content["trusted"] = "false"
    if outcome.reserved:
        content["reserved"] = _json(outcome.reserved)
    if outcome.result is not None:
        content["output" if outcome.ending else "result"] = outcome.result
    if outcome.lease is not None:
        content[_TOLD_TO_REDIS[outcome.ending]] = _json(outcome.lease)
        completes_a_key = outcome.ending is Ending.SUCCEEDED and outcome.lease.key
        if completes_a_key and type(event) is ToolResult:
            # Redis is told the result from this entry alone, which is not the first if it was held.
            content["output"] = event.output
    if context.held and context.waited_for == Reason.AWAITING_LEASE and outcome.fence is None:
        # Redis may have granted the lease, or may yet, and nobody will use it.
        content["release"] = _json(context.held.lease)
