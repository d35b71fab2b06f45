"""Budgets for a dry run and for shadow mode, which ask nothing of Redis.

They count the session's own calls. That is a lower bound, so a call that it shows to be over a
budget would really be refused.
"""

from contextlib import suppress
from decimal import Decimal

from handrail.core.call_arguments import RuleError, charge_of
from handrail.core.calls import Calls, exact_sum
from handrail.core.canonical import load_exact
from handrail.core.decision_context import DecisionContext
from handrail.core.entries import Ending
from handrail.core.envelopes import OverBudget
from handrail.core.leases import Charge
from handrail.core.lineage import EventState
from handrail.core.tool_rules import Budget, matches


def estimated_refusal(
    context: DecisionContext, budgets: tuple[Budget, ...], charges: tuple[Charge, ...]
) -> OverBudget | None:
    """What Redis would answer, if it knew of this session alone."""
    for budget, charge in zip(budgets, charges, strict=True):
        used = Decimal(0)
        for call, amount in _accounts(context.session.calls, budget).get(charge.per, {}).items():
            returned = call.ending in (Ending.FAILED, Ending.NOT_RUN)
            if not returned and call.last.header.time > context.now - budget.window_ms:
                used = exact_sum(used, amount)
        if exact_sum(used, Decimal(charge.amount)) > Decimal(budget.limit):
            return OverBudget(budget.name, f"{used:f}")
    return None


def _accounts(calls: Calls, budget: Budget) -> dict[str, dict[EventState, Decimal]]:
    seen, accounts = calls.accounts.get(budget) or (0, {})
    for call in calls.allowed[seen:]:
        first = call.first
        if any(matches(pattern, first.header.tool or "") for pattern in budget.tools):
            with suppress(RuleError):
                charge = charge_of(budget, load_exact(first.input or "{}"), first.lock_scope)
                accounts.setdefault(charge.per, {})[call] = Decimal(charge.amount)
    calls.accounts[budget] = (len(calls.allowed), accounts)
    return accounts
