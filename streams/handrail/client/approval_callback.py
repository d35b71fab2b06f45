"""The approval callback: a host's function in the place of a reviewer at a terminal."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from handrail.client.context import GuardContext, awaits_approval, seconds_until, timed_out
from handrail.client.decision_future import DecisionFuture
from handrail.client.reviewer import Reviewer
from handrail.core.policy import Policy
from handrail.core.tokens import CALLBACK_REVIEWER, Order
from handrail.errors import HandrailError
from handrail.ledger.projections import PendingCall, PendingWork

_log = logging.getLogger("handrail.client")

Answer = bool | str | Sequence[str] | None
OnApproval = Callable[[PendingCall], Answer | Awaitable[Answer]]


async def review(
    callback: OnApproval,
    signer: Reviewer | None,
    context: GuardContext,
    future: DecisionFuture,
    deadline: float | None,
) -> None:
    """`deadline` is the caller's own, on the monotonic clock."""
    entries = await context.entries(future.event.session_id)
    call = next(
        (c for c in PendingWork(entries).pending().calls if c.call_id == future.event.id), None
    )
    if call is None:
        return
    hold_ends = time.monotonic() + (call.decision.expires_at or 0) / 1000 - time.time()
    seconds = min(hold_ends, deadline or math.inf) - time.monotonic()
    answer = await context.waiting.run_within(seconds, partial(callback, call))
    if deadline and time.monotonic() >= deadline:
        raise timed_out(future, call.decision)
    if time.monotonic() >= hold_ends:
        await context.decided(future, seconds_until(deadline))
        return
    if isinstance(answer, bool) and not _may_answer(context.transport.policy, call):
        _log.warning(
            "on_approval is not among the approvers of %r, so it is left to them", call.tool
        )
        return
    for token in _tokens_of(answer, call, signer):
        decision = await context.present(token)
        if not decision.accepted and not future.settled:
            raise HandrailError(f"on_approval gave a token that was refused: {decision.message}")
    if answer is not None:
        # A call's new decision follows its token's, so only the ledger can say that none is due.
        entries = await context.entries(call.session_id)
        seq = max(entry.header.seq for entry in entries if entry.header.event_id == call.call_id)
        await context.decided(
            future, seconds_until(deadline), lambda d: d.seq >= seq and awaits_approval(d)
        )


def _may_answer(policy: Policy | None, call: PendingCall) -> bool:
    return policy is None or CALLBACK_REVIEWER in policy.reviewers_for(Order.APPROVE, call.tool)


def _tokens_of(answer: object, call: PendingCall, signer: Reviewer | None) -> Sequence[str]:
    if isinstance(answer, bool):
        if signer is None:
            raise HandrailError("over Kafka, on_approval must return a reviewer's signed token")
        return [signer.approve(call) if answer else signer.reject(call)]
    tokens = [] if answer is None else [answer] if isinstance(answer, str) else answer
    if not isinstance(tokens, list | tuple) or not all(isinstance(t, str) for t in tokens):
        raise HandrailError(
            f"on_approval must return True, False, None or tokens, not {type(answer).__name__}"
        )
    return tokens
