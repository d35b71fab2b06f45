"""A rerun's analyses: the recorded ones while the question is the same, or else new ones."""

from collections.abc import Callable

from handrail.analysis import Analyser
from handrail.audit.lineage import Graph
from handrail.core.analysis import Analysis, AnalysisRequest, CheckHandoff
from handrail.core.detector_rules import RULES
from handrail.core.entries import Entry
from handrail.core.policy import Policy
from handrail.core.policy_tables import Mode
from handrail.core.verdicts import ACCEPTING, Reason, Verdict

_AFTER_DETECTION = {Reason.ACCEPTED, Reason.DRIFT, Reason.AWAITING_JUDGE}


class Reanalysis:
    def __init__(
        self, past: Graph, past_policy: Callable[[str], Policy], *, redetect: bool
    ) -> None:
        self._past, self._past_policy = past, past_policy
        self._detector = Analyser()
        self._evidence_differs = redetect
        self._tools = {node.first.header.tool for node in past.nodes.values()} - {None}
        self._alike: dict[tuple[str, str], bool] = {}

    def note(self, entry: Entry) -> None:
        """Once an event's fate differs in the rerun, later ones rest on other texts."""
        header = entry.header
        then = self._past.nodes[header.event_id].last.header.verdict
        if header.verdict is not Verdict.HOLD:
            self._evidence_differs |= (header.verdict in ACCEPTING) != (then in ACCEPTING)

    def answer(self, request: AnalysisRequest, policy: Policy) -> Analysis:
        for entry in () if self._evidence_differs else self._past.nodes[request.event_id].entries:
            then = self._past_policy(entry.header.policy)
            recorded = entry.analysis or _before_analyses_were_recorded(entry, request, then)
            if recorded and self._ask_alike(then, policy):
                return recorded
        return self._detector(request)

    def _ask_alike(self, then: Policy, now: Policy) -> bool:
        pair = (then.digest, now.digest)
        if pair not in self._alike:
            self._alike[pair] = self._bearing_on_analysis(then) == self._bearing_on_analysis(now)
        return self._alike[pair]

    def _bearing_on_analysis(self, policy: Policy) -> object:
        rules = [policy.rule_for(tool or "") for tool in self._tools]
        tools = [
            rule and (rule.side_effect, rule.evidence, rule.trusted, rule.grounded)
            for rule in rules
        ]
        return policy.tables.handoffs.rules, tools


def _before_analyses_were_recorded(
    entry: Entry, request: AnalysisRequest, policy: Policy
) -> Analysis | None:
    """Engine 1 ran the detector inside the fold, and kept only the findings."""
    header = entry.header
    detected = (header.would_reason or header.reason) in _AFTER_DETECTION
    if header.engine > 1 or not detected or policy.tables.handoffs.mode is Mode.SEMANTIC:
        return None
    if not isinstance(request.check, CheckHandoff):
        return Analysis("1")
    return Analysis("1", tuple(finding for finding in entry.findings if finding.rule in RULES))
