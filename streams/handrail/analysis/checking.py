"""Runs the rules over a handoff, and turns their objections into findings."""

from collections.abc import Iterator

from handrail.analysis.checks.claims import Claim, Handoff, Objection, clipped
from handrail.analysis.checks.figures import check_figures
from handrail.analysis.checks.flags import check_flags
from handrail.analysis.checks.language import UNREADABLE, check_foreign, is_foreign
from handrail.analysis.checks.names import check_names
from handrail.analysis.checks.opposites import check_opposites
from handrail.analysis.checks.roles import check_roles
from handrail.analysis.checks.schedule import checks_for
from handrail.analysis.evidence import Evidence, Index, most_alike
from handrail.analysis.reading.passages import Passage
from handrail.analysis.readings import wording_of
from handrail.core.detector_rules import RULES
from handrail.core.findings import Finding, Severity

FINDINGS = 20
_PROJECTIONS = 32

Projection = tuple[int, int, Evidence]
"""A stretch of the text that is said to come from one parent, with that parent's evidence."""


def findings_of(handoff: Handoff, index: Index) -> list[Finding]:
    """The gravest findings, and among equals the first in the text."""
    found: dict[Severity, list[Finding]] = {
        Severity.HIGH: [],
        Severity.MEDIUM: [],
        Severity.LOW: [],
    }
    unreadable = False
    for objection in _objections(handoff, index):
        rule = objection.rule
        level = handoff.context.severities.get(rule, RULES[rule])
        if level == "off" or (unreadable and rule == UNREADABLE):
            continue
        unreadable |= rule == UNREADABLE
        severity = Severity(level)
        if len(found[severity]) < FINDINGS:
            message = f"{clipped(handoff.reading.document.label)} {objection.says}"
            finding = Finding(rule, severity, message, objection.claim, objection.evidence)
            found[severity].append(finding)
        if len(found[Severity.HIGH]) == FINDINGS:
            break
    return [finding for findings in found.values() for finding in findings][:FINDINGS]


def _objections(handoff: Handoff, index: Index) -> Iterator[Objection]:
    everything = Evidence(index, handoff.context.evidence)
    projections = _projections(handoff, index)
    seen: set[str] = set()
    for number, passage in enumerate(handoff.reading.passages):
        evidence = (projections and _evidence_for(passage, projections)) or everything
        wording = wording_of(passage)
        if evidence.settles(wording) or (wording in seen and evidence is everything):
            continue
        claim = Claim(handoff, number, evidence)
        objections = _judge(claim)
        if evidence is everything:
            seen.add(wording)
        if not objections and claim.stands_alone:
            evidence.settle(wording)
        yield from objections


def _judge(claim: Claim) -> list[Objection]:
    passage = claim.passage
    if is_foreign(passage):
        return list(check_foreign(claim))
    objections = list(check_figures(claim)) if passage.figures else []
    for check in checks_for(claim, authority=True):
        objections += check(claim)
    if claim.evidence.has_flags or passage.setting.name:
        objections += check_flags(claim)
    if claim.aligned:
        objections += check_opposites(claim)
        objections += check_roles(claim)
    if claim.novel:
        objections += check_names(claim)
    if 3 * len(claim.novel) > 2 * len(passage.stems):
        # The evidence is silent here, so the claim is held to what its parents said.
        claim.align(most_alike(passage.stems, claim.handoff.parents))
        if claim.aligned:
            for check in (*checks_for(claim, authority=False), check_opposites, check_roles):
                objections += check(claim)
    return objections


def _projections(handoff: Handoff, index: Index) -> list[Projection]:
    context, text = handoff.context, handoff.reading.document.text
    stretches: dict[tuple[int, int], int] = {}
    for parent, part in sorted(context.claims.items())[:_PROJECTIONS]:
        if (start := text.find(part)) >= 0 and (behind := context.claims_evidence.get(parent, 0)):
            stretch = (start, start + len(part))
            stretches[stretch] = stretches.get(stretch, 0) | behind
    return [(start, end, Evidence(index, behind)) for (start, end), behind in stretches.items()]


def _evidence_for(passage: Passage, projections: list[Projection]) -> Evidence | None:
    origin = passage.original.folded.origin
    start, end = origin(passage.start), origin(passage.start + len(passage.text.rstrip(".!?")))
    return next((own for first, last, own in projections if first <= start and end <= last), None)
