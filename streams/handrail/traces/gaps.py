"""What a model was shown and the trace does not record.

A statement with no support is drift only if all the evidence is at hand. Where some is missing the
statement is unchecked. A contradiction stands whatever else the model saw.
"""

from collections.abc import Sequence

from handrail.core.findings import Finding, Severity
from handrail.core.wording import quoted
from handrail.traces.authors import figures_in
from handrail.traces.graph import Trace, TraceNode
from handrail.traces.side_effects import only_reads

_UNSUPPORTED_FACTS = (
    "figure_unsupported",
    "name_unsupported",
    "cause_unsupported",
    "judge_unsupported",
)
_UNSUPPORTED_ACTS = ("action_unsupported", "approval_unsupported")


class Gaps:
    def __init__(self, trace: Trace, block_at: Severity) -> None:
        self._block_at = block_at
        self._earlier_figures = figures_in("\n".join(trace.earlier_turns))
        self._behind: dict[str, TraceNode] = {}
        """For each node, an incomplete one at or behind it: one that may have acted, if any has."""
        for node in trace.nodes:
            found = [
                self._behind[id] for id in (*node.parents, *node.context) if id in self._behind
            ]
            if gap := max([node] * node.incomplete + found, key=_may_have_acted, default=None):
                self._behind[node.id] = gap

    def explaining(self, node: TraceNode, findings: Sequence[Finding]) -> str | None:
        """What is missing, if that could explain every finding that blocks this node."""
        blocking = [finding for finding in findings if finding.severity.reaches(self._block_at)]
        left = [finding for finding in blocking if not self._repeats_earlier_turn(finding)]
        if not left:
            return "a turn from before the trace began" if blocking else None
        gap = self._behind.get(node.id)
        if gap is None:
            return None
        rules = _UNSUPPORTED_FACTS + _UNSUPPORTED_ACTS * _may_have_acted(gap)
        if all(finding.rule in rules for finding in left):
            return f"what the trace does not record of {quoted(gap.label)}"
        return None

    def _repeats_earlier_turn(self, finding: Finding) -> bool:
        figures = figures_in(finding.claim.quote) if finding.claim else set()
        is_unsupported = finding.rule == "figure_unsupported"
        return is_unsupported and bool(figures) and figures <= self._earlier_figures


def _may_have_acted(gap: TraceNode) -> bool:
    return gap.text is None and not only_reads(gap.label)
