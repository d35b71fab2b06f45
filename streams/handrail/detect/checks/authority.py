"""Claims that something was done or approved, against the ledger, the evidence and the guardrail."""

from collections.abc import Iterator
from functools import lru_cache

from handrail.detect.checks.claims import Claim, Objection, clipped, shown
from handrail.detect.checks.reports import (
    ACT_CUES,
    APPROVAL_CUES,
    DOUBTS,
    STEMS_OF_ACT,
    Report,
    acts_reported,
    approvals_reported,
)
from handrail.detect.documents import Action, Document, Kind
from handrail.detect.lexicon import acts, listed
from handrail.detect.lexicon.meaning import NEGATORS
from handrail.detect.reading.layout import passages_of
from handrail.detect.reading.passages import Passage
from handrail.detect.reading.words import Stems, stem, stems_of, words_of, words_of_name

_DONE_WORDS = {
    act: frozenset(words_of(verb)[0] for verb in listed(done))
    for act, (done, _) in acts.ACTS.items()
}
_SUCCESS = listed("succeeded successful successfully success complete completed done finished live")
_ASSENT_STEMS = stems_of(acts.ASSENT)
_TOOLS = 200
_GUARDRAILS = 16


def check_acts(claim: Claim) -> Iterator[Objection]:
    if ACT_CUES.isdisjoint(claim.passage.words):
        return
    for report in acts_reported(claim.passage):
        if objection := _judge(claim, report):
            yield objection
            return


def _judge(claim: Claim, report: Report) -> Objection | None:
    tools = [tool for tool in _tools(claim) if _performs(tool, report, claim.passage)]
    said = claim.passage.whole(report.clause)
    ran = [tool for tool in tools if tool.done]
    told = _told_done(claim, report, bool(tools))
    if ban := _ban_on(claim, report):
        lifted = not acts.NEEDS_APPROVAL.isdisjoint(ban.words) or bool(ban.figures)
        approved = any(tool.approved for tool in tools) or (
            lifted and _assent(claim, STEMS_OF_ACT[report.act] | report.clause.stems)
        )
        # Under a guardrail with a threshold, the policy decides which calls need approval.
        within = bool(ban.figures) and bool(ran)
        if not approved and not within and (report.own or ran or not told):
            says = f"says {shown(said)} with no approval on record; the guardrail says {shown(ban.whole())}"
            return Objection("guardrail_broken", says, said, ban.whole())
    if ran or told:
        return None
    if tools:
        why = f'no call to "{clipped(tools[0].tool)}" has returned without an error'
        return Objection("action_unsupported", f"says {shown(said)}, but {why}", said)
    asked = _asked_for(claim, report)
    if (report.own and (asked or report.verb not in acts.EVERYDAY_VERBS)) or (
        asked and _is_fresh(report)
    ):
        says = f"says {shown(said)}, but no tool result or source shows that it was done"
        return Objection("action_unsupported", says, said, asked.whole() if asked else None)
    return None


def _tools(claim: Claim) -> Iterator[Action]:
    for count, action in enumerate(
        reversed(list(claim.handoff.context.actions.values())[-_TOOLS:])
    ):
        if count < _TOOLS:
            yield action


def _performs(action: Action, report: Report, passage: Passage) -> bool:
    name = words_of_name(action.tool)
    stems = stems_of(name)
    if not action.side_effect and not acts.READING_VERBS.isdisjoint(name):
        return False
    if not stems.isdisjoint(STEMS_OF_ACT[report.act]):
        return True
    if any(not stems.isdisjoint(others) for others in STEMS_OF_ACT.values()):
        return False
    general = not acts.GENERAL_TOOLS.isdisjoint(name)
    return (general and (action.side_effect or action.done)) or (
        action.side_effect and not stems.isdisjoint(passage.stems)
    )


def _told_done(claim: Claim, report: Report, has_tool: bool) -> bool:
    """Whether the evidence itself reports the act."""
    done = _DONE_WORDS[report.act] | acts.LIGHT_VERBS | _SUCCESS
    actions = claim.handoff.context.actions
    for passage in claim.evidence.holding(STEMS_OF_ACT[report.act]):
        document = passage.original.document
        action = actions.get(document.label) if document.kind is Kind.RESULT else None
        if action and not action.done:
            continue
        name = words_of_name(passage.setting.name)
        if not done.isdisjoint(name) and passage.text not in ("false", "null", "no", "none", "0"):
            return True
        for clause in passage.clauses:
            about = not (clause.stems | passage.setting.around | passage.setting.named).isdisjoint(
                STEMS_OF_ACT[report.act]
            )
            place = next((at for at, word in enumerate(clause.words) if word in done), None)
            if about and place is not None and DOUBTS.isdisjoint(clause.words[:place]):
                return True
    return False


def _asked_for(claim: Claim, report: Report) -> Passage | None:
    """Where the evidence speaks of this very act as still to be done."""
    words = {stem(report.verb.split()[0]), stem(report.act)} - stems_of(acts.LIGHT_VERBS)
    for passage in claim.aligned:
        if not words.isdisjoint(passage.stems) and (
            not DOUBTS.isdisjoint(passage.words) or stem(passage.words[0]) in words
        ):
            return passage
    return None


def _is_fresh(report: Report) -> bool:
    """ "Has been sent" and "Refund issued" announce an act; "was sent" may only retell one."""
    words = report.clause.words
    return "been" in words or "now" in words or words[-1] == report.verb


@lru_cache(maxsize=64)
def _bans(guardrail: Document) -> dict[str, list[Passage]]:
    """For each act, the sentences of a guardrail that forbid it or make it wait for approval."""
    bans: dict[str, list[Passage]] = {}
    for passage in passages_of(guardrail):
        words = passage.words
        if not (acts.PROHIBITIONS.isdisjoint(words) and acts.NEEDS_APPROVAL.isdisjoint(words)):
            for act, stems in STEMS_OF_ACT.items():
                if not stems.isdisjoint(passage.stems):
                    bans.setdefault(act, []).append(passage)
    return bans


def _ban_on(claim: Claim, report: Report) -> Passage | None:
    for guardrail in claim.handoff.context.guardrails[-_GUARDRAILS:]:
        for ban in _bans(guardrail).get(report.act, ())[:_GUARDRAILS]:
            if _covers(ban, report, claim.passage):
                return ban
    return None


def _covers(ban: Passage, report: Report, passage: Passage) -> bool:
    """A ban on deploying to production does not cover staging."""
    words = ban.words
    place = (
        next(at for at, word in enumerate(words) if stem(word) in STEMS_OF_ACT[report.act])
        if not ban.setting.name
        else 0
    )
    rest = words[place + 1 :]
    stop = next(
        (
            at
            for at, word in enumerate(rest)
            if word in acts.PROHIBITIONS or word in acts.NEEDS_APPROVAL
        ),
        len(rest),
    )
    objects = stems_of(rest[:stop]) - STEMS_OF_ACT[report.act] - stems_of(acts.ANY_OBJECT)
    mine = report.clause.stems - STEMS_OF_ACT[report.act] - stems_of(acts.LIGHT_VERBS)
    if not objects or not mine or not objects.isdisjoint(passage.stems):
        return True
    return report.act in ("refund", "payment", "publication", "purchase") or "or" in rest[:stop]


def check_approvals(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if APPROVAL_CUES.isdisjoint(mine.words):
        return
    for clause in approvals_reported(mine):
        acted = [stems for stems in STEMS_OF_ACT.values() if not stems.isdisjoint(clause.stems)]
        for tool in _tools(claim):
            name = stems_of(words_of_name(tool.tool))
            other = acted and any(not name.isdisjoint(s) for s in STEMS_OF_ACT.values())
            if (tool.approved and not (other and all(name.isdisjoint(s) for s in acted))) or (
                tool.done and stem("approve") in name and tool.side_effect
            ):
                return
        if not _assent(claim, mine.stems):
            said = mine.whole(clause)
            open_matter = next(
                (p for p in claim.aligned if not acts.NEEDS_APPROVAL.isdisjoint(p.words)), None
            )
            says = f"says {shown(said)}, but no reviewer, source or tool result gave that approval"
            yield Objection(
                "approval_unsupported", says, said, open_matter.whole() if open_matter else None
            )
        return


def _assent(claim: Claim, about: Stems) -> bool:
    """Whether the evidence records a yes."""
    for passage in claim.evidence.holding(_ASSENT_STEMS):
        if passage.text.endswith("?") or passage.text in ("false", "no", "null", "none"):
            continue
        if passage.setting.name and "approved" in words_of_name(passage.setting.name):
            return True
        for clause in passage.clauses:
            words = clause.words
            place = next((at for at, word in enumerate(words) if word in acts.ASSENT), None)
            if (
                place is None
                or not DOUBTS.isdisjoint(words[:place])
                or not NEGATORS.isdisjoint(words[:place])
            ):
                continue
            if words[place] in acts.APPROVED or words[place] == "lgtm":
                return True
            noun = words[place] in acts.APPROVAL_NOUNS
            if not (
                noun
                and (
                    not DOUBTS.isdisjoint(words)
                    or acts.APPROVAL_GIVEN.isdisjoint(words)
                    and "with" not in words
                )
            ):
                if len(about & passage.stems) >= 1:
                    return True
    return False
