"""What a session remembers of its tool calls: keys, caps, tokens and what has been done."""

from decimal import MAX_PREC, Context, Decimal
from typing import Any

from msgspec.structs import replace

from handrail.core.canonical import argument, load_exact
from handrail.core.documents import Action
from handrail.core.entries import Entry
from handrail.core.holds import Cause
from handrail.core.lineage import Node
from handrail.core.tokens import Token, input_digest
from handrail.core.tool_rules import Cap, matches
from handrail.core.verdicts import Verdict

exact_sum = Context(prec=MAX_PREC).add


def scope_of(server: str | None, tool: str | None, digest: str | None) -> Cause:
    """What a token or an idempotency key is bound to."""
    return ("call", server or "", tool or "", digest or "")


def scope_of_call(first: Entry) -> Cause:
    return scope_of(first.header.server, first.header.tool, input_digest(first.content["input"]))


def amount_of(arguments: dict[str, Any], cap: Cap) -> Decimal | None:
    """What a call adds to a cap, or None if its argument is not a number, zero or more."""
    if cap.argument is None:
        return Decimal(1)
    try:
        value = argument(arguments, cap.argument)
    except KeyError:
        return None
    is_number = isinstance(value, int | Decimal) and not isinstance(value, bool)
    return Decimal(value) if is_number and value >= 0 else None


class Calls:
    __slots__ = ("_allowed", "_totals", "actions", "keys", "seen_tokens", "unspent")

    def __init__(self) -> None:
        self.keys: dict[str, Node] = {}
        """The call that holds or has completed each idempotency key."""
        self.actions: dict[str, Action] = {}
        self.seen_tokens: set[str] = set()
        self.unspent: dict[Cause, dict[str, Token]] = {}
        """Approvals and refusals that no call has used, by scope and ID."""
        self._allowed: list[Entry] = []
        self._totals: dict[tuple[str, str | None], tuple[int, Decimal]] = {}

    def accept(self, call: Node) -> None:
        first, header = call.first, call.last.header
        if key := first.content.get("idempotency_key"):
            self.keys.setdefault(key, call)
        if header.verdict is Verdict.ALLOW:
            self._allowed.append(first)
        tool = header.tool or ""
        known = self.actions.get(tool)
        if known is None or not known.allowed or known.side_effect != header.side_effect:
            self.note(tool, allowed=True, side_effect=header.side_effect)

    def note(self, tool: str, **facts: bool) -> None:
        self.actions[tool] = replace(self.actions.get(tool) or Action(tool), **facts)

    def free_key(self, call: Node) -> None:
        key = call.first.content.get("idempotency_key", "")
        if self.keys.get(key) is call:
            del self.keys[key]

    def keep(self, token: Token) -> None:
        scope = scope_of(token.server, token.tool, token.input_digest)
        self.unspent.setdefault(scope, {})[token.id] = token

    def spend(self, scope: Cause, token_ids: tuple[str, ...]) -> None:
        for token_id in token_ids:
            del self.unspent[scope][token_id]

    def total(self, cap: Cap) -> Decimal:
        """How much of a cap is used. Calls count even if they failed: they may have acted."""
        counted, total = self._totals.get((cap.pattern, cap.argument), (0, Decimal(0)))
        for first in self._allowed[counted:]:
            if matches(cap.pattern, first.header.tool or ""):
                arguments = load_exact(first.content["input"]) if cap.argument else {}
                total = exact_sum(total, amount_of(arguments, cap) or 0)
        self._totals[cap.pattern, cap.argument] = (len(self._allowed), total)
        return total
