"""The rules for sources and handoffs."""

import re

from msgspec.structs import replace

from handrail.core import recovery
from handrail.core.analysis import AnalysisNeeded, CheckHandoff
from handrail.core.cel_values import cel_value
from handrail.core.conditions import ConditionError, Subject, condition
from handrail.core.decision_context import DecisionContext
from handrail.core.documents import Context, Document, Kind
from handrail.core.envelopes import Expired, Judged, JudgeFailed
from handrail.core.events import Handoff, Source
from handrail.core.findings import Finding, Severity, Span
from handrail.core.findings_limits import bounded, within_limits
from handrail.core.limits import FINDINGS, QUOTE_CHARACTERS
from handrail.core.outcomes import Outcome, after, allow, block, hold, unanalysed
from handrail.core.policy_tables import Mode
from handrail.core.questions import JudgeRequest, Question
from handrail.core.session import SessionState
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped, quoted

_VISIBLE = re.compile(r"[^\s\x00-\x1f\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff]")

NO_SOURCE = block(
    Reason.NO_SOURCE, "no source lies behind it; publish the prompt as a source first"
)


def decide_source(source: Source) -> Outcome:
    if not _VISIBLE.search(source.text):
        return block(Reason.BLANK_TEXT, "the source's text is blank")
    return allow("recorded as evidence")


def decide_handoff(context: DecisionContext, handoff: Handoff) -> Outcome:
    if not _VISIBLE.search(handoff.text):
        return block(Reason.BLANK_TEXT, f"{quoted(handoff.agent_id)} handed off blank text")
    lineage = context.session.lineage
    evidence, texts = lineage.behind(context.parents)
    if context.held is not None:
        evidence |= lineage.nodes[handoff.id].preceding
    elif not handoff.parents:
        evidence = lineage.evidence
    if not evidence:
        return NO_SOURCE
    if refusal := _refuse_claims(context, handoff):
        return refusal
    settings = context.policy.tables.handoffs
    findings: list[Finding] = []
    if settings.mode is not Mode.SEMANTIC:
        if context.analysis is None:
            raise AnalysisNeeded(_check_of(context, handoff, evidence, texts))
        if context.analysis.failure is not None:
            return unanalysed(context.analysis.failure)
        findings += context.analysis.findings
    try:
        findings[:0] = _custom_findings(context, handoff, texts)
    except ConditionError as error:
        return block(Reason.RULE_ERROR, str(error))

    reply = context.reply if context.waited_for == Reason.AWAITING_JUDGE else None
    if isinstance(reply, Judged):
        findings += [
            replace(bounded(finding), severity=Severity(severity))
            for finding in reply.findings[:FINDINGS]
            if (severity := settings.rules.get(finding.rule, finding.severity.value)) != "off"
        ]
    found = within_limits(findings) if findings else ()
    if found and found[0].severity.reaches(settings.block_at):
        return _drift(context, handoff, found)
    if reply is None and settings.mode is not Mode.DETERMINISTIC:
        deadline = after(context.now, context.policy.tables.judge.timeout_seconds)
        return hold(Reason.AWAITING_JUDGE, "waiting for the judge", deadline)
    if reply is not None and not isinstance(reply, Judged):
        return _without_judge(context, found)
    message = f"allowed with a note: {found[0].message}" if found else "no drift found"
    return Outcome(Verdict.ALLOW, Reason.ACCEPTED, message, findings=found)


def judge_request(session: SessionState, question: Question) -> JudgeRequest | None:
    """What the judge needs for a question, or None if it has been answered."""
    held = session.holds.asked_at(question.seq)
    if held is None:
        return None
    lineage = session.lineage
    node = lineage.nodes[question.event_id]
    evidence, texts = lineage.behind(tuple(link.id for link in held.header.parents))
    evidence |= node.preceding
    return JudgeRequest(
        session_id=session.id,
        event_id=question.event_id,
        agent_id=held.header.agent_id or "",
        text=node.first.text or "",
        guardrail=session.guardrail,
        parents=tuple(lineage.documents[number] for number in texts),
        evidence=tuple(d for number, d in enumerate(lineage.documents) if evidence >> number & 1),
    )


def _drift(context: DecisionContext, handoff: Handoff, found: tuple[Finding, ...]) -> Outcome:
    session = context.session
    freezes = session.drifts.get(handoff.agent_id, 0) >= context.policy.tables.handoffs.retries
    packet = recovery.after_drift(session, handoff, context.parents, frozen=freezes)
    verdict = Verdict.FREEZE if freezes else Verdict.BLOCK
    return Outcome(verdict, Reason.DRIFT, found[0].message, findings=found, recovery=packet)


def _refuse_claims(context: DecisionContext, handoff: Handoff) -> Outcome | None:
    for parent_id, part in sorted((handoff.claims or {}).items()):
        name = quoted(parent_id)
        if parent_id not in context.parents:
            return block(Reason.INVALID_CLAIM, f"the claims name {name}, which is not a parent")
        if not part.strip() or part not in handoff.text:
            return block(Reason.INVALID_CLAIM, f"the claim for {name} is not a part of the text")
    return None


def _check_of(
    context: DecisionContext, handoff: Handoff, evidence: int, texts: tuple[int, ...]
) -> CheckHandoff:
    session = context.session
    claims: dict[int, str] = {}
    claims_evidence: dict[int, int] = {}
    for parent_id, part in sorted((handoff.claims or {}).items()):
        behind, nearest = session.lineage.behind((parent_id,))
        if nearest:
            claims[nearest[-1]], claims_evidence[nearest[-1]] = part, behind
    surroundings = Context(
        parents=texts,
        evidence=evidence,
        claims=claims,
        claims_evidence=claims_evidence,
        guardrails=session.guardrails,
        actions=session.calls.actions,
        severities=context.policy.tables.handoffs.rules,
    )
    document = Document(handoff.id, Kind.HANDOFF, handoff.agent_id, handoff.text)
    return CheckHandoff(document, surroundings)


def _custom_findings(
    context: DecisionContext, handoff: Handoff, texts: tuple[int, ...]
) -> list[Finding]:
    rules = context.policy.tables.handoffs.custom
    if not rules:
        return []
    variables = {
        "text": handoff.text,
        "agent_id": handoff.agent_id,
        "guardrail": context.session.guardrail or "",
        "parents": [context.session.lineage.documents[number].text for number in texts],
    }
    opening = handoff.text[:QUOTE_CHARACTERS]
    findings = []
    for name, rule in rules.items():
        try:
            compiled = condition(rule.when, Subject.HANDOFF)
            fired = compiled.holds({read: cel_value(variables[read]) for read in compiled.names})
        except ConditionError as error:
            raise ConditionError(f"the custom rule {quoted(name)} {error}") from None
        if fired:
            message = rule.message or f"the text breaks the custom rule {quoted(name)}"
            span = Span(handoff.id, 0, len(opening), opening)
            findings.append(Finding(name, rule.severity, message, span))
    return findings


def _without_judge(context: DecisionContext, found: tuple[Finding, ...]) -> Outcome:
    cause = "it gave no verdict"
    if isinstance(context.reply, JudgeFailed):
        cause = clipped(context.reply.cause, 300)
    elif isinstance(context.reply, Expired):
        cause = "it did not answer in time"
    message = f"the judge failed: {cause}"
    if context.policy.tables.judge.on_failure == "warn":
        warning = Finding("judge_failed", Severity.LOW, message)
        return replace(allow(f"allowed with a note: {message}"), findings=(warning, *found))
    failure = Finding("judge_failed", Severity.HIGH, message)
    return replace(block(Reason.JUDGE_FAILED, message), findings=(failure, *found))
