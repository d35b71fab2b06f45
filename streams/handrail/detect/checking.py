"""Runs the rules over a handoff, and turns their objections into findings."""

from collections.abc import Callable, Iterator, Mapping

from handrail.detect.checks.authority import check_acts, check_approvals
from handrail.detect.checks.claims import Claim, Handoff, Objection, clipped
from handrail.detect.checks.figures import check_figures
from handrail.detect.checks.flags import check_flags
from handrail.detect.checks.language import check_language, is_foreign
from handrail.detect.checks.names import check_names
from handrail.detect.checks.negation import check_negation
from handrail.detect.checks.opposites import check_opposites
from handrail.detect.checks.outcomes import check_outcomes
from handrail.detect.checks.roles import check_reasons, check_roles
from handrail.detect.checks.strength import check_causes, check_hedges, check_quantifiers
from handrail.detect.evidence import Evidence, Index, most_alike
from handrail.detect.findings import Finding, Severity
from handrail.detect.reading.passages import Passage
from handrail.detect.readings import wording_of
from handrail.detect.rules import RULES

FINDINGS = 20

Check = Callable[[Claim], Iterator[Objection]]
_MEANING: tuple[Check, ...] = (
    check_negation,
    check_opposites,
    check_roles,
    check_reasons,
    check_hedges,
    check_quantifiers,
    check_causes,
)
_ENGLISH: tuple[Check, ...] = (
    check_figures,
    check_acts,
    check_approvals,
    check_flags,
    check_outcomes,
    *_MEANING,
    check_names,
)
_PROJECTIONS = 32


def findings_of(handoff: Handoff, index: Index) -> list[Finding]:
    """The gravest findings, and among equals the first in the text."""
    agent = clipped(handoff.reading.document.label)
    severities = handoff.context.severities
    found: dict[Severity, list[Finding]] = {level: [] for level in reversed(Severity)}
    unreadable = False
    for objection in _objections(handoff, index):
        if objection.rule == "text_unreadable":
            if unreadable:
                continue
            unreadable = True
        severity = _severity(objection.rule, severities)
        if severity and len(found[severity]) < FINDINGS:
            message = f"{agent} {objection.says}"
            found[severity].append(
                Finding(objection.rule, severity, message, objection.claim, objection.evidence)
            )
            if len(found[Severity.HIGH]) == FINDINGS:
                break
    return [finding for findings in found.values() for finding in findings][:FINDINGS]


def _severity(rule: str, changes: Mapping[str, str]) -> Severity | None:
    level = changes.get(rule, RULES[rule])
    return None if level == "off" else Severity(level)


def _objections(handoff: Handoff, index: Index) -> Iterator[Objection]:
    everything = Evidence(index, handoff.context.evidence)
    projections = _projections(handoff, index)
    seen: set[str] = set()
    for number, passage in enumerate(handoff.reading.passages):
        evidence = _evidence_for(passage, projections) or everything if projections else everything
        if evidence.states(passage):
            continue
        if evidence is everything:
            if (wording := wording_of(passage)) in seen:
                continue
            seen.add(wording)
        claim = Claim(handoff, number, evidence)
        if is_foreign(passage):
            yield from check_language(claim)
            yield from (o for o in check_figures(claim) if _is_plain_number(o))
            continue
        for check in _ENGLISH:
            yield from check(claim)
        if handoff.context.parents and _is_new(claim):
            # The evidence is silent here, so the claim is held to what its parents said.
            claim.aligned = most_alike(passage.stems, handoff.parents)
            for check in _MEANING if claim.aligned else ():
                yield from check(claim)


def _is_plain_number(objection: Objection) -> bool:
    """Other languages group digits and name magnitudes in their own ways."""
    return objection.rule == "figure_changed" and not {".", ","} & set(objection.claim.quote)


def _is_new(claim: Claim) -> bool:
    stems = claim.passage.stems
    return not claim.aligned or 3 * len(stems & claim.aligned[0].stems) < len(stems)


def _projections(handoff: Handoff, index: Index) -> list[tuple[int, int, Evidence]]:
    """The stretches of the text that are said to come from one parent, each with its evidence."""
    context, text = handoff.context, handoff.reading.document.text
    stretches: dict[tuple[int, int], int] = {}
    for parent, part in sorted(context.claims.items())[:_PROJECTIONS]:
        if (start := text.find(part)) >= 0 and (behind := context.claims_evidence.get(parent, 0)):
            stretch = (start, start + len(part))
            stretches[stretch] = stretches.get(stretch, 0) | behind
    return [(start, end, Evidence(index, behind)) for (start, end), behind in stretches.items()]


def _evidence_for(
    passage: Passage, projections: list[tuple[int, int, Evidence]]
) -> Evidence | None:
    origin = passage.original.folded.origin
    start, end = origin(passage.start), origin(passage.start + len(passage.text.rstrip(".!?")))
    return next(
        (found for first, last, found in projections if first <= start and end <= last), None
    )
