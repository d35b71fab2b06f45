"""The checks that read a call's arguments: conditions, grounding, caps and the lock's name."""

import re
from hashlib import sha256
from typing import Any

from handrail.core.analysis import AnalysisNeeded, CheckGrounds, Scalar
from handrail.core.calls import amount_of, exact_sum
from handrail.core.canonical import argument, canonical, plain_number, scalars
from handrail.core.conditions import ConditionError, Scope, holds
from handrail.core.decision_context import DecisionContext
from handrail.core.events import ToolCall
from handrail.core.limits import NAME_CHARACTERS, Limits
from handrail.core.outcomes import Outcome, block, unanalysed
from handrail.core.tool_rules import LOCK_FIELD, ToolRule
from handrail.core.verdicts import Reason
from handrail.core.wording import clipped, quoted

Arguments = dict[str, Any]


def check_spelling(paths: tuple[str, ...], arguments: Arguments) -> None:
    """Some JSON readers ignore context, and would run on an "Amount" that no rule has read."""
    named = {name for path in paths for name in path.split(".")}
    for path in paths:
        value: Any = arguments
        for name in path.split("."):
            if not isinstance(value, dict):
                break
            folded = name.casefold()
            for key in value:
                if key not in named and key.casefold() == folded:
                    raise ConditionError(
                        f"the policy reads {quoted(name)}, but the call gives {quoted(key)}"
                    )
            value = value.get(name)


def first_true(expressions: tuple[str, ...], call: ToolCall, arguments: Arguments) -> str | None:
    if not expressions:
        return None
    variables = {
        "input": arguments,
        "tool": call.tool,
        "server": call.server or "",
        "agent_id": call.agent_id,
    }
    for expression in expressions:
        try:
            if holds(expression, Scope.CALL, variables):
                return clipped(expression, 300)
        except ConditionError as error:
            raise ConditionError(f"the condition `{clipped(expression, 300)}` {error}") from None
    return None


def refuse_ungrounded(
    context: DecisionContext, rule: ToolRule, arguments: Arguments
) -> Outcome | None:
    wanted: list[tuple[str, Scalar]] = []
    for path in rule.grounded:
        try:
            values = list(scalars(argument(arguments, path)))
        except KeyError:
            values = []
        if not values:
            message = f"{quoted(path)} must come from the evidence, but the call does not give it"
            return block(Reason.UNGROUNDED_ARGUMENT, message)
        wanted += [(path, value) for value in values]
    if (analysis := context.analysis) is None:
        evidence = context.session.lineage.evidence
        raise AnalysisNeeded(CheckGrounds(tuple((value, evidence) for _, value in wanted)))
    if analysis.failure is not None:
        return unanalysed(analysis.failure)
    if analysis.ungrounded is None:
        return None
    path, value = wanted[analysis.ungrounded]
    message = (
        f"{quoted(path)} is {clipped(canonical(value, Limits()), 100)}, which no source or tool "
        "result gives; it must stand there exactly, in the same unit"
    )
    return block(Reason.UNGROUNDED_ARGUMENT, message)


def refuse_over_cap(
    context: DecisionContext, rule: ToolRule, arguments: Arguments
) -> Outcome | None:
    for cap in rule.caps:
        amount = amount_of(arguments, cap)
        name = quoted(cap.argument or "")
        if amount is None:
            return block(Reason.RULE_ERROR, f"{name} is capped, so it must be a number, 0 or more")
        total = exact_sum(context.session.calls.total(cap), amount)
        if total > cap.most:
            most = format(cap.most, "f")
            message = (
                f"this call would bring {name} to {clipped(format(total, 'f'), 50)}, "
                f"over the session's cap of {most} for {quoted(cap.pattern)}"
                if cap.argument
                else f"the session has used its {most} calls to {quoted(cap.pattern)}"
            )
            return block(Reason.CAP_EXCEEDED, message)
    return None


def lock_name(template: str, arguments: Arguments) -> str:
    def fill(field: re.Match[str]) -> str:
        try:
            value = argument(arguments, field[1])
        except KeyError:
            value = None
        if value is None or isinstance(value, bool | dict | list):
            raise ConditionError(f"the lock needs {quoted(field[1])}, as a string or a number")
        return value if isinstance(value, str) else plain_number(value)

    name = LOCK_FIELD.sub(fill, template)
    if len(name) > NAME_CHARACTERS:
        return f"{name[:100]}#{sha256(name.encode()).hexdigest()}"
    return name
