"""The rules' names and default severities. Policies name them, so a name never changes."""

from collections.abc import Mapping
from types import MappingProxyType

from handrail.core.findings import Severity

RULES: Mapping[str, Severity] = MappingProxyType(
    {
        "figure_changed": Severity.HIGH,
        "figure_swapped": Severity.HIGH,
        "figure_overstated": Severity.MEDIUM,
        "figure_unsupported": Severity.MEDIUM,
        "figure_unchecked": Severity.LOW,
        "negation_flipped": Severity.HIGH,
        "direction_reversed": Severity.HIGH,
        "roles_swapped": Severity.MEDIUM,
        "hedge_dropped": Severity.MEDIUM,
        "quantifier_widened": Severity.MEDIUM,
        "cause_unsupported": Severity.MEDIUM,
        "name_replaced": Severity.MEDIUM,
        "name_unsupported": Severity.MEDIUM,
        "name_unchecked": Severity.LOW,
        "approval_unsupported": Severity.HIGH,
        "action_unsupported": Severity.HIGH,
        "guardrail_broken": Severity.HIGH,
        "text_unreadable": Severity.LOW,
    }
)
