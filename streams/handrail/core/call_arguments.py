"""The checks that read a call's arguments: grounding, caps, locks and budgets."""

import re
from hashlib import sha256
from typing import Any

from handrail.core.analysis import AnalysisNeeded, CheckGrounds, Scalar
from handrail.core.calls import amount_of, exact_sum
from handrail.core.canonical import argument, canonical, plain_number, scalars
from handrail.core.cel_values import ConditionError
from handrail.core.decision_context import DecisionContext
from handrail.core.events import ToolCall
from handrail.core.leases import Charge
from handrail.core.limits import NAME_CHARACTERS, Limits
from handrail.core.lineage import Lineage
from handrail.core.outcomes import Outcome, block, unanalysed
from handrail.core.tool_rules import LOCK_FIELD, Budget, Grounding, ToolRule, matches, tidied
from handrail.core.verdicts import Reason
from handrail.core.wording import clipped, quoted

Arguments = dict[str, Any]


class RuleError(ConditionError):
    """A rule that cannot be applied to this call. `rule` is its key in the policy."""

    def __init__(self, message: str, rule: str | None = None) -> None:
        super().__init__(message)
        self.rule = rule


def check_spelling(paths: tuple[str, ...], arguments: Arguments) -> None:
    """Some JSON readers ignore case, and would run on an "Amount" that no rule has read."""
    named = {name for path in paths for name in path.split(".")}
    for path in paths:
        value: Any = arguments
        for name in path.split("."):
            if not isinstance(value, dict):
                break
            folded = name.casefold()
            for key in value:
                if key not in named and key.casefold() == folded:
                    raise RuleError(
                        f"the policy reads {quoted(name)}, but the call gives {quoted(key)}"
                    )
            value = value.get(name)


def refuse_ungrounded(
    context: DecisionContext, rule: ToolRule, arguments: Arguments
) -> Outcome | None:
    wanted: list[tuple[Grounding, Scalar]] = []
    for grounding in rule.grounded:
        try:
            values = list(scalars(argument(arguments, grounding.argument)))
        except KeyError:
            values = []
        if not values:
            name = quoted(grounding.argument)
            message = f"{name} must come from the evidence, but the call does not give it"
            return block(Reason.UNGROUNDED_ARGUMENT, message, grounding.key)
        wanted += [(grounding, value) for value in values]
    if (analysis := context.analysis) is None:
        bits = {g: _may_ground(context.session.lineage, g) for g in rule.grounded}
        asked = tuple((value, bits[grounding]) for grounding, value in wanted)
        raise AnalysisNeeded(CheckGrounds(asked, tuple(g.argument for g, _ in wanted)))
    if analysis.failure is not None:
        return unanalysed(analysis.failure)
    if analysis.ungrounded is None:
        return None
    grounding, value = wanted[analysis.ungrounded]
    place = "trusted source or tool result"
    if grounding.tools:
        place = f"result of {clipped(' or '.join(map(quoted, grounding.tools)), 300)}"
    message = (
        f"{quoted(grounding.argument)} is {clipped(canonical(value, Limits()), 100)}, which no "
        f"{place} gives; it must stand there exactly, in the same unit"
    )
    return block(Reason.UNGROUNDED_ARGUMENT, message, grounding.key)


def _may_ground(lineage: Lineage, grounding: Grounding) -> int:
    if not grounding.tools:
        return lineage.grounds
    bits = 0
    for tool, results in lineage.results_of.items():
        if any(matches(pattern, tool) for pattern in grounding.tools):
            bits |= results
    return bits


def refuse_over_cap(
    context: DecisionContext, rule: ToolRule, arguments: Arguments
) -> Outcome | None:
    for cap in rule.caps:
        amount = amount_of(arguments, cap.argument)
        name = quoted(cap.argument or "")
        if amount is None:
            raise RuleError(f"{name} is capped, so it must be a number, 0 or more", cap.key)
        total = exact_sum(context.session.calls.total(cap), amount)
        if total > cap.most:
            most = format(cap.most, "f")
            message = (
                f"this call would bring {name} to {clipped(format(total, 'f'), 50)}, "
                f"over the session's cap of {most} for {quoted(cap.pattern)}"
                if cap.argument
                else f"the session has used its {most} calls to {quoted(cap.pattern)}"
            )
            return block(Reason.CAP_EXCEEDED, message, cap.key)
    return None


def lock_name(template: str, arguments: Arguments) -> str:
    return _shortened(_filled(template, arguments, "the lock", None))


def lock_of(call: ToolCall, rule: ToolRule, arguments: Arguments) -> str:
    return _scoped(call.lock_scope, _filled(rule.lock or "", arguments, "the lock", rule.lock_key))


def charges_of(call: ToolCall, rule: ToolRule, arguments: Arguments) -> tuple[Charge, ...]:
    return tuple(charge_of(budget, arguments, call.lock_scope) for budget in rule.budgets)


def charge_of(budget: Budget, arguments: Arguments, lock_scope: str | None) -> Charge:
    owner = f"the budget {quoted(budget.name)}"
    amount = amount_of(arguments, budget.sum)
    if amount is None:
        message = f"{owner} needs {quoted(budget.sum or '')}, as a number, 0 or more"
        raise RuleError(message, budget.key)
    per = ""
    if budget.per:
        # A tool may take "C-7 " for "c-7", and each spelling must not get a budget of its own.
        per = _scoped(lock_scope, _filled(budget.per, arguments, owner, budget.key, tidy=True))
    return Charge(
        budget=budget.name,
        per=per,
        amount=plain_number(amount),
        limit=budget.limit,
        window_ms=budget.window_ms,
    )


def _filled(
    template: str, arguments: Arguments, owner: str, key: str | None, *, tidy: bool = False
) -> str:
    def fill(field: re.Match[str]) -> str:
        try:
            value = argument(arguments, field[1])
        except KeyError:
            value = None
        if value is None or isinstance(value, bool | dict | list):
            raise RuleError(f"{owner} needs {quoted(field[1])}, as a string or a number", key)
        if not isinstance(value, str):
            return plain_number(value)
        return tidied(value).casefold() if tidy else value

    return LOCK_FIELD.sub(fill, template)


def _scoped(lock_scope: str | None, name: str) -> str:
    if lock_scope is not None:
        name = f"{quoted(lock_scope, NAME_CHARACTERS)}/{name}"
    return _shortened(name)


def _shortened(name: str) -> str:
    if len(name) > NAME_CHARACTERS:
        return f"{name[:100]}#{sha256(name.encode()).hexdigest()}"
    return name
