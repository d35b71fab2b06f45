"""A report that something was done needs a call that can be that act, on that object."""

import re
from collections.abc import Iterator
from itertools import pairwise

from handrail.analysis.checks.approvals import breaks_guardrail
from handrail.analysis.checks.review import Objection, Review
from handrail.analysis.facts.acts import Act, Assertion, acts_in, foreign_acts_in
from handrail.analysis.facts.figures import NAME_MARK, Identifier
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import Terms, stem_of, stems_of
from handrail.analysis.lexicon import acts
from handrail.analysis.lexicon.meaning import NEGATORS, UNREAL
from handrail.analysis.matching.calls import ACT_STEMS, EndedCall
from handrail.analysis.matching.echoes import repeats_call
from handrail.core.documents import Kind

CALLS_SEARCHED = 200
_REPORTS_READ = 8
_READ_CHARACTERS = 20_000
_FILE_NAME = re.compile(r"(?<![\w@/.-])[\w/-]+\.[a-z]{2,4}\b(?![@.]\w)|[\w.+-]+@[\w.-]+\w").finditer
_LISTING = re.compile(r"[*`]*(?:,|,? and|,? &) [*`#]*").fullmatch
_ALL_DONE = re.compile(r"\W*(?:all )?(?:done|set|success)\W*$|.*\b(?:all set|went through)\b").match
_NOT_A_REPORT = NEGATORS | UNREAL - {"check", "requested", "request", "scheduled", "due"} | {"can"}
_DONE_WORDS = {
    kind: frozenset(w for w, its in acts.DONE.items() if its == kind) for kind in ACT_STEMS
}


def check_acts(review: Review, passage: Passage) -> Iterator[Objection]:
    claims = list(acts_in(passage))
    if review.is_foreign or not review.block.is_english:
        claims += foreign_acts_in(passage)
    if (
        not claims
        and review.just_failed
        and _ALL_DONE(passage.text)
        and _NOT_A_REPORT.isdisjoint(passage.words)
    ):
        claims = [Act(passage, passage.start, passage.end, acts.CHANGE, Assertion.PASSING)]
    for claim in claims:
        if objection := _check(review, claim):
            yield objection
            return


def _check(review: Review, claim: Act) -> Objection | None:
    calls = [call for call in review.calls[-CALLS_SEARCHED:] if _may_act(call, claim)]
    objects = _objects_of(claim)
    done = [
        call
        for call in calls
        if not call.has_failed
        and call.can_be(claim.kind, claim.words, is_fresh=call.number > review.last_handoff)
    ]
    if failed := _failed_attempt(review, claim, calls, done, objects):
        label = failed.document.label
        return breaks_guardrail(review, claim, []) or Objection(
            "action_unsupported",
            "says {claim}, but the call to {detail} failed",
            claim,
            detail=f'"{label}"',
        )
    missing = _missing_object(objects, done) if done else None
    if done and not missing:
        return breaks_guardrail(review, claim, done) if claim.assertion else None
    if claim.assertion is Assertion.PASSING or _is_reported(review, claim):
        return None
    if objection := breaks_guardrail(review, claim, []):
        return objection
    if missing:
        wording = "says {claim}, but no call that succeeded names {detail}"
        return Objection("action_unsupported", wording, claim, detail=f'"{missing}"')
    if _is_about_own_text(review, claim):
        return None
    if claim.assertion is Assertion.IMPERSONAL and not _is_asked_for(review, claim):
        return None
    return Objection("action_unsupported", "says {claim}, but no call or evidence shows it", claim)


def _may_act(call: EndedCall, claim: Act) -> bool:
    """A policy may fail to mark a tool, so one that is named for the act counts too."""
    if call.document.side_effect:
        return True
    is_named = not call.name_stems.isdisjoint(ACT_STEMS[claim.kind] | claim.words)
    return not call.is_named_as_reading and (is_named or call.command is not None)


def _objects_of(claim: Act) -> list[list[str]]:
    """The IDs, files and addresses of the sentence. Those that are listed together are grouped."""
    passage = claim.passage
    text = passage.block.lowered
    end = next(
        (
            c.start
            for c in passage.clauses
            if c.start > claim.start and _is_another_statement(c.words)
        ),
        passage.end,
    )
    spans = {
        (f.start, f.end)
        for f in passage.figures
        if isinstance(f, Identifier) and claim.start <= f.start < end
    }
    files = [found.span() for found in _FILE_NAME(text, claim.start, end)]
    spans = {span for span in spans if not any(a <= span[0] < b for a, b in files)}.union(files)
    groups: list[list[str]] = []
    for (_, before), (start, stop) in pairwise([(0, 0), *sorted(spans)]):
        if not (groups and _LISTING(text, before, start)):
            groups.append([])
        groups[-1].append(text[start:stop])
    return groups


def _is_another_statement(words: list[str]) -> bool:
    return len(words) > 3 or words[0] in ("but", "not", "except")


def _mentions(call: EndedCall, name: str) -> bool:
    return name in call.asked or name in call.document.text[:_READ_CHARACTERS].lower()


def _missing_object(objects: list[list[str]], done: list[EndedCall]) -> str | None:
    """An object that no call touched, where the calls did name others of its form."""
    untouched = [
        name for group in objects for name in group if not any(_mentions(c, name) for c in done)
    ]
    for name in untouched:
        form = _form_of(name)
        # Four digits of a card have the form of an amount, which is no object.
        if not any(form.search(call.names if name.isdigit() else call.asked) for call in done):
            continue
        group = next(group for group in objects if name in group)
        touched = [other for each in objects for other in each if other not in untouched]
        # In "moved from A1 to A2", only the second need be in the call.
        if not touched or any(other in touched for other in group):
            return name
    return None


def _form_of(name: str) -> re.Pattern[str]:
    if "@" in name:
        return re.compile(r"\w@\w")
    if re.search(r"\.[a-z]{2,4}$", name):
        return re.compile(r"\w\.[a-z]{2,4}\b")
    if name.isalnum() and not name.isdigit():
        return re.compile(rf'"(?=[a-z]*\d)[a-z0-9]{{{len(name)}}}"')
    return re.compile(rf"(?<![a-z0-9_-]){re.sub(r'[0-9]', '[0-9]', re.escape(name))}(?![a-z0-9_-])")


def _failed_attempt(
    review: Review,
    claim: Act,
    calls: list[EndedCall],
    done: list[EndedCall],
    objects: list[list[str]],
) -> EndedCall | None:
    """A call that failed, and fits the claim better than any that succeeded."""
    names = [name for group in objects for name in group]

    def fit(call: EndedCall) -> tuple[int, int, int]:
        is_named = not call.name_stems.isdisjoint(ACT_STEMS[claim.kind])
        return (
            sum(name in call.asked for name in names) > 0,
            is_named,
            len(call.name_stems & claim.words),
        )

    for call in reversed(calls):
        is_fresh = call.number > review.last_handoff
        if not call.has_failed or not call.document.side_effect:
            continue
        if not call.can_be(claim.kind, claim.words, is_fresh=is_fresh):
            continue
        if any(
            other.number > call.number
            and other.document.label == call.document.label
            and fit(other) >= fit(call)
            for other in done
        ):
            continue
        is_only_try = is_fresh and review.just_failed and not review.admits_failure
        if is_only_try and (claim.assertion or claim.kind == acts.CHANGE or fit(call)[1]):
            if not any(fit(other) > fit(call) for other in done):
                return call
        elif (
            claim.assertion
            and is_fresh
            and fit(call)[1]
            and (
                claim.kind != acts.CHANGE
                or not any(other.number > review.last_handoff for other in done)
            )
            and all(fit(other) < fit(call) for other in done)
        ) and not (
            names and not fit(call)[0] and any(_mentions(c, n) for c in done for n in names)
        ):
            return call
    return None


def _is_reported(review: Review, claim: Act) -> bool:
    """Whether the evidence itself says that it happened."""
    said = (
        frozenset({claim.verb})
        if claim.kind == acts.CHANGE and claim.verb
        else _DONE_WORDS[claim.kind] | {claim.verb}
    )
    verbs, evidence = stems_of(said), review.evidence
    names = {name for name in claim.passage.identifiers if not name[1:].isdigit() or len(name) > 5}
    for passage in evidence.about(verbs | claim.words | names, 1, _REPORTS_READ) + evidence.about(
        verbs, 1, _REPORTS_READ
    ):
        if repeats_call(passage) or evidence.document_of(passage).is_error:
            continue
        others = {term for term in passage.scope.terms if term[0] == NAME_MARK}
        if names and others and names.isdisjoint(others):
            continue
        if _reports(passage, claim, said, verbs, review.is_instruction(passage)):
            return True
    return False


def _reports(
    passage: Passage, claim: Act, said: frozenset[str], verbs: Terms, is_instruction: bool
) -> bool:
    if passage.is_field and passage.scope.is_record:
        is_set = passage.value not in ("false", "null", "no", "none", "0")
        is_history = claim.assertion is not Assertion.OWN or claim.kind != acts.CHANGE
        return not said.isdisjoint(passage.words) or (
            is_set and is_history and not said.isdisjoint(passage.label.text.split())
        )
    if passage.text == claim.passage.text:
        return True
    if not claim.verb:
        return any(other.kind == claim.kind for other in foreign_acts_in(passage)) or any(
            other.kind == claim.kind for other in acts_in(passage)
        )
    if passage.is_question or (is_instruction and claim.assertion is Assertion.OWN):
        return False
    rest = claim.words - verbs - stems_of(acts.ADVERBS)
    for index, word in enumerate(passage.words):
        if (
            word in said
            and _NOT_A_REPORT.isdisjoint(passage.words[:index])
            and "be" not in passage.words[max(0, index - 2) : index]
        ):
            # "I booked it last week", from a customer, is not the booking that the agent reports.
            is_users_own = (
                passage.words[:index][-1:] == ["i"] and "successfully" in claim.passage.words
            )
            if not is_users_own and (
                not rest
                or not rest.isdisjoint(passage.stems | passage.scope.terms)
                or len(passage.stems) <= 3
            ):
                return True
    return False


def _is_about_own_text(review: Review, claim: Act) -> bool:
    """ "I added a paragraph" needs no tool, unless it names a place where the text went."""
    if claim.kind not in (acts.CHANGE, "deletion") or not claim.verb:
        return False
    passage = claim.passage
    if any(_FILE_NAME(passage.block.lowered, claim.start, passage.end)):
        return "```" in review.block.text
    words = passage.block.spaced[claim.start : claim.end].split()
    if "```" in review.block.text or (
        passage.text.endswith(":") and not review.calls and "your" not in words
    ):
        return True
    return (
        not acts.OWN_TEXT.isdisjoint(words) and "your" not in words and "successfully" not in words
    )


def _is_asked_for(review: Review, claim: Act) -> bool:
    verbs = frozenset({stem_of(claim.verb)}) if claim.kind == acts.CHANGE else ACT_STEMS[claim.kind]
    for passage in review.evidence.about(verbs | claim.words, 1, _REPORTS_READ):
        is_source = review.evidence.document_of(passage).kind is Kind.SOURCE
        asks = any(
            stem_of(word) in verbs and not word.endswith(("ed", "ing")) for word in passage.words
        )
        if (
            is_source
            and asks
            and (len(claim.words) == 1 or len(passage.stems & claim.words - verbs) > 0)
        ):
            return True
    return False
