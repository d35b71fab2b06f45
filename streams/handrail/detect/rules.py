"""The rules' names and default severities. Policies name them, so a name never changes."""

from collections.abc import Mapping
from types import MappingProxyType

from handrail.detect.findings import Severity

RULES: Mapping[str, Severity] = MappingProxyType(
    {
        "figure_changed": Severity.HIGH,
        "figure_unsupported": Severity.MEDIUM,
    }
)
