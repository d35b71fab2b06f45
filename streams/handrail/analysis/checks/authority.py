"""Claims that something was done or approved, against the ledger, evidence and guardrail."""

from collections.abc import Iterator

from handrail.analysis.checks import deeds
from handrail.analysis.checks.claims import Claim, Objection, clipped, shown
from handrail.analysis.checks.guardrails import Ban, ban_on
from handrail.analysis.checks.reports import (
    Report,
    acts_reported,
    approvals_reported,
)
from handrail.analysis.lexicon.acts import EVERYDAY_VERBS, NEEDS_APPROVAL
from handrail.core.documents import Action


def check_acts(claim: Claim) -> Iterator[Objection]:
    for report in acts_reported(claim.passage):
        is_planned = not report.own and claim.proposes(report.clause.start)
        if not is_planned and (objection := _judge(claim, report)):
            yield objection
            return


def _judge(claim: Claim, report: Report) -> Objection | None:
    mine = claim.passage
    said = mine.whole(report.clause)
    tools = [tool for tool in deeds.tools_of(claim) if deeds.performs(tool, report, mine)]
    ran = any(deeds.succeeded(claim, tool) for tool in tools)
    told = deeds.told_done(claim, report)

    ban = ban_on(report, mine, claim.handoff.context.guardrails)
    # What the evidence says that others did breaks no guardrail.
    if ban and (report.own or ran or not told) and not _is_lifted(claim, report, ban, tools, ran):
        rule = ban.passage.whole()
        says = f"says {shown(said)} with no approval on record; the guardrail says {shown(rule)}"
        return Objection("guardrail_broken", says, said, rule)
    if ran or told:
        return None
    if tools:
        says = f'says {shown(said)}, but no call to "{clipped(tools[0].tool)}" has succeeded'
        return Objection("action_unsupported", says, said)
    asked = deeds.asked_for(claim, report)
    # "We paid" or "Bought in May" is as often the customer's voice as the agent's.
    is_everyday = report.verb in EVERYDAY_VERBS or (
        report.act in ("payment", "purchase") and "i" not in mine.words
    )
    if (report.own and not is_everyday) or (asked and report.announces):
        says = f"says {shown(said)}, but no tool result or source shows that it was done"
        return Objection("action_unsupported", says, said, asked.whole() if asked else None)
    return None


def _is_lifted(claim: Claim, report: Report, ban: Ban, tools: list[Action], ran: bool) -> bool:
    # Where the guardrail sets a threshold, the policy has decided which calls needed approval.
    if any(tool.approved for tool in tools) or (ban.has_threshold and ran):
        return True
    return ban.yields_to_approval and deeds.assented(claim, report.clause.stems)


def check_approvals(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    for clause in approvals_reported(mine):
        if deeds.reviewer_approved(claim, clause) or deeds.assented(claim, clause.stems):
            continue
        said = mine.whole(clause)
        awaited = next((p for p in claim.aligned if not NEEDS_APPROVAL.isdisjoint(p.words)), None)
        says = f"says {shown(said)}, but no reviewer, source or tool result gave that approval"
        yield Objection("approval_unsupported", says, said, awaited.whole() if awaited else None)
        return
