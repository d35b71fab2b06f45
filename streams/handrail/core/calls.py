"""What a session remembers of its tool calls: keys, caps and what has been done."""

from decimal import MAX_PREC, Context, Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from handrail.core.canonical import argument, load_exact
from handrail.core.documents import Action
from handrail.core.entries import Ending, Entry
from handrail.core.events import ToolCall
from handrail.core.lineage import EventState
from handrail.core.tokens import input_digest
from handrail.core.tool_rules import Budget, Cap, matches
from handrail.core.verdicts import Verdict

exact_sum = Context(prec=MAX_PREC).add


class CallScope(NamedTuple):
    """What a token or an idempotency key is bound to."""

    server: str
    tool: str
    input_digest: str


def scope_of(server: str | None, tool: str | None, digest: str | None) -> CallScope:
    return CallScope(server or "", tool or "", digest or "")


def scope_of_call(first: Entry) -> CallScope:
    return scope_of(first.header.server, first.header.tool, input_digest(first.input or ""))


def scope_of_event(call: ToolCall) -> CallScope:
    return scope_of(call.server, call.tool, input_digest(call.input))


def amount_of(arguments: dict[str, Any], path: str | None) -> Decimal | None:
    """What a call adds to a total, or None if its argument is not a number, zero or more."""
    if path is None:
        return Decimal(1)
    try:
        value = argument(arguments, path)
    except KeyError:
        return None
    is_number = isinstance(value, int | Decimal) and not isinstance(value, bool)
    return Decimal(value) if is_number and value >= 0 else None


class Calls:
    __slots__ = ("_counted", "_totals", "accounts", "actions", "allowed", "by_tool", "keys")

    def __init__(self) -> None:
        self.keys: dict[str, EventState] = {}
        """The call that holds or has completed each idempotency key."""
        self.actions: dict[str, Action] = {}
        self.allowed: list[EventState] = []
        """In the order in which they were allowed. A reuse is not among them."""
        self.by_tool: dict[str, list[EventState]] = {}
        self.accounts: dict[Budget, tuple[int, dict[str, dict[EventState, Decimal]]]] = {}
        """What `budget_estimates` has worked out, and from how many of the allowed calls."""
        self._counted: list[tuple[Entry, int]] = []
        """Each call that counts towards the caps, and again with -1 if it was never run."""
        self._totals: dict[tuple[str, str | None], tuple[int, Decimal]] = {}

    def accept(self, call: EventState) -> None:
        header = call.last.header
        if key := call.first.idempotency_key:
            self.keys.setdefault(key, call)
        if header.verdict is Verdict.ALLOW:
            self.allowed.append(call)
            self.by_tool.setdefault(header.tool or "", []).append(call)
            self._counted.append((call.first, 1))
        tool = header.tool or ""
        known = self.actions.get(tool)
        if known is None or not known.allowed or known.side_effect != header.side_effect:
            self.note(tool, allowed=True, side_effect=header.side_effect)

    def end(self, call: EventState, before: Ending | None) -> None:
        key, tool = call.first.idempotency_key, call.last.header.tool or ""
        if before is Ending.NOT_RUN:
            self._counted.append((call.first, 1))
        if call.ending is Ending.SUCCEEDED:
            if not self.actions[tool].done:
                self.note(tool, done=True)
            if key:
                # A refused start may have freed it.
                self.keys.setdefault(key, call)
            return
        if call.ending is Ending.NOT_RUN:
            self._counted.append((call.first, -1))
        if call.ending is not Ending.UNKNOWN and key and self.keys.get(key) is call:
            del self.keys[key]

    def note(self, tool: str, **facts: bool) -> None:
        self.actions[tool] = replace(self.actions.get(tool) or Action(tool), **facts)

    def total(self, cap: Cap) -> Decimal:
        """How much of a cap is used. Calls count even if they failed: they may have acted."""
        counted, total = self._totals.get((cap.pattern, cap.argument), (0, Decimal(0)))
        for first, sign in self._counted[counted:]:
            if matches(cap.pattern, first.header.tool or ""):
                arguments = load_exact(first.input or "{}") if cap.argument else {}
                amount = amount_of(arguments, cap.argument) or Decimal(0)
                total = exact_sum(total, amount.copy_sign(sign))
        self._totals[cap.pattern, cap.argument] = (len(self._counted), total)
        return total
