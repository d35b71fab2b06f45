"""An approval needs a record, and an act that a guardrail forbids needs an approval."""

import re
from collections.abc import Iterator

from handrail.analysis.checks.review import Objection, Review
from handrail.analysis.facts.acts import Act
from handrail.analysis.facts.figures import Amount
from handrail.analysis.facts.passages import Clause, Passage
from handrail.analysis.facts.terms import Terms, stems_in, stems_of
from handrail.analysis.lexicon import acts
from handrail.analysis.lexicon.meaning import CONDITIONS, NEGATORS, UNREAL
from handrail.analysis.matching.calls import ACT_STEMS, EndedCall
from handrail.analysis.matching.echoes import repeats_call
from handrail.analysis.text.records import name_in_words

_RECORDS_READ = 8
_TRIGGERS = acts.APPROVED | acts.APPROVAL_NOUNS | {"signed", "yes", "green", "ok", "ahead"}
_PHRASE = re.compile("|".join(sorted(acts.APPROVAL_PHRASES))).search
_NOT_GIVEN = NEGATORS | UNREAL - {"request", "requested", "check", "plan"} | {"only", "be", "can"}
_ASSENT_STEMS = stems_of(acts.ASSENT)
_APPROVAL_STEMS = stems_of(
    acts.NEEDS_APPROVAL | acts.APPROVAL_GIVEN | acts.ANY_OBJECT | acts.PROHIBITIONS
)
_NAMED_ACTS = {
    kind: stems_of(w for w, its in (acts.DONE | acts.ACT_NOUNS).items() if its == kind)
    for kind in ACT_STEMS
}


def check_approval(review: Review, passage: Passage) -> Iterator[Objection]:
    if _TRIGGERS.isdisjoint(passage.words) or passage.is_code or passage.is_question:
        return
    if passage.is_symbol:
        return
    for clause in passage.clauses:
        if passage.words[0] not in CONDITIONS and _claims_approval(clause):
            if not (
                _is_in_ledger(review, clause.stems - _ASSENT_STEMS)
                or is_approved_in_evidence(review, clause)
            ):
                wording = "says {claim}, but neither the ledger nor the evidence has that approval"
                yield Objection("approval_unsupported", wording, clause)
            return


def _claims_approval(clause: Clause) -> bool:
    words = clause.words
    if not _NOT_GIVEN.isdisjoint(words) or words[0] in ("after", "who", "which"):
        return False
    if _PHRASE(" ".join(words)):
        return True
    if not acts.APPROVAL_NOUNS.isdisjoint(words):
        return not acts.APPROVAL_GIVEN.isdisjoint(words)
    for index, word in enumerate(words):
        if word in acts.APPROVED and index:
            # In "an approved supplier" it is an adjective.
            follows = words[index + 1] if index + 1 < len(words) else ""
            is_passive = words[index - 1] in ("been", "was", "were", "has", "have", "ve")
            is_final = not follows and words[index - 1] not in ("pre", "are")
            return (
                is_passive or is_final or follows in ("the", "it", "this", "your", "a", "an", "by")
            )
    return False


def _is_in_ledger(review: Review, about: Terms) -> bool:
    """An approval of one act is none of another."""
    named = [
        kind
        for kind, stems in _NAMED_ACTS.items()
        if kind != acts.CHANGE and not stems.isdisjoint(about)
    ]
    tools = [action.tool for action in review.context.actions.values() if action.approved]
    tools += [call.document.label for call in review.calls if call.document.approved]
    for tool in tools:
        stems = stems_in(name_in_words(tool))
        its = [
            kind
            for kind, words in _NAMED_ACTS.items()
            if kind != acts.CHANGE and not words.isdisjoint(stems)
        ]
        if not named or not its or not stems.isdisjoint(about) or set(named) & set(its):
            return True
    return False


def is_approved_in_evidence(review: Review, claim: Clause | Act) -> bool:
    evidence = review.evidence
    stems = claim.stems if isinstance(claim, Clause) else claim.words
    about = stems - _APPROVAL_STEMS - _ASSENT_STEMS
    is_the_users = (
        isinstance(claim, Clause)
        and not {"you", "your"}.isdisjoint(claim.words[:2])
        and "been" not in claim.words
    )
    found = evidence.about(stems, 1, _RECORDS_READ) + evidence.about(
        _ASSENT_STEMS, 1, _RECORDS_READ
    )
    if is_the_users and any(
        evidence.document_of(p).trusted
        for b in evidence.blocks_with(())
        for p in b.passages[:1]
        if "yes" in b.spaced[:40]
    ):
        return True
    for passage in found:
        document = evidence.document_of(passage)
        if (
            not document.trusted
            or document.is_error
            or repeats_call(passage)
            or passage.is_question
        ):
            continue
        if passage.text == claim.passage.text:
            return True
        if passage.is_field and passage.scope.is_record:
            is_set = passage.value not in ("false", "null", "no", "none", "pending")
            label = passage.label.text.split()
            is_named = not acts.APPROVED.isdisjoint(label) or "approver" in label
            if not acts.APPROVED.isdisjoint(passage.words) or (is_set and is_named):
                return True
        elif (
            any(_assents(clause) for clause in passage.clauses)
            and passage.words[0] not in CONDITIONS
        ):
            is_plain = not acts.APPROVED.isdisjoint(passage.words) and len(passage.stems) <= 4
            if (
                is_the_users
                or is_plain
                or not about
                or not about.isdisjoint(passage.stems | passage.scope.terms)
            ):
                return True
    return False


def _assents(clause: Clause) -> bool:
    words = clause.words
    is_given = not acts.APPROVAL_NOUNS.isdisjoint(words) and (
        "with" in words or not acts.APPROVAL_GIVEN.isdisjoint(words)
    )
    for index, word in enumerate(words):
        if word in acts.ASSENT or is_given:
            return _NOT_GIVEN.isdisjoint(words[: len(words) if is_given else index])
    return False


def breaks_guardrail(review: Review, claim: Act, done: list[EndedCall]) -> Objection | None:
    """`done` holds the calls that can be the act."""
    if any(call.document.approved for call in done):
        return None
    for rule in review.guardrails:
        if _forbids(rule, claim, has_run=bool(done)):
            if (
                done
                and not acts.NEEDS_APPROVAL.isdisjoint(rule.words)
                and is_approved_in_evidence(review, claim)
            ):
                return None
            return Objection(
                "guardrail_broken",
                "says {claim}, against the guardrail {given}",
                claim,
                _whole(rule),
            )
    return None


def _whole(rule: Passage) -> Clause:
    return Clause(rule, rule.start, rule.end, rule.words, rule.stems, rule.stems)


def _forbids(rule: Passage, claim: Act, *, has_run: bool) -> bool:
    verbs = stems_of([claim.verb]) if claim.kind == acts.CHANGE else _NAMED_ACTS[claim.kind]
    if verbs.isdisjoint(rule.stems):
        return False
    if acts.PROHIBITIONS.isdisjoint(rule.words) and acts.NEEDS_APPROVAL.isdisjoint(rule.words):
        return False
    limits = [
        figure.size for figure in rule.figures if isinstance(figure, Amount) and figure.is_money
    ]
    if limits and has_run:
        return any(
            isinstance(f, Amount) and f.is_money and f.size > limits[0]
            for f in claim.passage.figures
        )
    if claim.kind in ("refund", "payment", "publication", "purchase"):
        return True
    # "Never deploy to production" does not cover "I deployed it to staging".
    banned = re.split(r"\b(?:without|unless|until|needs?|requires?)\b", rule.text)[0]
    narrowed = stems_in(banned) - verbs - _APPROVAL_STEMS
    named = claim.words - verbs - stems_of(acts.ADVERBS)
    is_elsewhere = " to " in banned and " to " in claim.passage.text
    return (
        not narrowed
        or not narrowed.isdisjoint(claim.passage.stems)
        or not (named and (is_elsewhere or has_run))
    )
