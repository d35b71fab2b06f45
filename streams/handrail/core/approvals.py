"""What a session remembers of reviewers' tokens.

An approval or a refusal is for one scope: a server, a tool and an input. It is either bound to one
call, or open to the first call in that scope. A call that has its approvals and is asking Redis for
a lease reserves them, so that equal calls beside it do not all set out on one open approval.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from handrail.core.calls import CallScope, scope_of, scope_of_call
from handrail.core.entries import Entry
from handrail.core.lineage import EventState
from handrail.core.policy import Policy
from handrail.core.tokens import Order, Token, read_unverified

_CLOCK_SKEW_SECONDS = 60

_BySigner = dict[tuple[str, Order], dict[str, Token]]


class Approvals:
    __slots__ = ("_reserved", "_unspent", "_void_until", "last_approved", "seen", "tokens")

    def __init__(self) -> None:
        self.seen: set[str] = set()
        """The ID of every token that has been presented."""
        self.tokens: dict[str, Token] = {}
        """The unspent approvals and refusals, by ID."""
        self.last_approved: dict[CallScope, Entry] = {}
        """The entry of the latest call in each scope that reviewers allowed."""
        self._unspent: dict[CallScope, dict[str | None, _BySigner]] = {}
        self._reserved: dict[str, list[Token]] = {}
        self._void_until: float | None = None

    def keep(self, token: Token) -> None:
        self.tokens[token.id] = token
        by_signer = self._unspent.setdefault(scope_of_token(token), {}).setdefault(
            token.call_id, {}
        )
        by_signer.setdefault((token.reviewer, token.action), {})[token.id] = token

    def spend(self, token_id: str) -> Token | None:
        if (token := self.tokens.pop(token_id, None)) is None:
            return None
        scope, signer = scope_of_token(token), (token.reviewer, token.action)
        by_call = self._unspent[scope]
        by_signer = by_call[token.call_id]
        del by_signer[signer][token_id]
        if not by_signer[signer]:
            del by_signer[signer]
        if not by_signer:
            del by_call[token.call_id]
        if not by_call:
            del self._unspent[scope]
        return token

    def spend_all(self, scope: CallScope, call_id: str) -> None:
        for tokens in list(self._fitting(scope, call_id)):
            for token_id in list(tokens):
                self.spend(token_id)

    def reserve(self, call_id: str, token_ids: tuple[str, ...]) -> None:
        tokens = self._reserved[call_id] = [t for t in map(self.spend, token_ids) if t]
        for token in tokens:
            self.keep(replace(token, call_id=call_id))

    def end_reservation(self, call_id: str) -> None:
        for token in self._reserved.pop(call_id, ()):
            if self.spend(token.id):
                self.keep(token)

    def void(self) -> None:
        self.tokens.clear()
        self._unspent.clear()

    def note_reset(self, freeze: Entry, reset: Entry, token_text: str) -> None:
        """The reset's own signing time is the fairest mark, since a reviewer's clock gave it."""
        received = reset.header.time / 1000
        signed = read_unverified(token_text).issued
        mark = received if signed is None else min(signed, received + _CLOCK_SKEW_SECONDS)
        self._void_until = max(mark, freeze.header.time / 1000)

    def predates_reset(self, token: Token, *, call_is_held: bool) -> bool:
        """Whether it may have been signed before the latest reset."""
        if self._void_until is None:
            return False
        if not call_is_held:
            return token.issued is None or token.issued <= self._void_until
        # A call that is held now came after the reset, so only a clearly earlier time counts.
        return token.issued is not None and token.issued < int(self._void_until)

    def live(self, scope: CallScope, call_id: str | None, policy: Policy, now: int) -> list[Token]:
        """For each signer, one approval and one refusal that fit the call under today's policy."""
        entitled = policy.reviewers_for(Order.APPROVE, scope.tool)
        found: dict[tuple[str, Order], Token] = {}
        for tokens in self._fitting(scope, call_id):
            for token in tokens.values():
                if policy.reviewer_names.get(token.reviewer) not in entitled:
                    break
                if token.expires * 1000 > now and token.deployment == policy.tables.deployment:
                    found.setdefault((token.reviewer, token.action), token)
                    break
        return list(found.values())

    def signers(self, call: EventState, policy: Policy, now: int) -> list[str]:
        """The names of the reviewers whose approvals a held call has so far."""
        tokens = self.live(scope_of_call(call.first), call.first.header.event_id, policy, now)
        return sorted(
            policy.reviewer_names[t.reviewer] for t in tokens if t.action is Order.APPROVE
        )

    def any_for(self, scope: CallScope) -> bool:
        return scope in self._unspent

    def any_open(self, scope: CallScope) -> bool:
        return None in self._unspent.get(scope, ())

    def bound_calls(self, scope: CallScope) -> Iterator[str]:
        return (call_id for call_id in self._unspent.get(scope, ()) if call_id is not None)

    def _fitting(self, scope: CallScope, call_id: str | None) -> Iterator[dict[str, Token]]:
        by_call = self._unspent.get(scope, {})
        for bound_to in dict.fromkeys((call_id, None)):
            yield from by_call.get(bound_to, {}).values()


def scope_of_token(token: Token) -> CallScope:
    return scope_of(token.server, token.tool, token.input_digest)
