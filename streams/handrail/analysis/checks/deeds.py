"""What the ledger and the evidence know of an act or an approval."""

from itertools import islice

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.reports import DOUBTS, STEMS_OF_ACT, Report
from handrail.analysis.lexicon import acts, listed
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, stem, stems_of, words_of, words_of_name
from handrail.core.documents import Action, Kind

_DONE_WORDS = {
    act: acts.LIGHT_VERBS.union(acts.FINISHED, (words_of(verb)[0] for verb in listed(done)))
    for act, (done, _) in acts.ACTS.items()
}
_ACT_STEMS = frozenset().union(*STEMS_OF_ACT.values())
_ASSENT_STEMS = stems_of(acts.ASSENT)
_EMPTY_VALUES = ("false", "null", "no", "none", "0")
_TOOLS = 200


def tools_of(claim: Claim) -> list[Action]:
    return list(islice(claim.handoff.context.actions.values(), _TOOLS))


def performs(action: Action, report: Report, passage: Passage) -> bool:
    """Whether this tool, by its name, could have done the act."""
    name = words_of_name(action.tool)
    stems = stems_of(name)
    if not action.side_effect and not acts.READING_VERBS.isdisjoint(name):
        return False
    if not stems.isdisjoint(_ACT_STEMS):
        return not stems.isdisjoint(STEMS_OF_ACT[report.act])
    if not acts.GENERAL_TOOLS.isdisjoint(name):
        return action.side_effect or action.done
    return action.side_effect and not stems.isdisjoint(passage.stems)


def has_effect(action: Action) -> bool:
    """Whether the policy, or failing that the tool's name, says that it acts."""
    name = words_of_name(action.tool)
    only_looks = not acts.READING_VERBS.isdisjoint(name)
    return action.side_effect or not (only_looks or _ACT_STEMS.isdisjoint(stems_of(name)))


def succeeded(claim: Claim, action: Action) -> bool:
    """A call can return without an error and still say that it failed."""
    result = claim.evidence.last_result(action.tool)
    return action.done and not (result and result.failure)


def told_done(claim: Claim, report: Report) -> bool:
    """Whether the evidence itself reports the act."""
    done, stems = _DONE_WORDS[report.act], STEMS_OF_ACT[report.act]
    for passage in claim.evidence.holding(stems):
        document = passage.original.document
        action = claim.handoff.context.actions.get(document.label)
        if document.kind is Kind.RESULT and action and not succeeded(claim, action):
            continue
        setting = passage.setting
        if not done.isdisjoint(words_of_name(setting.name)) and passage.text not in _EMPTY_VALUES:
            return True
        for clause in passage.clauses:
            about = not stems.isdisjoint(clause.stems | setting.around | setting.named)
            if about and _plain_word(clause, done):
                return True
    return False


def asked_for(claim: Claim, report: Report) -> Passage | None:
    """Where the evidence speaks of this very act as still to be done."""
    stems = stems_of({report.verb.split()[0], report.act} - acts.LIGHT_VERBS)
    for passage in claim.aligned:
        for clause in passage.clauses:
            place = next((at for at, w in enumerate(clause.words) if stem(w) in stems), None)
            if place is not None and (place == 0 or not DOUBTS.isdisjoint(clause.words)):
                return passage
    return None


def reviewer_approved(claim: Claim, clause: Clause) -> bool:
    """Whether the ledger holds an approval, other than one that is plainly for another act."""
    about = clause.stems - _ASSENT_STEMS
    acted = [stems for stems in STEMS_OF_ACT.values() if not stems.isdisjoint(about)]
    for tool in tools_of(claim):
        name = stems_of(words_of_name(tool.tool))
        for_another = acted and name & _ACT_STEMS and all(map(name.isdisjoint, acted))
        if tool.approved and not for_another:
            return True
        if stem("approve") in name and tool.side_effect and succeeded(claim, tool):
            return True
    return False


def assented(claim: Claim, about: Stems) -> bool:
    """Whether the evidence records a yes that fits better than any approval still awaited."""
    about -= _ASSENT_STEMS
    given = awaited = -1
    for passage in claim.evidence.holding(_ASSENT_STEMS):
        if passage.text.endswith("?") or passage.text in _EMPTY_VALUES:
            continue
        if not acts.APPROVED.isdisjoint(words_of_name(passage.setting.name)):
            return True
        for clause in passage.clauses:
            fit = len(about & (clause.stems | passage.setting.around))
            if _gives_assent(clause, bool(about & passage.stems)):
                given = max(given, fit)
            elif not acts.NEEDS_APPROVAL.isdisjoint(clause.words) and _is_awaited(clause):
                awaited = max(awaited, fit)
    return given >= 0 and (given >= awaited or awaited < 2)


def _gives_assent(clause: Clause, related: bool) -> bool:
    word = _plain_word(clause, acts.ASSENT)
    if word in acts.APPROVAL_NOUNS:
        given = "with" in clause.words or not acts.APPROVAL_GIVEN.isdisjoint(clause.words)
        return related and given and DOUBTS.isdisjoint(clause.words)
    return word in acts.APPROVED or word == "lgtm" or (bool(word) and related)


def _is_awaited(clause: Clause) -> bool:
    return not acts.AWAITED.isdisjoint(clause.words)


def _plain_word(clause: Clause, wanted: frozenset[str]) -> str:
    """The first of these words in the clause, unless it is denied or only planned."""
    for word in clause.words:
        if word in wanted:
            return word
        if word in DOUBTS:
            break
    return ""
